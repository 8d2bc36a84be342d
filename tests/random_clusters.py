"""Random clusters that the API server accepts, drawn from every field that kube-scheduler's filters read."""

from podberth_sim.controlplane import GPU, node, owned_by, pod

HOSTNAME, ZONE, RACK = "kubernetes.io/hostname", "topology.kubernetes.io/zone", "example.com/rack"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NAMESPACES = {"default": {}, "shop": {"team": "a"}, "mail": {"team": "b"}}
APPS, TAINTS = ("web", "api", "db"), ("dedicated", "gpu")
DEVICES = [GPU, "amd.com/gpu", *(f"example.com/device-{number}" for number in range(10))]
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
# A claim, and what its volume has.
VOLUMES = {
    "anywhere": {"nfs": {"server": "nfs.invalid", "path": "/"}},
    "zonal": {
        "local": {"path": "/disk"},
        "nodeAffinity": {
            "required": {
                "nodeSelectorTerms": [
                    {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["a"]}]}
                ]
            }
        },
    },
    "attached": {"csi": {"driver": "disk.example.com", "volumeHandle": "one"}},
}


def named(kind, name, version="v1", **fields):
    return {"apiVersion": version, "kind": kind, "metadata": {"name": name}, **fields}


def surroundings():
    """The namespaces, the runtime class and the volumes that pods refer to."""
    yield named(
        "RuntimeClass", "sandbox", "node.k8s.io/v1", handler="kata", overhead={"podFixed": {"cpu": "1"}}
    )
    for namespace, labels in NAMESPACES.items():
        if labels:
            yield named("Namespace", namespace) | {"metadata": {"name": namespace, "labels": labels}}
        for claim, source in VOLUMES.items():
            size, modes, name = {"storage": "1Gi"}, ["ReadWriteMany"], f"{namespace}-{claim}"
            spec = {
                "capacity": size,
                "accessModes": modes,
                "claimRef": {"namespace": namespace, "name": claim},
            }
            yield named("PersistentVolume", name, spec=spec | source)
            bound = {"pv.kubernetes.io/bind-completed": "yes"}
            yield named("PersistentVolumeClaim", claim) | {
                "metadata": {"name": claim, "namespace": namespace, "annotations": bound},
                "spec": {"accessModes": modes, "resources": {"requests": size}, "volumeName": name},
            }


