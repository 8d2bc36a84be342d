from dataclasses import replace

import pytest

from podberth_sim.papers.vm_fill.headroom import GOES_ON, LOOK_EVERY, Batches
from podberth_sim.placement.episode import node_table, timed_episode
from podberth_sim.placement.policies import parse_policy
from tests.sim.builders import nodes, pods


def played(policy, *cores, lifetime=99):
    machines = nodes((80, 999, 0), (80, 999, 0))
    vms = pods(*((each, 1, 0) for each in cores), arrival=range(len(cores)), duration=[lifetime] * len(cores))
    episode = replace(timed_episode(machines, vms, ticks=0), nodes=node_table(machines, cells=2))
    episode.pods["split"] = True
    return Batches(episode), parse_policy(policy).play(episode)


def test_the_expected_length_falls_with_the_chance_of_a_batch_that_does_not_fit():
    batches, world = played("best-fit", 64, 64)
    survives = 1 - 0.5 * GOES_ON**2  # one batch begins in two arrivals, and two such VMs fit
    assert batches.expected_length(world) == pytest.approx(survives + survives**2)


def test_keeping_a_machine_free_is_rewarded_even_where_no_vm_is_refused():
    stream = (64, *[1] * 5 * LOOK_EVERY, *[16] * 2, *[1] * 5 * LOOK_EVERY)
    packed, spread = (played(policy, *stream, lifetime=30) for policy in ("best-fit", "worst-fit"))
    assert all((world.chosen >= 0).all() for _, world in (packed, spread))
    assert len(stream) > packed[0].expected_length(packed[1]) > spread[0].expected_length(spread[1])


def test_unusable_cpu_is_what_copies_of_the_shape_would_leave():
    batches, world = played("best-fit", 30)
    assert batches.unusable_cpu(world) == pytest.approx([20 / 80, 20 / 80])
