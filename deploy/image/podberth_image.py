"""Compiles the servers' kernels while the image is built. With --check, it fails if it has to compile any."""

import sys

from numba.core import event

from podberth_model.dispatch.decision import SCHEMA as DISPATCH
from podberth_model.network.folder import DEFAULT_MODEL, load_model
from podberth_model.placement.features import PLACEMENT
from podberth_model.placement.placer import Placer
from podberth_model.plan import warming as repacker
from podberth_model.queue.chooser import open_chooser
from podberth_scheduler.dispatch import warming as dispatcher
from podberth_scheduler.extender.warming import warm_up
from podberth_scheduler.queue import warming as queue


def main() -> None:
    with event.install_recorder("numba:compile") as compilations:
        placer = Placer(load_model(DEFAULT_MODEL, PLACEMENT), scripted=True)
        placer.warm_up()
        warm_up()
        repacker.warm_up(placer)
        repacker.warm_up_grower(placer)
        queue.warm_up(open_chooser(None))
        dispatcher.warm_up(load_model("federation", DISPATCH).weights_for(DISPATCH.names))
    if "--check" in sys.argv and compilations.buffer:
        sys.exit("numba did not use the kernels that were compiled into the image")


if __name__ == "__main__":
    main()
