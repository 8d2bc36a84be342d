import numpy as np
import pytest

from podberth_sim.catalogue import open_scenarios
from podberth_sim.executors import InProcess
from podberth_sim.placement.policies import parse_policy
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.calibration import calibrated
from podberth_sim.training.directions import MARGIN, draw_close_calls, values_and_slopes
from podberth_sim.training.imitation import ImitationSettings, imitate
from podberth_sim.training.task import Request, first_weights, linear_network

BRIEF = ImitationSettings(rounds=3, episodes=6, updates=300)


def trained(name, **options):
    """The scenario, its task, a random network, and that network after imitation."""
    (scenario,) = open_scenarios([name], **options)
    task = scenario.plan([scenario], Request()).task
    start = first_weights(task, (4,), np.random.default_rng(0))
    return scenario, task, start, imitate(task, start, BRIEF, seed=0, executor=InProcess())


@pytest.mark.parametrize(
    ("name", "options"), [("gpu-fill", {"machines": 12}), ("batch", {}), ("federation", {})]
)
def test_a_random_network_learns_to_choose_as_the_rule_does(name, options):
    _, task, *networks = trained(name, **options)
    calls = draw_close_calls(task, networks[1], 6, 200, (Purpose.VALIDATION, 0), 0).reshape(
        -1, networks[0].inputs
    )
    wanted = (calls @ task.rule()).reshape(-1, 4) @ MARGIN
    clear = np.abs(wanted) > 1e-3
    before, after = (
        np.mean((values_and_slopes(each, calls)[0].reshape(-1, 4) @ MARGIN * wanted)[clear] > 0)
        for each in networks
    )
    assert before < 0.8 < 0.9 < after


def test_calibration_brings_values_back_to_money():
    (scenario,) = open_scenarios(["roll-out"], machines=10)
    task = scenario.plan([scenario], Request()).task
    rule, drifted = linear_network(task.rule()), linear_network(7 * task.rule())
    assert calibrated(task, drifted, seed=0).vector == pytest.approx(rule.vector, rel=1e-3)


def test_training_lowers_the_bill_from_above_most_allocateds_to_below_it_on_unseen_clusters():
    scenario, task, *networks = trained("roll-out", no_usage=True)
    episodes = [scenario.episode(generator(Purpose.EVALUATION, seed)) for seed in range(12)]
    before, after, most_allocated = (
        np.mean([np.log(scenario.played(policy, each, 0).metrics["hourly_cost"]) for each in episodes])
        for policy in (*map(task.network, networks), parse_policy("most-allocated"))
    )
    assert after < most_allocated - 0.03 < before
