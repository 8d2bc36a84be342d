"""The KubeSchedulerConfiguration that Podberth is made to run under. docs/extender.md gives the reasons."""

from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from podberth_model.errors import InputError
from podberth_scheduler.settings import Mode

SCHEDULER_NAME = "podberth"
EXTENDER_WEIGHT = 2
HTTP_TIMEOUT = "250ms"
# Five times the defaults, so that what the user prefers outweighs what Podberth prefers.
PREFERENCE_WEIGHTS = {
    "TaintToleration": 15,
    "NodeAffinity": 10,
    "PodTopologySpread": 10,
    "InterPodAffinity": 10,
}


def scheduler_config(
    *, extender_url: str, kubeconfig: Path | None = None, mode: Mode = Mode.ACTIVE
) -> dict[str, Any]:
    profile: dict[str, Any] = {"schedulerName": SCHEDULER_NAME}
    if mode is Mode.ACTIVE:
        weights = [{"name": plugin, "weight": weight} for plugin, weight in PREFERENCE_WEIGHTS.items()]
        profile["plugins"] = {"score": {"enabled": weights}}
    connection = {"clientConnection": {"kubeconfig": str(kubeconfig.absolute())}} if kubeconfig else {}
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        **connection,
        # A lease of its own: sharing the default scheduler's would stop one of the two.
        "leaderElection": {"leaderElect": True, "resourceName": SCHEDULER_NAME},
        "profiles": [profile],
        "extenders": [
            {
                "urlPrefix": _url_prefix(extender_url),
                "filterVerb": "filter",
                "prioritizeVerb": "prioritize",
                "weight": EXTENDER_WEIGHT,
                "nodeCacheCapable": True,
                "ignorable": True,
                "httpTimeout": HTTP_TIMEOUT,
            }
        ],
    }


def _url_prefix(url: str) -> str:
    # kube-scheduler would accept a mistyped URL, and then ignore the extender that it cannot reach.
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        valid = False
    if not valid or any(character.isspace() or character in "?#" for character in url):
        raise InputError(f"--extender-url: {url!r} is not a URL such as http://127.0.0.1:8888")
    return url.rstrip("/")
