"""Turns a logged decision into its explanation. The work is done on request, so a pod never pays for it."""

import math
from collections.abc import Iterator
from datetime import UTC, datetime

from podberth_model.placement.cluster import Outlook, Resources
from podberth_scheduler.extender.decisions import Candidates, Decision
from podberth_scheduler.extender.explain import schema
from podberth_scheduler.extender.explain.reasons import reasons
from podberth_scheduler.extender.explain.schema import Amounts, Candidate, Use
from podberth_scheduler.extender.metrics import Outcome


def explanation(decision: Decision) -> schema.Explanation:
    model, shape = decision.placer.model, decision.shape
    groups = [group for group in (decision.shortlist, decision.elsewhere) if group is not None]
    features = {
        name: pair for group in groups for name, pair in zip(group.names, group.features, strict=False)
    }
    rivals = [name for name in (decision.bound, *features) if name in features and name != decision.choice]
    network = decision.placer.network if decision.outcome is Outcome.NETWORK else None
    candidates = {each.node: each for group in groups for each in _candidates(group, decision)}
    why = []
    if network and (choice := decision.choice) and rivals:
        compared = candidates[choice], candidates[rivals[0]]
        why = reasons(network, decision.placer.features, compared, (features[choice], features[rivals[0]]))
    return schema.Explanation(
        version=schema.VERSION,
        namespace=decision.namespace,
        name=decision.name,
        uid=decision.uid,
        time=datetime.fromtimestamp(round(decision.time), UTC),
        shadow=decision.shadow,
        outcome=decision.outcome,
        fallback=decision.fallback,
        model=schema.Model(model.name, model.digest) if model else None,
        requests=_amounts(shape.requests) if shape else None,
        offered=decision.offered,
        considered=decision.considered,
        choice=decision.choice,
        bound=decision.bound,
        agreement=decision.agreement,
        compared_with=rivals[0] if rivals else None,
        reasons=why,
        candidates=list(candidates.values()),
    )


def _amounts(resources: Resources) -> Amounts:
    return Amounts(resources.cpu / 1000, resources.memory, resources.gpus)


def _candidates(group: Candidates, decision: Decision) -> Iterator[Candidate]:
    asked = _amounts(decision.shape.requests if decision.shape else Resources())
    in_money = decision.placer.in_money and decision.outcome is Outcome.NETWORK
    for place, name in enumerate(group.names):
        node, gain = Outlook(*group.outlook[place].tolist()), float(group.gains[place])
        before = Amounts(node.cpu_requested / 1000, node.memory_requested, int(node.gpus_requested))
        age = round(max(decision.time - float(group.sampled[place]), 0.0), 1)
        yield Candidate(
            node=name,
            score=int(group.scores[place]) if group is decision.shortlist else 0,
            gain=gain if math.isfinite(gain) else None,
            hot=bool(node.strained),
            pods=int(node.pods),
            allocatable=Amounts(node.cpu / 1000, node.memory, int(node.gpus)),
            requested_before=before,
            requested_after=Amounts(
                round(before.cpu + asked.cpu, 3), before.memory + asked.memory, before.gpus + asked.gpus
            ),
            used_before=Use(round(node.cpu_used / 1000, 3), round(node.memory_used)),
            used_after=Use(round(node.cpu_used_after / 1000, 3), round(node.memory_used_after)),
            usage_age_seconds=age if node.measured else None,
            hourly_price=float(f"{node.price:.4g}"),
            price_estimated=not node.listed,
            refusing=bool(node.refusing),
            in_use=bool(node.in_use),
            hourly_gain=gain * node.typical_price if in_money and math.isfinite(gain) else None,
        )
