"""When the scheduler counts as alive."""

import pytest

from podberth_scheduler.runtime.scheduler_lease import SILENT_SECONDS, SchedulerLease


class Scheduler:
    """Renews its Lease every two seconds until it dies."""

    def __init__(self, dies):
        self.now, self._dies = 0.0, dies
        self.lease = SchedulerLease(self, "podberth", "podberth", lambda: self.now)

    def read(self, path):
        return {"spec": {"holderIdentity": "one", "renewTime": str(min(self.now, self._dies) // 2)}}

    def sleep(self, seconds):
        self.now += seconds

    def is_alive_at(self, now):
        self.now = now
        self.lease.watch(self.sleep)
        return self.lease.alive


def test_a_living_scheduler_is_seen_at_its_next_renewal():
    scheduler = Scheduler(dies=1000)
    assert scheduler.is_alive_at(100.5)
    assert scheduler.now == 102


@pytest.mark.parametrize("looked_before", [(), (10,), (10, 96)])
@pytest.mark.parametrize("dead_for", [SILENT_SECONDS, 25, 600])
def test_a_dead_one_is_never_alive_whatever_was_seen_before(looked_before, dead_for):
    scheduler = Scheduler(dies=100)
    assert all(scheduler.is_alive_at(moment) for moment in looked_before)
    assert not scheduler.is_alive_at(100 + dead_for)
