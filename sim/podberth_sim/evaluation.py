"""Compares policies on the same seeds, with intervals."""

from concurrent.futures import Executor
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

import numpy as np
from scipy.special import stdtrit

from podberth_model.compiled import Floats
from podberth_sim.progress import counting


@dataclass(frozen=True)
class Outcome:
    metrics: dict[str, float]
    curve: list[float] = field(default_factory=list)  # for the scenario's own chart
    details: dict[str, Any] = field(default_factory=dict)  # anything else that its report needs


class Playable(Protocol):
    name: ClassVar[str]

    def policy(self, text: str) -> Any: ...

    def run(self, policy: Any, seed: int) -> Outcome: ...


@dataclass(frozen=True)
class Estimate:
    mean: float
    ci95: float  # half the width of the 95% interval; 0 for one seed

    @classmethod
    def of(cls, samples: Floats) -> "Estimate":
        count = len(samples)
        half = stdtrit(count - 1, 0.975) * samples.std(ddof=1) / np.sqrt(count) if count > 1 else 0.0
        return cls(float(samples.mean()), float(half))

    def text(self, *, signed: bool = False) -> str:
        digits = 0 if max(abs(self.mean), self.ci95) >= 1000 else 2
        mean = f"{self.mean:{'+' if signed else ''},.{digits}f}"
        return f"{mean} ± {self.ci95:,.{digits}f}" if self.ci95 else mean


@dataclass(frozen=True)
class Comparison:
    scenario: str
    outcomes: dict[str, list[Outcome]]  # by policy, then by seed
    reference: str  # the policy that the paired differences are taken against
    models: dict[str, Path] = field(default_factory=dict)  # the learned policies' folders

    @property
    def seeds(self) -> int:
        return len(self.outcomes[self.reference])

    @property
    def metrics(self) -> list[str]:
        return list(self.outcomes[self.reference][0].metrics)

    def samples(self, policy: str, metric: str) -> Floats:
        return np.array([outcome.metrics[metric] for outcome in self.outcomes[policy]], np.float64)

    def estimate(self, policy: str, metric: str) -> Estimate:
        return Estimate.of(self.samples(policy, metric))

    def difference(self, policy: str, metric: str) -> Estimate:
        """Return the policy less the reference, seed by seed."""
        return Estimate.of(self.samples(policy, metric) - self.samples(self.reference, metric))

    def as_json(self) -> dict[str, Any]:
        results = [
            {
                "policy": policy,
                "metrics": {metric: asdict(self.estimate(policy, metric)) for metric in self.metrics},
                "difference": {metric: asdict(self.difference(policy, metric)) for metric in self.metrics},
            }
            for policy in self.outcomes
        ]
        return {
            "scenario": self.scenario,
            "seeds": self.seeds,
            "reference": self.reference,
            "results": results,
        }


def compare(scenario: Playable, names: list[str], *, seeds: int, executor: Executor) -> Comparison:
    """Play the same seeds with each policy. The reference is the last learned policy, else the first."""
    policies = {name: scenario.policy(name) for name in names}
    each = [policy for policy in policies.values() for _ in range(seeds)]
    played = executor.map(scenario.run, each, list(range(seeds)) * len(policies))
    outcomes = list(counting(played, f"Evaluating {scenario.name}", len(each)))
    by_policy = {name: outcomes[place * seeds : (place + 1) * seeds] for place, name in enumerate(policies)}
    models = {name: policy.folder for name, policy in policies.items() if getattr(policy, "folder", None)}
    return Comparison(scenario.name, by_policy, list(models)[-1] if models else names[0], models)
