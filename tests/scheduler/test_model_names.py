from tests.scheduler.command import refusal, run

__all__ = ["refusal", "run"]


def test_an_unknown_model_is_refused_with_only_the_names_that_would_work(refusal):
    assert "(balance, pack, vm)" in refusal("repack", "plan", "--model=pakc")
    assert "(federation)" in refusal("dispatch", "--model=pakc", "--member=a", "--namespace=a")
