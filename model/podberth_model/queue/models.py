"""Where the shipped queue models are, and their generations. They are apart from those that `serve` lists."""

from pathlib import Path

from podberth_model.network.schema import ShortlistVersion

SHIPPED = Path(__file__).parents[1] / "shipped" / "queue"
QUEUE_MODEL = SHIPPED / "queue"
# Waiting gained almost nothing in crowded clusters, and models that had learned it waited in calm ones too.
WITHOUT_WAITING = ShortlistVersion(2)


def may_wait(version: ShortlistVersion) -> bool:
    """Whether a model's choices include starting nothing while a job fits."""
    return version < WITHOUT_WAITING
