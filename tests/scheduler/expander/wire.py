"""Writes Cluster Autoscaler's requests byte by byte, which puts the expander's descriptors to the test."""


def varint(number):
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number, *parts):
    body = b"".join(part.encode() if isinstance(part, str) else part for part in parts)
    return varint(number << 3 | 2) + varint(len(body)) + body


def pairs(number, mapping):
    return b"".join(field(number, field(1, key), field(2, value)) for key, value in mapping.items())


def node_bytes(item):
    meta, taints = item["metadata"], item["spec"].get("taints", ())
    room = {name: field(1, amount) for name, amount in item["status"]["allocatable"].items()}
    return (
        field(1, field(1, meta["name"]), pairs(11, meta["labels"]), pairs(12, meta.get("annotations", {})))
        + field(
            2, *(field(5, field(1, t["key"]), field(2, t["value"]), field(3, t["effect"])) for t in taints)
        )
        + field(3, pairs(2, room))
    )


def request(groups, *, as_bytes=True):
    """Each group has a template, a count and its pods' UIDs."""
    options = (
        field(
            1,
            field(1, name),
            b"\x10" + varint(count),
            *(field(5 if as_bytes else 4, field(1, field(5, uid))) for uid in uids),
        )
        for name, (_, count, uids) in groups.items()
    )
    return b"".join(options) + pairs(
        3 if as_bytes else 2, {name: node_bytes(each[0]) for name, each in groups.items()}
    )
