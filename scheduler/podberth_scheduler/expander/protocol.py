"""The expander's messages, with only the fields of Nodes and Pods that are read.

Cluster Autoscaler sends those as embedded messages up to 1.33, and as bytes in other fields from then on. The
two look alike on the wire.
"""

from typing import Any, NamedTuple

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.json_format import MessageToDict

from podberth_scheduler.kube.objects import Node

SERVICE, METHOD = "grpcplugin.Expander", "BestOptions"
# Each field's number, name and type. A star is for a repeated field, and a map is a list of pairs.
_MESSAGES = {
    "Text": "1 key string, 2 value string",
    "Quantity": "1 string string",
    "Amount": "1 key string, 2 value Quantity",
    "Meta": "1 name string, 5 uid string, 11 labels *Text, 12 annotations *Text",
    "Taint": "1 key string, 2 value string, 3 effect string",
    "Spec": "5 taints *Taint",
    "Status": "2 allocatable *Amount",
    "Node": "1 metadata Meta, 2 spec Spec, 3 status Status",
    "Pod": "1 metadata Meta",
    "Template": "1 key string, 2 value Node",
    "Option": "1 group string, 2 count int32, 3 debug string, 4 pods *Pod, 5 pod_bytes *Pod",
    "Request": "1 options *Option, 2 nodes *Template, 3 node_bytes *Template",
    "Response": "1 options *Option",
}


def _classes() -> dict[str, Any]:
    file, kinds = (
        descriptor_pb2.FileDescriptorProto(name="expander.proto"),
        descriptor_pb2.FieldDescriptorProto,
    )
    scalars = {"string": kinds.TYPE_STRING, "int32": kinds.TYPE_INT32}
    for message, fields in _MESSAGES.items():
        described = file.message_type.add(name=message)
        for number, name, kind in map(str.split, fields.split(", ")):
            label = kinds.LABEL_REPEATED if kind.startswith("*") else kinds.LABEL_OPTIONAL
            field = described.field.add(
                name=name, number=int(number), label=label, type=scalars.get(kind, kinds.TYPE_MESSAGE)
            )
            if kind not in scalars:
                field.type_name = f".{kind.lstrip('*')}"
    return message_factory.GetMessages([file], pool=descriptor_pool.DescriptorPool())


CLASSES = _classes()


class Option(NamedTuple):
    group: str
    nodes: int
    pods: frozenset[str]  # UIDs


class Question(NamedTuple):
    options: list[Option]
    templates: dict[str, Node]  # by group, also for those that are no option


def _node(message: Any) -> Node:
    meta = message.metadata
    labels, notes = ({pair.key: pair.value for pair in pairs} for pairs in (meta.labels, meta.annotations))
    item = {
        "metadata": {"name": meta.name, "labels": labels, "annotations": notes},
        "spec": MessageToDict(message.spec),
        "status": {"allocatable": {pair.key: pair.value.string for pair in message.status.allocatable}},
    }
    return msgspec.convert(item, Node)


def read_question(body: bytes) -> Question:
    request = CLASSES["Request"].FromString(body)
    options = [
        Option(each.group, each.count, frozenset(pod.metadata.uid for pod in (*each.pods, *each.pod_bytes)))
        for each in request.options
    ]
    return Question(options, {each.key: _node(each.value) for each in (*request.nodes, *request.node_bytes)})


def write_answer(options: list[Option]) -> bytes:
    chosen = [{"group": each.group, "count": each.nodes} for each in options]
    return bytes(CLASSES["Response"](options=chosen).SerializeToString())
