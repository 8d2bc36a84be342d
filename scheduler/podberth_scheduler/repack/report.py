"""What `podberth repack plan` shows."""

from collections import defaultdict
from collections.abc import Iterator

from podberth_model.commands import print_columns
from podberth_model.plan.plan import Plan


def _by_workload(plan: Plan) -> Iterator[list[str]]:
    costs: defaultdict[tuple[str, str, str], list[float]] = defaultdict(list)
    for each in plan.staying_pods:
        costs[each.workload or each.pod, each.reason, each.remedy].append(each.hourly_cost)
    for (name, reason, remedy), shares in sorted(costs.items(), key=lambda pair: -sum(pair[1])):
        yield [name, str(len(shares)), f"{sum(shares):.4g}", f"Each {reason}", remedy]


def print_report(plan: Plan) -> None:
    print(f"The nodes that are paid for cost {plan.cost_before:.4g} an hour.")
    if plan.moves:
        emptied = len(plan.emptied_nodes)
        print(
            f"After {len(plan.moves)} moves, which empty {emptied} nodes, they cost {plan.cost_after:.4g}.\n"
        )
        if plan.started_nodes:
            starts = (
                [each.node.name, f"{each.hourly_cost:.4g}", str(each.pods)] for each in plan.started_nodes
            )
            print_columns(("NODE TO START", "AN HOUR", "PODS"), starts)
            print()
        print_columns(
            ("POD", "FROM", "TO", "WHY"), ([m.pod.name, m.pod.node, m.target, m.why] for m in plan.moves)
        )
    else:
        print("No move was found that would lower it.")
    if plan.staying_nodes:
        print()
        rows = ([n.node, f"{n.hourly_cost:.4g}", str(n.pods), n.kept_by] for n in plan.staying_nodes)
        print_columns(("NODE THAT STAYS", "AN HOUR", "PODS", "WHAT KEEPS IT"), rows)
    if plan.staying_pods:
        print()
        print_columns(
            ("PODS THAT STAY", "HOW MANY", "AN HOUR", "WHY", "WHAT WOULD FREE THEM"), _by_workload(plan)
        )
    if plan.assumptions:
        print("", *plan.assumptions, sep="\n")