class Draw:
    """`rate` scales how often a pod has each feature."""

    def __init__(self, random, rate=1.0):
        self.random, self.pick, self._rate = random, random.choice, rate

    def maybe(self, chance):
        return self.random.random() < chance * self._rate

    def some(self, make, most=2):
        return [make() for _ in range(self.random.randint(1, most))]

    def node(self, name):
        labels = {"disk": self.pick(["ssd", "hdd"]), "generation": self.pick(["3", "5", "new"])}
        labels |= {} if self.maybe(0.3) else {RACK: self.pick("xyz")}
        extended = {name: self.pick([1, 2]) for name in DEVICES if self.maybe(0.4)}
        extended |= {"ephemeral-storage": self.pick(["10Gi", "50Gi"]), "hugepages-2Mi": self.pick([0, "1Gi"])}
        effects = ["NoSchedule", "NoExecute", "PreferNoSchedule"]
        item = node(
            name,
            cpu=self.pick([4, 8, 16]),
            memory=self.pick(["8Gi", "32Gi"]),
            pods=3 if self.maybe(0.15) else 110,
            zone=None if self.maybe(0.15) else self.pick("abc"),
            labels=labels,
            extended=extended,
            taints=[
                {"key": key, "value": self.pick("12"), "effect": self.pick(effects)}
                for key in TAINTS
                if self.maybe(0.2)
            ],
            unschedulable=self.maybe(0.1),
        )
        if self.maybe(0.1):
            del item["metadata"]["labels"][HOSTNAME]
        elif self.maybe(0.15):
            item["metadata"]["labels"][HOSTNAME] = "shared"
        item["metadata"]["annotations"] = {"podberth.io/hourly-price": self.pick(["0.1", "0.4", "1"])}
        return item

    def resources(self):
        amounts = {"cpu": self.pick(["100m", "500m", "1", "3"]), "memory": self.pick(["64Mi", "1Gi", "6Gi"])}
        exact = {"ephemeral-storage": self.pick(["4Gi", "20Gi"])} if self.maybe(0.2) else {}
        exact |= {"hugepages-2Mi": self.pick(["400Mi", "800Mi"])} if self.maybe(0.08) else {}
        exact |= {self.pick(DEVICES): self.pick("12")} if self.maybe(0.2) else {}
        return {"limits": amounts | exact} if self.maybe(0.2) else {"requests": amounts, "limits": exact}

    def container(self, name, port):
        item = {"name": name, "image": "example.invalid/app", "resources": self.resources()}
        if self.maybe(0.25):
            address = self.pick(["", "0.0.0.0", "127.0.0.1", "127.0.0.2"])
            item["ports"] = [
                {
                    "containerPort": port,
                    "hostPort": port,
                    "hostIP": address,
                    "protocol": self.pick(["TCP", "TCP", "UDP"]),
                }
            ]
        return item

    def node_term(self):
        def expression():
            return self.pick(
                [
                    {
                        "key": self.pick([ZONE, RACK]),
                        "operator": self.pick(["In", "NotIn"]),
                        "values": ["a", "b", "x"],
                    },
                    {"key": self.pick([ZONE, RACK]), "operator": self.pick(["Exists", "DoesNotExist"])},
                    {"key": "generation", "operator": self.pick(["Gt", "Lt"]), "values": ["4"]},
                ]
            )

        if self.maybe(0.15):
            return {
                "matchFields": [
                    {"key": "metadata.name", "operator": self.pick(["In", "NotIn"]), "values": ["n1"]}
                ]
            }
        return {} if self.maybe(0.15) else {"matchExpressions": self.some(expression)}

    def pod_selector(self):
        apps = {"key": "app", "operator": self.pick(["In", "NotIn"]), "values": self.random.sample(APPS, 2)}
        return self.pick(
            [*({"matchLabels": {"app": app}} for app in APPS), {"matchExpressions": [apps]}, {}, None]
        )

    def pod_term(self):
        term = {
            "labelSelector": self.pod_selector(),
            "topologyKey": self.pick([HOSTNAME, HOSTNAME, ZONE, RACK]),
        }
        if self.maybe(0.2):
            term["namespaces"] = self.random.sample(list(NAMESPACES), 2)
        if self.maybe(0.2):
            term["namespaceSelector"] = self.pick([{}, {"matchLabels": {"team": "a"}}])
        if term["labelSelector"] and self.maybe(0.2):
            term[self.pick(["matchLabelKeys", "mismatchLabelKeys"])] = ["track"]
        return term

    def spreading(self, key):
        hard, selector = not self.maybe(0.25), self.pod_selector()
        item = {"topologyKey": key, "maxSkew": self.pick([1, 1, 2]), "labelSelector": selector}
        item["whenUnsatisfiable"] = "DoNotSchedule" if hard else "ScheduleAnyway"
        item |= {"minDomains": self.pick([2, 3, 5])} if hard and self.maybe(0.4) else {}
        item |= {"matchLabelKeys": ["track"]} if selector and self.maybe(0.2) else {}
        return item | {
            name: self.pick(["Honor", "Ignore"])
            for name in ("nodeAffinityPolicy", "nodeTaintsPolicy")
            if self.maybe(0.5)
        }

    def toleration(self):
        key, effect = (
            self.pick([*TAINTS, "node.kubernetes.io/unschedulable"]),
            self.pick(["", "NoSchedule", "NoExecute"]),
        )
        stated = [
            {"key": key, "operator": "Exists"},
            {"key": key, "value": self.pick("12")},
            {"operator": "Exists"},
        ]
        return self.pick(stated) | {"effect": effect}

    def volume(self):
        template = {"spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}}
        sources = [
            {"persistentVolumeClaim": {"claimName": claim}} for claim in (*VOLUMES, "zonal", "missing")
        ]
        sources += [
            {"emptyDir": {}},
            {"hostPath": {"path": "/data"}},
            {"csi": {"driver": "secrets.example.com"}},
        ]
        sources += [
            {"gcePersistentDisk": {"pdName": "disk"}},
            {"ephemeral": {"volumeClaimTemplate": template}},
        ]
        return {"name": "data"} | self.pick(sources)

    def affinity(self):
        parts = {"nodeAffinity": {}, "podAffinity": {}, "podAntiAffinity": {}}
        if self.maybe(0.25):
            parts["nodeAffinity"][REQUIRED] = {"nodeSelectorTerms": self.some(self.node_term)}
        if self.maybe(0.1):
            parts["nodeAffinity"][PREFERRED] = [{"weight": 10, "preference": self.node_term()}]
        for kind in ("podAffinity", "podAntiAffinity"):
            if self.maybe(0.15):
                parts[kind][REQUIRED] = self.some(self.pod_term)
            if self.maybe(0.04):
                parts[kind][PREFERRED] = [{"weight": 10, "podAffinityTerm": self.pod_term()}]
        return {kind: part for kind, part in parts.items() if part}

    def pod(self, name, *, whole_pod_resources=False, sidecar_ports=True, **fields):
        ports = self.random.sample([80, 443, 8080], 3)
        spec = {"containers": [self.container("main", ports[0])], "affinity": self.affinity()}
        if self.maybe(0.3):
            spec["initContainers"] = [
                self.container(f"init-{port}", port) | self.pick([{}, {"restartPolicy": "Always"}])
                for port in ports[1 : self.pick([2, 3])]
            ]
            for container in () if sidecar_ports else spec["initContainers"]:
                container.pop("ports", None)
        elif self.maybe(0.08):
            spec |= {
                "hostNetwork": True,
                "containers": [spec["containers"][0] | {"ports": [{"containerPort": 80}]}],
            }
        elif whole_pod_resources and self.maybe(0.08):
            spec["containers"][0]["resources"] = {}
            spec["resources"] = {self.pick(["requests", "limits"]): {"cpu": self.pick(["2", "5"])}}
        chances = {
            "nodeSelector": (0.2, lambda: {"disk": "ssd"}),
            "tolerations": (0.5, lambda: self.some(self.toleration)),
            "volumes": (0.2, lambda: [self.volume()]),
            "runtimeClassName": (0.1, lambda: "sandbox"),
            "resourceClaims": (0.02, lambda: [{"name": "gpu", "resourceClaimName": "gpu"}]),
            "topologySpreadConstraints": (
                0.35,
                lambda: [
                    self.spreading(key)
                    for key in self.random.sample([HOSTNAME, ZONE, RACK], self.pick([1, 2]))
                ],
            ),
        }
        spec |= {key: make() for key, (chance, make) in chances.items() if self.maybe(chance)}
        labels = {"app": self.pick(APPS), "track": self.pick(["stable", "canary"])}
        return pod(name, namespace=self.pick([*NAMESPACES, "default"]), labels=labels, **spec | fields)


def running_cluster(random):
    """Workloads of a few replicas on any nodes, with much that decides what may move."""
    draw, count = Draw(random, rate=0.3), random.randint(3, 9)
    items = [draw.node(f"n{number}") for number in range(count)]
    for item in items:
        role = draw.pick([{"node-role.kubernetes.io/control-plane": ""}, {"karpenter.sh/nodepool": "main"}])
        item["metadata"]["labels"] |= role if draw.maybe(0.2) else {}
    notes = [{"karpenter.sh/do-not-disrupt": value} for value in ("true", "30m")]
    notes += [{"cluster-autoscaler.kubernetes.io/safe-to-evict": value} for value in ("true", "false")]
    for number in range(random.randint(1, 7)):
        owner = owned_by(draw.pick(["ReplicaSet"] * 6 + ["StatefulSet", "Job", "Rollout"]), f"app{number}")
        scheduler = "volcano" if draw.maybe(0.15) else draw.pick(["default-scheduler", "podberth"])
        like = draw.pod("", owner=None if draw.maybe(0.1) else owner, scheduler=scheduler)
        like["metadata"]["annotations"] = draw.pick(notes) if draw.maybe(0.4) else {}
        for replica in range(random.randint(1, 4)):
            metadata = like["metadata"] | {"name": f"app{number}-{replica}"}
            spec = like["spec"] | {"nodeName": f"n{random.randrange(count)}"}
            items.append(
                like
                | {
                    "metadata": metadata,
                    "spec": spec,
                    "status": {"phase": "Running"} if draw.maybe(0.05) else READY,
                }
            )
    return items
