"""Notices when one Prometheus holds several clusters, whose nodes and pods must not be merged."""

import re
from collections import defaultdict
from collections.abc import Iterator

from podberth_model.commands import printable
from podberth_model.errors import InputError
from podberth_scheduler.recorder.prometheus.chunk import NODES, ONE_A_NODE, Chunk

# These differ between the nodes of one cluster, or between the shards and replicas that export them.
_WITHIN = re.compile(
    r"(exported_|kubernetes_|k8s_)?(node|host|instance|pod|container|uid|shard|zone|controller_revision).*"
    r"|.*(replica|_node|_name_?node|_hash|_index|_zone|_ip|_version|_arch|_os|pool|group|_type)"
)
_NAMES_A_CLUSTER = re.compile(r"cluster|tenant|^(env|environment|prometheus|project|project_id|site|dc)$")


def doubts_of_one_cluster(chunk: Chunk, url: str) -> Iterator[str]:
    """Refuse a label that names several clusters. Yield a warning for any other that splits the nodes."""
    nodes: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for labels, _ in chunk.facts(NODES, (), ONE_A_NODE):
        for name, value in labels.items():
            nodes[name][value].add(labels.get("node", ""))
    everyone = set(nodes["node"])
    for name, groups in sorted(nodes.items()):
        if unlabelled := everyone.difference(*groups.values()):
            groups['""'] = unlabelled
        apart = sum(map(len, groups.values())) == len(set().union(*groups.values()))
        if len(groups) < 2 or _WITHIN.fullmatch(name) or not (apart or "cluster" in name):
            continue
        values, remedy = printable(", ".join(sorted(groups)[:10])[:300]), f"--prometheus-selector {name}=NAME"
        if _NAMES_A_CLUSTER.search(name):
            raise InputError(f"{url}: holds several clusters ({values}); add {remedy}")
        yield f"the label {name} splits the nodes into {values}; if those are clusters, add {remedy}"
