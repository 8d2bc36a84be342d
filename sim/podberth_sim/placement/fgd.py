"""Fragmentation gradient descent (Weng et al., ATC 2023). Unlike Podberth, it is told the pod mix."""

import math
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.node import (
    CARD,
    NOWHERE,
    Node,
    PodRow,
    add_requests,
    first_slot,
    mix,
    next_slot,
)
from podberth_model.cluster.state import new_nodes
from podberth_model.compiled import Floats, Longs, Table, kernel

COVERED = 0.95
_MEMO = 1 << 18


class Fgd(NamedTuple):
    """The typical pods, and a memo of the scores of node states already met."""

    cpu: Floats
    gpu: Floats
    card_models: Longs
    frequency: Floats
    ahead: Table[Node]
    memo: Longs  # key, score and slot


def new_fgd(pods: Table[PodRow]) -> Fgd:
    columns = np.stack([pods["cpu"].astype(np.int64), pods["gpu"], pods["card_models"]], axis=1)
    shapes, counts = np.unique(columns, axis=0, return_counts=True)
    order = np.argsort(-counts, kind="stable")
    kept = order[: np.searchsorted(np.cumsum(counts[order]), COVERED * len(pods)) + 1]
    cpu, gpu, card_models = shapes[kept].T.copy()
    memo = np.zeros((_MEMO if len(pods) else 1, 3), np.int64)
    return Fgd(
        cpu * 1.0, gpu * 1.0, card_models, counts[kept] / max(counts[kept].sum(), 1), new_nodes(1), memo
    )


@kernel
def _expected_fragment(fgd: Fgd, node: Node) -> float:
    """Return the free GPU, in cards, that a typical pod could not use."""
    cpu, fragment = node.cpu - node.cpu_requested, 0.0
    for shape in range(len(fgd.cpu)):
        gpu = fgd.gpu[shape]
        unusable = float(node.gpu_free)
        if (
            0 < gpu <= node.gpu_room
            and fgd.cpu[shape] <= cpu
            and (fgd.card_models[shape] >> node.card_model) & 1
        ):
            unusable = 0.0
            for card in range(node.shared_cards):
                free = CARD - node.shared[card]
                unusable += free if free < min(gpu, CARD) else 0
        fragment += fgd.frequency[shape] * unusable
    return fragment / CARD


@kernel
def fgd_score(fgd: Fgd, node: Node, pod: PodRow) -> tuple[int, int]:
    """Return the node's integer score, and its best slot."""
    key = mix(mix(mix(node.signature, pod.cpu), float(pod.gpu)), float(node.shared_cards))
    entry = fgd.memo[key & (_MEMO - 1)]
    if entry[0] != key:
        entry[0], entry[1] = key, -1
        before, slot = _expected_fragment(fgd, node), first_slot(node, pod)
        while slot != NOWHERE:
            fgd.ahead[0] = node
            add_requests(fgd.ahead[0], pod, slot, 1)
            fall = before - _expected_fragment(fgd, fgd.ahead[0])
            # Rounding keeps a fall of exactly zero from landing on either side of 50 by chance.
            score = int(100 / (1 + math.exp(-fall)) + 1e-9)
            if score > entry[1]:
                entry[1], entry[2] = score, node.shared[slot] if node.gpus else slot
            slot = next_slot(node, pod, slot)
    # The memo names a card by what is taken from it, since equal nodes may number their cards differently.
    slot = first_slot(node, pod)
    while (node.shared[slot] if node.gpus else slot) != entry[2] and next_slot(node, pod, slot) != NOWHERE:
        slot = next_slot(node, pod, slot)
    return entry[1], slot
