"""What `podberth repack plan` shows."""

from podberth_model.commands import print_columns
from podberth_model.plan.plan import Plan


def print_report(plan: Plan) -> None:
    print(f"The nodes that are paid for cost {plan.cost_before:.4g} an hour.")
    if plan.moves:
        emptied = len(plan.emptied_nodes)
        print(
            f"After {len(plan.moves)} moves, which empty {emptied} nodes, they cost {plan.cost_after:.4g}.\n"
        )
        print_columns(
            ("POD", "FROM", "TO", "WHY"), ([m.pod.name, m.pod.node, m.target, m.why] for m in plan.moves)
        )
    else:
        print("No move was found that would lower it.")
    if plan.staying_nodes:
        print()
        rows = ([n.node, f"{n.hourly_cost:.4g}", str(n.pods), n.kept_by] for n in plan.staying_nodes)
        print_columns(("NODE THAT STAYS", "AN HOUR", "PODS", "WHAT KEEPS IT"), rows)
    if plan.assumptions:
        print("", *plan.assumptions, sep="\n")
