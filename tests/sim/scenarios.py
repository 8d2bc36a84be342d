import numpy as np

from podberth_sim.catalogue import open_scenarios


def scenario(name, **options):
    return open_scenarios([name], **options)[0]


def mean(opened, policy, metric, seeds=4):
    return np.mean([opened.run(opened.policy(policy), seed).metrics[metric] for seed in range(seeds)])
