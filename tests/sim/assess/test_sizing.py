"""Suggested requests."""

import pytest
import yaml

from podberth_model.cluster.facts import MIB
from podberth_model.errors import InputError
from podberth_sim.assess.sizing import suggestions, vpa_objects
from podberth_sim.controlplane import owned_by
from podberth_sim.replay.opening import history_from
from tests.scheduler.recorder.tape import Tape
from tests.sim.assess.snapshots import four_nodes, replica
from tests.sim.assess.weeks import DAY, with_use


def web(**fields):
    deployed = {"owner": owned_by("ReplicaSet", "web-abc"), "labels": {"pod-template-hash": "abc"}}
    return [replica("web-abc", number, f"n{number}", **deployed, **fields) for number in range(2)]


def hpa(**spec):
    target = {"scaleTargetRef": {"kind": "Deployment", "name": "web"}}
    metadata = {"name": "web", "namespace": "default"}
    return {"kind": "HorizontalPodAutoscaler", "metadata": metadata, "spec": target | spec}


def history_of(use, *items, days=3):
    return history_from(
        "days", with_use(Tape(*four_nodes(), *(items or web())).lines, lambda _, time: use(time), days)
    )


def suggested(*args, **options):
    return [
        (each.cpu, each.memory and each.memory / MIB) for each in suggestions(history_of(*args, **options))
    ]


def test_steady_use_gets_a_margin_of_15_percent_and_idle_pods_the_least():
    assert suggested(lambda _: (400, 1000)) == [(pytest.approx(460, rel=0.05), 1150)]
    assert suggested(lambda _: (1, 10)) == [(25, 250)]


@pytest.mark.parametrize(("busy", "cpu"), [(0.05, 100), (0.15, 1000)])
def test_cpu_is_the_90th_percentile(busy, cpu):
    ((found, _),) = suggested(lambda time: (1000 if time % (DAY / 4) < busy * DAY / 4 - 500 else 100, 1))
    assert found == pytest.approx(1.15 * cpu, rel=0.05)


def test_old_cpu_is_forgotten_but_no_peak_of_memory_is():
    # The first of seven days is a seventh of the time, but has under a hundredth of the weight.
    assert suggested(lambda time: (1000, 5000) if time < DAY else (100, 1000), days=7) == [
        (pytest.approx(115, rel=0.05), 5000)
    ]


def test_nothing_is_suggested_from_under_a_day_or_for_a_job():
    assert suggested(lambda _: (400, 1000), days=0.9) == []
    assert suggested(lambda _: (400, 1000), replica("train", 0, "n0", "Job")) == []
    with pytest.raises(InputError, match="a day or more"):
        vpa_objects(history_of(lambda _: (400, 1000), days=0.9))


@pytest.mark.parametrize(
    ("metrics", "left"),
    [
        (None, ["memory"]),
        ([{"resource": {"name": "memory"}}], ["cpu"]),
        ([{"containerResource": {"name": "cpu"}}, {"resource": {"name": "memory"}}], []),
        ([{"external": {}}], ["cpu", "memory"]),
    ],
)
def test_what_an_hpa_scales_on_is_left_out(metrics, left):
    found = suggestions(history_of(lambda _: (400, 1000), *web(), hpa(metrics=metrics)))
    assert [name for each in found for name in ("cpu", "memory") if getattr(each, name)] == left


def test_the_objects_name_each_workload_and_only_recommend():
    history = history_of(lambda _: (400, 1000), *web(), hpa(), replica("db", 0, "n3", "StatefulSet"))
    found = {
        (spec["targetRef"]["kind"], spec["targetRef"]["name"], spec["updatePolicy"]["updateMode"]): spec[
            "resourcePolicy"
        ]["containerPolicies"][0]["controlledResources"]
        for spec in (each["spec"] for each in yaml.safe_load_all(vpa_objects(history)))
    }
    assert found == {
        ("Deployment", "web", "Off"): ["memory"],
        ("StatefulSet", "db", "Off"): ["cpu", "memory"],
    }
