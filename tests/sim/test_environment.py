import pytest
from gymnasium.utils.env_checker import check_env

from podberth_sim.environment import PlacementEnv


@pytest.mark.parametrize("scenario", ["gpu-fill", "usage", "vm-fill"])
def test_it_passes_gymnasiums_checks(scenario):
    check_env(PlacementEnv(scenario, machines=6), skip_render_check=True)


def test_an_episode_ends_with_the_scenarios_reward_and_better_choices_earn_more():
    def play(choose):
        environment = PlacementEnv("gpu-fill", machines=30)
        observation, _ = environment.reset(seed=1)
        rewards, over = [], False
        while not over:
            observation, reward, over, _, metrics = environment.step(choose(observation))
            rewards.append(reward)
        assert not any(rewards[:-1])
        assert metrics["allocated_pct_at_first_refusal"] <= rewards[-1] <= metrics["allocated_pct_at_130"]
        return rewards[-1]

    assert play(lambda seen: 0) > play(lambda seen: seen["mask"].sum() - 1)
