"""What `podberth repack plan` shows."""

from collections import defaultdict
from typing import Any

from podberth_model.cluster.node import NOWHERE
from podberth_model.commands import print_columns
from podberth_scheduler.repack.metrics import PURPOSES
from podberth_scheduler.repack.planning import Move, Planning


def _keeper(planning: Planning, row: int, pods: list[int]) -> str:
    """Return what keeps a node in use, given the pods that are on it after the moves."""

    def name(pod: int) -> str:
        meta = planning.snapshot.rows[pod].metadata
        return f"{meta.namespace}/{meta.name}"

    if row in planning.kept:
        return planning.kept[row]
    if blocked := [pod for pod in pods if pod in planning.blocked]:
        others = f"; {len(blocked) - 1} more may not move" if len(blocked) > 1 else ""
        return f"{name(blocked[0])} {planning.blocked[blocked[0]]}{others}"
    if (homeless := int(planning.draft.nodes["kept_by"][row])) != NOWHERE and homeless in pods:
        return f"no cheaper room was found for {name(homeless)}"
    return "no cheaper room was found for its pods"


def report_of(planning: Planning, moves: list[Move]) -> dict[str, Any]:
    draft, state = planning.draft, planning.snapshot.state
    targets, daemons = draft.pods["target"].tolist(), state.pods["daemon"].tolist()
    after: dict[int, list[int]] = defaultdict(list)
    for row in planning.snapshot.rows:
        if not daemons[row] and targets[row] != NOWHERE:
            after[targets[row]].append(row)
    prices = draft.nodes["price"].tolist()
    in_use = (row for row in planning.names if state.nodes["work_pods"][row])
    return {
        "hourly_cost_before": round(planning.cost_before, 6),
        "hourly_cost_after": round(planning.cost_after, 6),
        "moves": [
            {"pod": m.name, "from": m.source, "to": m.target, "purpose": PURPOSES[m.purpose], "reason": m.why}
            for m in moves
        ],
        "emptied_nodes": sorted(planning.names[row] for row in in_use if row not in after),
        "staying_nodes": [
            {
                "node": planning.names[row],
                "hourly_cost": round(prices[row], 6),
                "pods": len(after[row]),
                "kept_by": _keeper(planning, row, after[row]),
            }
            for row in sorted(after, key=lambda row: (-prices[row], planning.names[row]))
        ],
    }


def print_report(report: dict[str, Any]) -> None:
    moves, emptied = report["moves"], report["emptied_nodes"]
    print(f"The nodes in use cost {report['hourly_cost_before']:.4g} an hour.")
    if moves:
        after = report["hourly_cost_after"]
        print(f"After {len(moves)} moves, which empty {len(emptied)} nodes, they cost {after:.4g}.\n")
        print_columns(
            ("POD", "FROM", "TO", "WHY"), ([m["pod"], m["from"], m["to"], m["reason"]] for m in moves)
        )
    else:
        print("No move was found that would lower it.")
    if staying := report["staying_nodes"]:
        print()
        rows = ([n["node"], f"{n['hourly_cost']:.4g}", str(n["pods"]), n["kept_by"]] for n in staying)
        print_columns(("NODE THAT STAYS", "AN HOUR", "PODS", "WHAT KEEPS IT"), rows)
