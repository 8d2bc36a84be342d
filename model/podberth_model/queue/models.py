"""Where the shipped queue models are. They are apart from the placement models, which `serve` lists."""

from pathlib import Path

SHIPPED = Path(__file__).parents[1] / "shipped" / "queue"
QUEUE_MODEL = SHIPPED / "queue"
