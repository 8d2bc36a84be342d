"""What stops Cluster Autoscaler and Karpenter from evicting a pod, by their defaults."""

from enum import StrEnum


class Blocker(StrEnum):
    """What the pod itself says. Its disruption budgets are judged apart from it."""

    NONE = ""
    DO_NOT_DISRUPT = "do-not-disrupt"
    NOT_SAFE = "not-safe-to-evict"
    CUSTOM_CONTROLLER = "custom-controller"
    LOCAL_STORAGE = "local-storage"
    SYSTEM = "kube-system"


NO_CONTROLLER = "has no controller to replace it"
_REASONS = {
    Blocker.DO_NOT_DISRUPT: "has karpenter.sh/do-not-disrupt",
    Blocker.NOT_SAFE: "is marked as not safe to evict",
    Blocker.CUSTOM_CONTROLLER: "belongs to a {kind}, which may not replace it",
    Blocker.LOCAL_STORAGE: "has local storage",
    Blocker.SYSTEM: "is in kube-system and has no budget",
}


def why_not_evicted(blocker: Blocker, budgets: int, owner_kind: str = "custom controller") -> str | None:
    """Return the rest of a sentence about a pod that this many budgets cover."""
    if budgets > 1:
        return "is under several budgets, so the API server refuses to evict it"
    if blocker is Blocker.NONE or (blocker is Blocker.SYSTEM and budgets):
        return None
    return _REASONS[blocker].format(kind=owner_kind)


def spent_budget(name: str) -> str:
    return f"is under the budget {name}, which allows no disruption"
