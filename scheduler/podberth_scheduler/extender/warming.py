"""Compiles the server's own kernels, so that no call waits for them. `Placer.warm_up` does the model's."""

import numpy as np

from podberth_model.cluster import spreading
from podberth_scheduler.extender.names import NameTable, hash_names
from podberth_scheduler.extender.preferences import score_by_default


def warm_up() -> None:
    table, crowding = NameTable(), np.zeros(1)
    table.put("node", 0)
    rows = table.rows(hash_names(["node"]))
    spreading.add_crowding(crowding, rows, rows, rows, True, 1, 0)
    score_by_default(rows, rows, rows, rows, rows, 0, spreading.spread_scores(crowding))
