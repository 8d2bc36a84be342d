"""What holds for the assessment of any cluster."""

import re
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from podberth_model.cluster.price_list import PriceList
from podberth_model.cluster.rules import ADOPTED, Scope
from podberth_sim.assess import forecast
from podberth_sim.assess.bills import FREE, PLACED, REPACKED, TODAY, Bill
from podberth_sim.assess.present import Present
from podberth_sim.assess.verdict import verdict
from podberth_sim.replay.opening import open_history
from tests.random_clusters import running_cluster, surroundings
from tests.scheduler.recorder.tape import ZONE, Tape, apart_from, measure, spread_over
from tests.scheduler.repack.clusters import Cluster
from tests.sim.assess.snapshots import forecast_of, priced, replica, snapshot_history

SPECS = [
    lambda app: {},
    lambda app: {"affinity": apart_from({"app": app})},
    lambda app: {"affinity": apart_from({"app": "app0"}, ZONE)},
    lambda app: {"topologySpreadConstraints": spread_over(ZONE, {"app": app})},
    lambda app: {"nodeSelector": {ZONE: "z0"}},
    lambda app: {"volumes": [{"name": "scratch", "emptyDir": {}}]},
    lambda app: {"scheduler": "volcano"},
    lambda app: {"gpus": 1},
    lambda app: {"kind": "Job"},
    lambda app: {"kind": "StatefulSet"},
    lambda app: {"kind": "DaemonSet"},
]


@st.composite
def clusters(draw):
    """Pods are on any node, so some overfill it or break their own rules."""
    size = st.tuples(
        st.sampled_from([0, 0.1, 0.4, 3]), st.sampled_from([2, 4, 16]), st.sampled_from([0, 0, 2])
    )
    sizes = draw(st.lists(size, min_size=1, max_size=6))
    items = [
        priced(f"n{number}", price, cpu=cpu, gpus=gpus, zone=f"z{number % 2}")
        for number, (price, cpu, gpus) in enumerate(sizes)
    ]
    homes = st.lists(st.integers(0, len(sizes) - 1), min_size=1, max_size=5)
    apps = draw(
        st.lists(st.tuples(st.sampled_from(SPECS), st.sampled_from([0, 0.25, 1, 2]), homes), max_size=5)
    )
    for number, (spec, cpu, nodes) in enumerate([(SPECS[0], 0.1, [0]), *apps]):
        app = f"app{number}"
        items += [replica(app, at, f"n{home}", cpu=cpu, **spec(app)) for at, home in enumerate(nodes)]
    return items


@settings(max_examples=80)
@given(clusters(), st.booleans())
def test_no_option_loses_a_pod_moves_a_pinned_one_or_costs_less_than_the_bound(items, single):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forecast, "MOST_SEEDS", 1)
        found = forecast_of(snapshot_history(*items), move_single_replicas=single)
    present, today = found.present, found.present.today
    workloads, fixed = present.workloads, ~present.rolls & [hold is not None for hold in present.holds]
    most = np.maximum(present.room, present.summed(today, present.requests))
    for ((placement, *_),) in found.runs.values():
        assert sorted(workloads[placement.pods]) == sorted(workloads)
        assert (placement.nodes == today.nodes[placement.pods])[fixed[placement.pods]].all()
        assert (present.summed(placement, present.requests) <= most).all()
        assert present.prices @ present.paid(placement) >= found.bound - 1e-6


@given(
    st.lists(st.integers(0, 300), min_size=4, max_size=4), st.integers(0, 99), st.none() | st.integers(0, 3)
)
def test_the_verdicts_words_agree_with_its_figures(cents, evictions, hot):
    costs = dict(zip((TODAY, FREE, PLACED, REPACKED), cents, strict=True))
    same = {"lowest": 0, "highest": 0, "nodes_in_use": 1, "evictions": evictions, "measured": False}
    text = verdict({name: Bill(cost=cost / 100, hot_nodes=hot, **same) for name, cost in costs.items()})
    saved = min(cents[:2]) - min(cents[2:])
    if 50 * saved != cents[0]:  # At the threshold, rounding decides.
        assert text.startswith("Podberth is worth" if 50 * saved > cents[0] else "Podberth is not worth")
    stated = [*cents[:3], *cents[3:] * (cents[3] < cents[2]), *[saved] * (saved > 0)]
    assert re.findall(r"\d+\.\d\d", text) == [f"{each / 100:.2f}" for each in stated]
    assert ("beside MostAllocated" in text) == (saved > 0 and cents[1] < cents[0])
    assert ("no usage" in text) == (hot is None)


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.booleans(), st.booleans(), st.booleans())
def test_assess_and_the_repacker_make_the_same_moves(tmp_path_factory, seed, single, jobs, measured):
    random, folder = Random(seed), tmp_path_factory.mktemp("recording")
    items = [each for each in surroundings() if each["kind"] in ("Namespace", "PersistentVolume")]
    items += running_cluster(random)
    tape, cluster = Tape(*items), Cluster(*random.sample(items, len(items)))
    cluster.view.clock = tape.journal.clock
    if measured:
        use = [
            {each["metadata"]["name"]: random.uniform(0, 4) for each in items if each["kind"] == kind}
            for kind in ("Node", "Pod")
        ]
        tape.poll(*use)
        measure(cluster.view, *use)
    scope = {"schedulers": ADOPTED, "single_replicas": single, "jobs": jobs}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(forecast, "MOST_SEEDS", 1)
        found = forecast.forecast(
            Present(open_history(tape.save(folder)), PriceList(), Scope(**scope)), "pack"
        )
    plan = cluster.report(**scope)
    assert found.plan.as_json() == plan
    assert found.costs(REPACKED) == pytest.approx([plan["hourly_cost_after"]])
    assert found.costs(TODAY) == pytest.approx([plan["hourly_cost_before"]])
    assert found.bound <= min(found.costs(option).min() for option in found.runs) + 1e-6
