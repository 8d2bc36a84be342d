"""kube-scheduler configurations for the baselines. Podberth's own comes from `podberth scheduler-config`."""

from podberth_sim.lab.controlplane.objects import GPU, Object


def stock_config(name: str = "default-scheduler") -> Object:
    """kube-scheduler as it comes, for pods whose `schedulerName` is `name`."""
    return {
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": name}],
    }


def most_allocated_config(name: str = "most-allocated") -> Object:
    """kube-scheduler's own bin packing, with CPU, memory and GPUs weighted equally."""
    resources = [{"name": resource, "weight": 1} for resource in ("cpu", "memory", GPU)]
    strategy = {"type": "MostAllocated", "resources": resources}
    config = stock_config(name)
    config["profiles"][0]["pluginConfig"] = [
        {"name": "NodeResourcesFit", "args": {"scoringStrategy": strategy}}
    ]
    return config
