"""Moves, while one part after another fails."""

import time

import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, rule, run_state_machine_as_test

from podberth_model.cluster.price_list import PRICE_ANNOTATION
from podberth_sim.controlplane import node, wait_for
from tests.e2e.moving import CHEAP, Serving, after, at_rest, serving

LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/podberth-repack"


@pytest.fixture
def four(plane, metrics_api):
    return Serving(plane, metrics_api).with_four_nodes()


def test_whatever_fails_at_whatever_step_no_pod_is_left_pending_released_doubled_or_marked(four, metrics_api):
    apps, api = {"one": 1, "three": 3}, four.api
    serving(four, "one", ["dear-1"], budget={"minAvailable": 1})
    serving(four, "three", ["dear-1", "dear-2", "dear-2"], budget=True)
    flags = ("--apply", "--patience=0s", "--interval=0.3", "--lease-seconds=2", "--move-timeout=6s")
    steps = {
        "marked": lambda: four.marks(),
        "released": lambda: four.released(),
        "placed": lambda: (
            four.released() and len(four.uids()) > 4 and all("nodeName" in p["spec"] for p in api.pods())
        ),
        "evicted": lambda: any("deletionTimestamp" in each["metadata"] for each in api.pods()),
    }

    def work(seconds, until=lambda: False):
        end = time.monotonic() + seconds
        while time.monotonic() < end and not until():
            four.kubelets.step()
            time.sleep(0.05)

    def hand_lease_to(holder):
        api.request(
            "PATCH",
            LEASE,
            {"spec": {"holderIdentity": holder, "leaseDurationSeconds": 3600 if holder else 2}},
        )

    with four.repacker(*flags) as repacker:
        faults = {  # How each begins, and how it ends.
            "repacker": (repacker.process.kill, repacker.process.start),
            "lease": (lambda: hand_lease_to("another"), lambda: hand_lease_to("")),
            "API server": (four.plane.apiserver.freeze, four.plane.apiserver.thaw),
            "extender": (four.extender.process.kill, four.extender.process.start),
            "scheduler": (four.scheduler.kill, four.scheduler.start),
            "metrics": (
                lambda: setattr(metrics_api, "failing", True),
                lambda: setattr(metrics_api, "failing", False),
            ),
        }
        wait_for(lambda: api.serves(LEASE), "the lease")
        met = set()

        class Failures(RuleBasedStateMachine):
            @rule(
                failing=st.lists(st.sampled_from(list(faults)), min_size=1, max_size=2, unique=True),
                step=st.sampled_from(list(steps)),
            )
            def fail(self, failing, step):
                # The nodes that are in use become the dear ones, so there is always something to move.
                in_use = set(four.places("three"))
                for name in ("dear-1", "dear-2", *CHEAP):
                    api.patch(
                        node(name),
                        {"metadata": {"annotations": {PRICE_ANNOTATION: "1" if name in in_use else "0.1"}}},
                    )
                four.kubelets.starts = after(0.5)
                work(6, until=steps[step])
                met.update(failing if four.released() else ())
                ordered = sorted(failing, key=lambda name: name == "API server")
                for name in ordered:
                    faults[name][0]()
                (time.sleep if "API server" in failing else work)(2.5)
                for name in reversed(ordered):
                    faults[name][1]()

            @invariant()
            def no_service_is_short(self):
                assert {app: four.endpoints.fewest(app) for app in apps} == apps

            def teardown(self):
                four.until(
                    lambda: all(at_rest(four, *each) for each in apps.items()) and not four.marks(), "rest"
                )
                self.no_service_is_short()

        options = {
            "deadline": None,
            "derandomize": True,
            "phases": [Phase.generate],
            "suppress_health_check": list(HealthCheck),
        }
        run_state_machine_as_test(
            Failures, settings=settings(max_examples=3, stateful_step_count=6, **options)
        )
        assert len(met) >= 3, met
