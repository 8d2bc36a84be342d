"""Requests as the Vertical Pod Autoscaler sets them by default, which leave a node little room for swings."""

from dataclasses import replace

import numpy as np

from podberth_model.compiled import Singles
from podberth_sim.workloads.clusters import Cluster, Controller
from podberth_sim.workloads.draws import TICKS_A_DAY
from podberth_sim.workloads.lists import MIB

PERCENTILE, MARGIN = 90, 1.15
LEAST_CPU, LEAST_MEMORY = 25.0, 250.0 * MIB
_LARGEST = 0.7  # of the smallest node that the pod may use, so that it still fits everywhere


def tightened(cluster: Cluster, series: Singles) -> Cluster:
    """`series` has what a pod of each service uses at each tick. Jobs keep their requests."""
    peaks = np.maximum.reduceat(series[:, :, 1], np.arange(0, series.shape[1], TICKS_A_DAY), axis=1)
    cpu, memory = (MARGIN * np.percentile(use, PERCENTILE, axis=1) for use in (series[:, :, 0], peaks))
    wanted = np.stack([np.maximum(cpu, LEAST_CPU), np.maximum(memory, LEAST_MEMORY)], axis=1)
    services = []
    for service, asked in zip(cluster.services, wanted, strict=True):
        smallest = np.min(
            [(cluster.pools[row].cpu, cluster.pools[row].memory) for row in service.pools], axis=0
        )
        cores, size = np.ceil(np.minimum(asked, _LARGEST * smallest)).tolist()
        is_job = service.controller is Controller.JOB
        services.append(service if is_job else replace(service, cpu=cores, memory=size))
    return replace(cluster, services=tuple(services))
