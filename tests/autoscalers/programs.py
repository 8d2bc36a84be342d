"""Runs the real Cluster Autoscaler and Karpenter, each with its kwok provider, on a local control plane."""

import json
import os
import socket
from contextlib import suppress
from pathlib import Path

import yaml

from podberth_sim.controlplane import free_port, wait_for
from podberth_sim.lab.autoscaled.cloud import NODES, ZONE
from podberth_sim.lab.autoscaled.stand_in import GROUP, group_node
from podberth_sim.lab.controlplane.api import ApiError, answers
from podberth_sim.lab.demo.manifests import capacity_of, node_of

TYPE, CAPACITY = "node.kubernetes.io/instance-type", "karpenter.sh/capacity-type"
SPEED_UP = 30  # Cluster Autoscaler's ten minutes take twenty seconds.


def program(name):
    assert [each for _, each in socket.if_nameindex() if each.startswith(("eth", "en", "wl"))] == [], (
        "Karpenter listens on every address, so run this through `make test-autoscalers`"
    )
    path = Path(os.environ["PODBERTH_AUTOSCALERS"], name)
    assert path.is_file(), f"{path} is missing"
    return path


def config_map(name, **data):
    meta = {"name": name, "namespace": "kube-system"}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": meta, "data": data}


class ClusterAutoscaler:
    """All but its timers are at their defaults. `expander` has the flags of Podberth's, if that is to run."""

    def __init__(self, plane, cloud, *, expander=None):
        self.plane, self.expander, self.flags = plane, None, []
        templates = [self._node(pool, row, f"template-{row}") for row, pool in enumerate(cloud.pools)]
        config = {
            "apiVersion": "v1alpha1",
            "readNodesFrom": "configmap",
            "nodegroups": {"fromNodeAnnotationKey": GROUP},
            "nodes": {"skipTaint": True},
            "configmap": {"name": "kwok-provider-templates"},
        }
        listed = {"apiVersion": "v1", "kind": "List", "items": templates}
        plane.api.create(config_map("kwok-provider-config", config=yaml.safe_dump(config)))
        plane.api.create(
            config_map("kwok-provider-templates", templates=yaml.safe_dump(json.loads(json.dumps(listed))))
        )
        for row, pool in enumerate(cloud.pools):
            for number in range(pool.count):
                plane.api.create(self._node(pool, row, f"group-{row}-{number}"))
        if expander is not None:
            self.expander, address = plane.start_expander(
                f"--prices={plane.folder / 'prices.csv'}", *expander
            )
            self.flags = [
                "--expander=grpc,least-waste",
                f"--grpc-expander-url={address}",
                f"--grpc-expander-cert={plane.certificate}",
            ]

    @staticmethod
    def _node(pool, row, name):
        item = group_node(pool, row, name)
        item["spec"]["providerID"] = f"kwok:{name}"
        item["metadata"]["annotations"] |= {
            "kwok.x-k8s.io/node": "fake",
            "cluster-autoscaler.kwok.nodegroup/max-count": str(pool.most),
        }
        return item

    def start(self):
        port, plane = free_port(), self.plane
        command = [
            program("cluster-autoscaler"),
            "--cloud-provider=kwok",
            f"--kubeconfig={plane.kubeconfig}",
            f"--address=127.0.0.1:{port}",
            "--leader-elect=false",
            "--kube-client-qps=100",
            "--scan-interval=2s",
            "--node-delete-delay-after-taint=1s",
            f"--scale-down-unneeded-time={600 // SPEED_UP}s",
            f"--scale-down-delay-after-add={600 // SPEED_UP}s",
            f"--scale-down-delay-after-failure={180 // SPEED_UP}s",
            f"--unremovable-node-recheck-timeout={300 // SPEED_UP}s",
            *self.flags,
        ]
        env = {"KWOK_PROVIDER_MODE": "local", "POD_NAMESPACE": "kube-system"}
        status = "/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status"
        self.process = plane.start_program(command, env, lambda: plane.api.serves(status))

    def step(self):
        pass


