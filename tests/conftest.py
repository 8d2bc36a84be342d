import os

from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", derandomize=True, max_examples=50, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("quick")

# No test, and no program that a test starts, may find the user's own cluster.
os.environ["KUBECONFIG"] = os.devnull
for name in ("KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"):
    os.environ.pop(name, None)

# These take minutes, and run only when named: `make test-install`.
collect_ignore = ["install"]
