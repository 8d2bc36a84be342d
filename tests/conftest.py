import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from podberth_model.commands import THREAD_VARIABLES

settings.register_profile(
    "quick", derandomize=True, max_examples=50, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")

# As `podberth-sim` and Dask's workers do. The number of threads changes how sums are rounded.
os.environ.update(dict.fromkeys(THREAD_VARIABLES, "1"))

# No test, and no program that a test starts, may find the user's own cluster.
os.environ["KUBECONFIG"] = os.devnull
for name in ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"):
    os.environ.pop(name, None)

# These take minutes, and run only when named: `make test-install`, `test-node` and `test-autoscalers`.
collect_ignore = ["autoscalers", "install", "nodes"]


def pytest_addoption(parser):
    parser.addoption("--pin", action="store_true", help="add today's public surface to tests/released/pins")


def pytest_collection_modifyitems(items):
    """The longest files start first and the quick ones last, so that no worker ends a long one alone."""
    longest, quick = ("test_train.py", "test_savings.py"), ("tests/model/", "tests/scheduler/")
    items.sort(key=lambda item: (item.path.name not in longest, item.nodeid.startswith(quick)))


@pytest.fixture
def lost(request):
    """Returns the lines of a file in released/pins that are not among those found today."""

    def lost(name, found):
        path, found = Path(__file__).parent / "released" / "pins" / f"{name}.txt", set(found)
        if request.config.getoption("--pin"):
            path.touch()
            path.write_text("".join(f"{line}\n" for line in sorted({*path.read_text().splitlines(), *found})))
        pinned = path.read_text().splitlines()
        assert pinned
        return [line for line in pinned if line not in found]

    return lost
