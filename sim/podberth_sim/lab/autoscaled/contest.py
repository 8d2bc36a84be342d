"""The demo's bill on a cluster whose nodes come and go."""

from rich.console import Console
from rich.table import Table

from podberth_model.commands import figure_table
from podberth_sim.lab.autoscaled.stand_in import StandIn
from podberth_sim.lab.autoscaled.trial import Result, Trial, run_trial
from podberth_sim.lab.demo.outcome import Scheduler
from podberth_sim.lab.demo.report import marked
from podberth_sim.workloads.clusters import Cluster

LONGEST_PHASE, QUIET_SECONDS = 120.0, 7.0
_PHASE_NAMES = ("a roll-out", "scaling out", "scaling in", "another roll-out")


def run_contest(cluster: Cluster, *, model: str, console: Console) -> dict[Scheduler, Result]:
    def run(scheduler: Scheduler) -> Result:
        trial = Trial(
            cluster=cluster,
            scheduler=scheduler,
            autoscaler=StandIn,
            phase_seconds=LONGEST_PHASE,
            quiet_seconds=QUIET_SECONDS,
            model=model,
        )
        if not console.is_terminal:
            console.print(f"Rolling out every Deployment through {scheduler}")
        with console.status(f"{scheduler}: starting the cluster") as status:
            return run_trial(
                trial,
                lambda cloud: status.update(
                    f"{scheduler}: {len(cloud.nodes)} nodes, {cloud.hourly_cost:.2f} an hour"
                ),
            )

    return {scheduler: run(scheduler) for scheduler in Scheduler}


def table(results: dict[Scheduler, Result]) -> Table:
    ends = results.values()
    costs = {
        f"Hourly cost after {name}": [each.by_phase[number] for each in ends]
        for number, name in enumerate(_PHASE_NAMES)
    }
    costs["Share of MostAllocated's"] = [
        each.by_phase[-1] / results[Scheduler.MOST_ALLOCATED].by_phase[-1] for each in ends
    ]
    counts = {
        "Nodes at the end": [each.nodes for each in ends],
        "Nodes started": [each.started for each in ends],
        "Hot nodes": [each.hot_nodes for each in ends],
        "Pods left Pending": [each.pending for each in ends],
        "Evictions": [each.evictions for each in ends],
    }
    rows = [[name, *marked(values, ".2f")] for name, values in costs.items()]
    return figure_table(
        ["Less is better", *results], rows + [[name, *marked(values)] for name, values in counts.items()]
    )
