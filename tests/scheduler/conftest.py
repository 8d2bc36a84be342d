from tests.scheduler.command import refusal, run

__all__ = ["refusal", "run"]
