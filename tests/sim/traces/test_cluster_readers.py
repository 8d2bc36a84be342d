"""ByteDance's M3 and Azure's VM trace, in small files of the same form."""

import json

import numpy as np
import pytest

from podberth_model.errors import InputError
from podberth_sim.catalogue import open_scenarios
from podberth_sim.traces.azure import read_azure
from podberth_sim.traces.m3 import MOST_CPU, read_m3
from podberth_sim.workloads.lists import GIB

M3 = {
    "ServiceList": [
        {"RequestCPU": 0.01, "RequestMem": 0.01, "ContainerList": ["a", "b"]},
        {"RequestCPU": 0.1, "RequestMem": 0.02, "ContainerList": ["c"]},
    ],
    "MachineList": [
        {"TotalCPU": 0.25, "TotalMem": 0.25, "InitialDeployingContainers": ["b"]},
        {"TotalCPU": 0.5, "TotalMem": 0.5, "InitialDeployingContainers": ["a", "c"]},
        {"TotalCPU": 0.25, "TotalMem": 0.25, "InitialDeployingContainers": []},
    ],
}
AZURE = {
    "flav_map.txt": "1,1.75 a\n4,7 b\n",
    "v1.interval_map.txt": "0 i0\n3000 i1\n4200 i1\n",
    "v1.txt": "600 a,a,|,b\n90000 b\n",
    "v1.c99.txt": "600 ui0,ui1,|,ci1\n90000 ui1\n",
}


def saved(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def test_m3_keeps_sizes_replicas_and_the_first_placement(tmp_path):
    found = read_m3(saved(tmp_path, {"M3.json": json.dumps(M3)}) / "M3.json")
    sizes = [pool.cpu / MOST_CPU for pool in found.cluster.pools for _ in range(pool.count)]
    assert [sizes[node] for node in found.first_nodes] == [1, 0.5, 1]
    assert [(each.replicas, each.cpu / MOST_CPU) for each in found.cluster.services] == [(2, 0.02), (1, 0.2)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (json.dumps(M3)[:-9], "not a list of services"),
        (json.dumps(M3).replace("0.5", "0"), "TotalCPU"),
        (json.dumps(M3).replace('["b"]', "[]"), "no machine has the container 'b'"),
    ],
)
def test_a_bad_m3_file_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_m3(saved(tmp_path, {"M3.json": text}) / "M3.json")


def test_azure_keeps_sizes_times_and_batches(tmp_path):
    pods = read_azure(saved(tmp_path, AZURE))
    columns = [pods.cpu / 1000, pods.memory / GIB, pods.arrival, pods.duration, pods.owner]
    assert np.array(columns).T.tolist() == [
        [1, 1.75, 0, 150, 0],
        [1, 1.75, 0, 3600, 0],
        [4, 7, 0, np.inf, 1],
        [4, 7, 89_400, 3600, 2],
    ]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"v1.txt": "600 a,a,|,z\n"}, "line 1: unknown flavour"),
        ({"v1.txt": "600 a\n"}, "has 1 entries"),
        ({"v1.txt": ""}, "holds no VM"),
        ({"flav_map.txt": "one,2 a\n"}, "'one' is not a number"),
    ],
)
def test_a_bad_azure_file_is_refused_with_its_cause(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        read_azure(saved(tmp_path, AZURE | change))


@pytest.mark.parametrize("files", [{"M3.json": json.dumps(M3)}, AZURE], ids=["m3", "azure"])
def test_bill_knows_each_folder_by_its_files(tmp_path, files):
    (bill,) = open_scenarios(["bill"], trace=saved(tmp_path, files))
    assert bill.run(bill.policy("most-allocated+empty"), 0).metrics["cost_over_bound"] > 1
