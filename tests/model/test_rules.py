"""A rule about what may move is written once."""

from podberth_model.cluster import rules
from podberth_model.cluster.rules import Mover, Rule
from podberth_sim.assess.forecast import bills_of
from podberth_sim.assess.obstacles import obstacles_of
from podberth_sim.controlplane import node
from tests.scheduler.repack.clusters import Cluster
from tests.sim.assess.snapshots import forecast_of, snapshot_history, two_apps


def test_a_new_rule_reaches_the_repacker_the_verdict_and_the_simulator(monkeypatch):
    items = [*(node(f"n{number}") for number in range(4)), *two_apps()]

    def answers():
        plan, found = Cluster(*items).report(schedulers=rules.ADOPTED), forecast_of(snapshot_history(*items))
        said = (
            {each["kept_by"] for each in plan["staying_nodes"]},
            {each.what for each in obstacles_of(found)},
        )
        costs = {option: bill.cost for option, bill in bills_of(found).items()}
        return bool(plan["moves"]), [any("is shy" in text for text in texts) for texts in said], costs

    moved, named, costs = answers()
    assert (moved, named) == (True, [False, False])
    assert min(costs.values()) < costs["today"]
    shy = Rule("shy", ~Mover(0), "is shy", lambda c: c.pod.requests.cpu > 0)
    monkeypatch.setattr(rules, "RULES", (shy, *rules.RULES))
    monkeypatch.setattr(rules, "_rules_for", rules._rules_for.__wrapped__)
    moved, named, costs = answers()
    assert (moved, named) == (False, [True, True])
    assert set(costs.values()) == {costs["today"]}
