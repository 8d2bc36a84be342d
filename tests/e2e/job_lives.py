"""Drives Jobs through random lives under a controller that restarts, on the real control plane."""

from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from podberth_scheduler.kube.jobs import jobs_path
from podberth_sim.controlplane import wait_for

_PICK, _PODS = st.integers(0, 99), st.integers(1, 3)
_some_job = precondition(lambda machine: machine.made)


def has_ended(job):
    conditions = job["status"].get("conditions", [])
    return any(each["type"] in ("Complete", "Failed") and each["status"] == "True" for each in conditions)


def live_pods(api, namespace, selector="job-name"):
    query = f"fieldSelector=status.phase=Pending&labelSelector={selector}"
    return api.get(f"/api/v1/namespaces/{namespace}/pods?{query}")["items"]


class JobLives(RuleBasedStateMachine):
    """A subclass has `api`, `namespace` and `workers`, the clusters in which pods run."""

    created = 0

    def __init__(self):
        super().__init__()
        self.made, self.first_start, self.paused = {}, {}, set()

    @classmethod
    def run(cls, *given):
        few = settings(max_examples=3, stateful_step_count=20, phases=[Phase.generate])
        run_state_machine_as_test(lambda: cls(*given), settings=few)

    def jobs(self):
        return {each["metadata"]["name"]: each for each in self.api.get(jobs_path(self.namespace))["items"]}

    def chosen(self, pick):
        return list(self.made)[pick % len(self.made)]

    def end_pods(self, phase, selector="job-name", most=None):
        for api in self.workers:
            for each in [*filter(self.can_run, live_pods(api, self.namespace, selector))][:most]:
                if "deletionTimestamp" not in each["metadata"]:
                    api.set_phase(each["metadata"]["name"], phase, namespace=self.namespace)

    @initialize(sizes=st.lists(st.sampled_from([2, 4]), min_size=4, max_size=4))
    def crowd(self, sizes):
        for size in sizes:
            self.create(size, 3)

    @rule(size=st.sampled_from([1, 2, 4]), pods=_PODS)
    def create(self, size, pods):
        JobLives.created += 1
        item = self.job(name := f"life-{JobLives.created}", size, pods)
        item["spec"] |= {"completionMode": "Indexed", "completions": pods, "backoffLimitPerIndex": 0}
        self.made[name] = self.api.create(item)

    @_some_job
    @rule(pick=_PICK, pods=_PODS)
    def scale(self, pick, pods):
        self.api.patch(self.made[self.chosen(pick)], {"spec": {"parallelism": pods, "completions": pods}})

    @_some_job
    @rule(pick=_PICK)
    def suspend_or_resume(self, pick):
        if (name := self.chosen(pick)) in self.first_start:
            self.paused ^= {name}
            self.api.patch(self.made[name], {"spec": {"suspend": name in self.paused}})

    @_some_job
    @rule(pick=_PICK, phase=st.sampled_from(["Succeeded", "Failed"]), most=_PODS)
    def end_some_pods(self, pick, phase, most):
        self.end_pods(phase, f"job-name={self.chosen(pick)}", most)

    @_some_job
    @rule(pick=_PICK)
    def delete(self, pick):
        self.paused.discard(name := self.chosen(pick))
        self.api.delete(self.made.pop(name))

    @rule()
    def restart_the_controller(self):
        self.restart()

    @invariant()
    def no_room_is_held_for_nothing(self):
        wait_for(lambda: not self.waiting_in_vain(), "every Job that fits to start")

    @invariant()
    def no_job_starts_twice_or_against_its_owner(self):
        jobs = self.jobs()
        for name in self.made:
            if (start := self.start_of(jobs[name])) or name in self.first_start:
                assert self.first_start.setdefault(name, start) == start
        assert all(jobs[name]["spec"]["suspend"] for name in self.paused)

    def teardown(self):
        def no_job_is_lost():
            self.end_pods("Succeeded")
            return all(has_ended(job) for name, job in self.jobs().items() if name in self.made)

        try:
            for name in self.paused:
                self.api.patch(self.made[name], {"spec": {"suspend": False}})
            wait_for(no_job_is_lost, "every Job to end")
            self.paused.clear()
            self.no_job_starts_twice_or_against_its_owner()
        finally:
            self.close()