class Karpenter:
    """Its disruption is paused until `start`, and is then at its defaults."""

    def __init__(self, plane, cloud, *, policy=None):
        self.plane, api, self.cloud, self.policy = plane, plane.api, cloud, policy
        definitions = sorted(Path(os.environ["PODBERTH_AUTOSCALERS"]).rglob("karpenter.*.yaml"))
        assert definitions, "Karpenter's CRDs are missing from PODBERTH_AUTOSCALERS"
        plane.kubectl("create", *(f"--filename={each}" for each in definitions))
        plane.kubectl("wait", "--for=condition=Established", "crd", "--all")
        (types := plane.folder / "instance-types.json").write_text(json.dumps(self._types(cloud.pools)))
        reference = {"group": "karpenter.kwok.sh", "kind": "KWOKNodeClass", "name": "default"}
        api.create(
            {
                "apiVersion": "karpenter.kwok.sh/v1alpha1",
                "kind": "KWOKNodeClass",
                "metadata": {"name": "default"},
                "spec": {},
            }
        )
        claim = {"nodeClassRef": reference, "requirements": [within(CAPACITY, "spot", "on-demand")]}
        spec = {
            "template": {"spec": claim},
            "disruption": {"consolidateAfter": "0s", "budgets": [{"nodes": "0"}]},
        }
        self.pool = api.create(
            {
                "apiVersion": "karpenter.sh/v1",
                "kind": "NodePool",
                "metadata": {"name": "default"},
                "spec": spec,
            }
        )
        port = free_port()
        command = [
            program("karpenter"),
            f"--instance-types-file-path={types}",
            "--disable-leader-election",
            f"--metrics-port={free_port()}",
            f"--health-probe-port={port}",
        ]
        self.process = plane.start_program(command, {}, lambda: answers(f"http://127.0.0.1:{port}/readyz"))
        for pool in cloud.pools:
            kind = [
                within(TYPE, pool.instance_type),
                within(CAPACITY, capacity_of(pool)),
                within(ZONE, f"zone-{pool.zone}"),
            ]
            meta = {
                "generateName": "first-",
                "labels": {"karpenter.sh/nodepool": "default", "karpenter.kwok.sh/kwoknodeclass": "default"},
            }
            for _ in range(pool.count):
                api.create(
                    {
                        "apiVersion": "karpenter.sh/v1",
                        "kind": "NodeClaim",
                        "metadata": meta,
                        "spec": claim | {"requirements": kind},
                    }
                )

        def initialized():
            cloud.step()
            labels = (each["metadata"]["labels"] for each in cloud.nodes.values())
            return sum("karpenter.sh/initialized" in each for each in labels) == sum(
                p.count for p in cloud.pools
            )

        wait_for(initialized, "Karpenter's first nodes", timeout=300)

    @staticmethod
    def _types(pools):
        types = {}
        for pool in pools:
            room = node_of(pool, "")["status"]["allocatable"]
            # Karpenter takes 100m and 10Mi off each type, and the node then has all that it needs.
            room = room | {"cpu": f"{pool.cpu + 100:.0f}m", "memory": f"{pool.memory + 10 * 2**20:.0f}"}
            usual = {
                "architecture": "amd64",
                "operatingSystems": ["linux"],
                "resources": room,
                "offerings": [],
            }
            where = [within(CAPACITY, capacity_of(pool)), within(ZONE, f"zone-{pool.zone}")]
            entry = types.setdefault(pool.instance_type, {"name": pool.instance_type, **usual})
            entry["offerings"].append({"Price": pool.price, "Available": True, "Requirements": where})
            # Karpenter asks for spot in a replacement, and the provider crashes on a type that has none.
            if not pool.spot:
                where = [within(CAPACITY, "spot"), where[1]]
                entry["offerings"].append(
                    {"Price": pool.price + 1e-6, "Available": True, "Requirements": where}
                )
        return list(types.values())

    def start(self):
        disruption = {"budgets": [{"nodes": "10%"}]} | (
            {"consolidationPolicy": self.policy} if self.policy else {}
        )
        self.plane.api.patch(self.pool, {"spec": {"disruption": disruption}})

    def step(self):
        assert "Observed a panic" not in self.process.log()  # It would then do nothing, and look dear.
        # A node of a made-up spot offer must count as on demand, or Karpenter would never replace it.
        for node in self.cloud.nodes.values():
            labels, real = node["metadata"]["labels"], capacity_of(self.cloud.pools[self.cloud.row_of(node)])
            if labels[CAPACITY] != real and "karpenter.sh/initialized" in labels:
                with suppress(ApiError):  # It may have been removed.
                    path = f"{NODES}/{node['metadata']['name']}"
                    self.plane.api.request("PATCH", path, {"metadata": {"labels": {CAPACITY: real}}})


def within(key, *values):
    return {"key": key, "operator": "In", "values": list(values)}
