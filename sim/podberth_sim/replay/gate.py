"""Judges a trained model against the current one, on the part of a recording that it never saw."""

import shlex
from concurrent.futures import Executor
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from podberth_model.compiled import Floats
from podberth_model.network.folder import MANIFEST, MODULE, WEIGHTS, Model, locate, shipped_names
from podberth_model.network.weights import Weights
from podberth_sim.evaluation import Estimate
from podberth_sim.placement.policies import Network
from podberth_sim.placement.world import Total
from podberth_sim.progress import counting
from podberth_sim.replay.history import History
from podberth_sim.replay.play import Played, figures, loss, play
from podberth_sim.replay.shared import SharedHistory
from podberth_sim.training.task import Verdict

FEWEST_ARRIVALS = 1000  # in each half
PERIODS, SEEDS = 8, 8
# Pods may wait this much longer in all, as a share and in seconds, before it counts against a model.
_WAIT_SHARE, _WAIT_SECONDS = 0.02, 60.0
_HELM = "helm upgrade podberth charts/podberth --namespace podberth --reuse-values --set"


def shortage(history: History) -> str:
    """Say why the recording is too short to judge a model by; empty if it is long enough."""
    earlier, later = history.arrivals(0, history.middle), history.arrivals(history.middle, history.seconds)
    if min(earlier, later) >= FEWEST_ARRIVALS:
        return ""
    return (
        f"too little data: {earlier:,} pods arrive in the earlier half and {later:,} in the later, "
        f"and each needs {FEWEST_ARRIVALS:,}"
    )


def period_losses(runs: list[Played], hot_price: float) -> Floats:
    """Return the loss in each of a few equal periods, as the mean of the runs."""
    timeline = np.mean([run.timeline for run in runs], axis=0)
    seconds = timeline[:, Total.SECONDS]
    edges = np.linspace(0, seconds[-1], PERIODS + 1)
    totals = np.stack([np.interp(edges, seconds, column) for column in timeline.T], axis=1)
    return loss(np.diff(totals, axis=0), hot_price)


def objection(current: list[Played], trained: list[Played], hot_price: float) -> tuple[Estimate, str]:
    """Return the trained model's gain, and what speaks against shipping it, if anything."""
    # Seeds only break ties. It is the periods that show whether a gain holds as the workload moves on.
    gain = Estimate.of(period_losses(current, hot_price) - period_losses(trained, hot_price))
    before, after = (np.mean([run.total[Total.WAITING_PODS] for run in runs]) for runs in (current, trained))
    if gain.mean <= 0:
        return gain, "it is no better than the current model"
    if gain.mean <= gain.ci95:
        return gain, "its gain could be luck; record or train for longer"
    if after > (1 + _WAIT_SHARE) * before + _WAIT_SECONDS:
        return gain, "it leaves pods pending for longer"
    return gain, ""


@dataclass(frozen=True)
class Gate:
    recording: SharedHistory
    hot_price: float
    shortlist_size: int
    features: tuple[str, ...]

    def __call__(
        self, current: Model, source: str, weights: Weights, out: Path, executor: Executor
    ) -> Verdict:
        """`source` is the name or folder that `current` came from."""
        if reason := shortage(self.recording.history):
            return Verdict({"fit_to_ship": False, "reason": reason}, f"NOT fit to ship: {reason}.")
        networks = [
            Network.of(current),
            Network(weights, self.shortlist_size, self.features),
        ]
        each = [network for network in networks for _ in range(SEEDS)]
        runs = list(counting(executor.map(self._play, each, [*range(SEEDS)] * 2), "Judging", len(each)))
        before, after = runs[:SEEDS], runs[SEEDS:]
        gain, reason = objection(before, after, self.hot_price)
        means = {"current": self._means(before), "trained": self._means(after)}
        lines = [f"{'On the later half, never trained on':<36}{'current':>12}{'trained':>12}"]
        lines += [
            f"  {name:<34}{value:>12,.2f}{means['trained'][name]:>12,.2f}"
            for name, value in means["current"].items()
        ]
        lines.append(f"Gain: {gain.text(signed=True)} points of loss (95% interval over {PERIODS} periods).")
        lines.append(f"NOT fit to ship: {reason}." if reason else _commands(out, source))
        findings = {
            "fit_to_ship": not reason,
            "reason": reason,
            "against": current.digest,
            "gain": asdict(gain),
        }
        return Verdict(findings | means, "\n".join(lines))

    def _play(self, network: Network, seed: int) -> Played:
        history = self.recording.history
        return play(
            self.recording.episode(scored_from=history.middle, end=history.seconds), network, seed=seed
        )

    def _means(self, runs: list[Played]) -> dict[str, float]:
        price = self.recording.history.mean_price
        rows = [figures(run, price) | {"loss": float(loss(run.total, self.hot_price))} for run in runs]
        return {name: float(np.mean([row[name] for row in rows])) for name in rows[0]}


def _commands(out: Path, source: str) -> str:
    back = (
        f"  {_HELM} model.configMap=,model.name={source}"
        if source in shipped_names()
        else _apply(locate(source))
    )
    forward = f"{_apply(out)}\n  {_HELM} model.configMap=podberth-model"
    return f"Fit to ship. To roll it out:\n{forward}\nTo roll back:\n{back}"


def _apply(folder: Path) -> str:
    files = "".join(
        f"    {shlex.quote(f'--from-file={folder / name}')} \\\n" for name in (MANIFEST, MODULE, WEIGHTS)
    )
    create = "kubectl -n podberth create configmap podberth-model --dry-run=client -o yaml"
    return f"  {create} \\\n{files}    | kubectl apply --server-side -f -"
