"""`podberth-sim train`."""

import math
import shlex
import sys
from dataclasses import asdict, replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from podberth_model.errors import InputError
from podberth_model.folder import Manifest, load_model, save_model
from podberth_model.shortlist import DEFAULT_SIZE
from podberth_sim.commands import options
from podberth_sim.executors import open_executor
from podberth_sim.placement.ablations import Ablation, schema_of
from podberth_sim.scenarios.base import DEFAULT_HOT_PRICE, Goal, Objective, Options
from podberth_sim.scenarios.catalogue import SCENARIOS, open_scenarios
from podberth_sim.seeds import Purpose, generator
from podberth_sim.training.es import EsSettings, EvolutionStrategies
from podberth_sim.training.run import CHECKPOINT, Budget, Trainer, run_training
from podberth_sim.training.task import PlacementTask, first_weights

DEFAULT_SCENARIOS = ["gpu-fill", "usage", "churn"]
DEFAULT_MINUTES = 3.0
NO_SHORTLIST = 100_000
# These say where a run happens, not what it learns.
_NOT_SETTINGS = ("out", "workers", "dask")


class Algorithm(StrEnum):
    ES = "es"
    DQN = "dqn"


def train(
    context: Context,
    scenarios: Annotated[
        list[str] | None,
        Argument(help=f"Any of {', '.join(SCENARIOS)}. The default is {' '.join(DEFAULT_SCENARIOS)}."),
    ] = None,
    out: Annotated[
        Path, Option(help="The model folder to write. An unfinished run in it is resumed.")
    ] = Path("runs/model"),
    trace: options.Trace = None,
    nodes: options.Nodes = None,
    algorithm: Annotated[
        Algorithm, Option(help="Evolution strategies, or Double DQN on summed node values.")
    ] = Algorithm.ES,
    minutes: Annotated[
        float | None, Option(help=f"How long to train. The default is {DEFAULT_MINUTES:g}.")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help="Train this many steps instead, which is repeatable.")
    ] = None,
    seed: Annotated[int, Option(min=0)] = 0,
    objective: Annotated[
        Goal, Option(help="Few nodes in use, or even use across a fixed cluster.")
    ] = Goal.PACK,
    hot_price: Annotated[
        float,
        Option(min=0, max=1000, help="The percent of the nodes worth spending to avoid 1% of hot pod time."),
    ] = DEFAULT_HOT_PRICE,
    start_from: Annotated[
        str | None, Option(metavar="NAME_OR_DIR", help="Go on from this model's weights.")
    ] = None,
    shortlist: Annotated[
        int, Option(min=0, max=1024, help="Candidates that the network sees; 0 for all.")
    ] = DEFAULT_SIZE,
    ablation: Annotated[
        Ablation | None, Option(help="Take one idea out, to measure it. Such a model cannot be served.")
    ] = None,
    validation_episodes: Annotated[
        int, Option(min=1, help="For each scenario.")
    ] = Budget.validation_episodes,
    part: options.TracePart = None,
    machines: options.Machines = None,
    whole_gpus: options.WholeGpus = False,
    spread: options.Spread = False,
    no_deletions: options.NoDeletions = False,
    warm_start: options.WarmStart = None,
    expand_to: options.ExpandTo = None,
    workers: options.Workers = None,
    dask: options.Dask = None,
) -> None:
    """Train a value network and write a model folder."""
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError("--minutes must be above 0")
    chosen = Options(
        trace=trace,
        nodes=nodes,
        part=part,
        machines=machines,
        whole_gpus=whole_gpus,
        spread=spread,
        no_deletions=no_deletions,
        warm_start=warm_start,
        expand_to=expand_to,
    )
    opened = open_scenarios(list(dict.fromkeys(scenarios or DEFAULT_SCENARIOS)), chosen, training=True)
    task = PlacementTask(tuple(opened), Objective(objective, hot_price), shortlist or NO_SHORTLIST, ablation)
    budget = Budget(steps, minutes or (None if steps else DEFAULT_MINUTES), validation_episodes)
    schema, hyper = schema_of(ablation), EsSettings()
    if start_from:
        start = load_model(start_from, schemas=[schema]).weights
    else:
        start = first_weights(task, hyper.hidden, generator(Purpose.SEARCH, seed))
    settings = {name: _plain(value) for name, value in context.params.items() if name not in _NOT_SETTINGS}
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--out {out}: {error.strerror}") from error

    with open_executor(workers=workers, dask=dask) as executor:
        trainer: Trainer = EvolutionStrategies(task, start, hyper, seed=seed, executor=executor)
        weights, record = run_training(
            trainer, task, budget=budget, out=out, settings=settings, executor=executor
        )

    manifest = Manifest(
        kind=schema.kind,
        objective=objective,
        hidden=weights.hidden,
        shortlist_size=task.shortlist_size,
        training={
            "command": shlex.join(["podberth-sim", "train", *sys.argv[2:]]),
            "algorithm": algorithm,
            "seed": seed,
            "workload": "trace" if trace else "generated",
            "hot_price": hot_price,
            "steps": record.steps,
            "episodes": record.episodes,
            "seconds": round(record.seconds),
            "settings": asdict(replace(hyper, hidden=weights.hidden)),
        },
        evaluation={
            "validation_episodes": validation_episodes,
            "best_step": record.best["step"],
            "validation_reward": record.best["rewards"],
            "validation_reward_before_training": record.curve[0]["rewards"],
        },
    )
    save_model(out, weights, manifest)
    (out / CHECKPOINT).unlink(missing_ok=True)
    print(f"Wrote the model of step {record.best['step']} to {out}. To compare it with the shipped one:")
    print(
        shlex.join(["podberth-sim", "evaluate", opened[0].name, "--policy", "podberth", "--policy", str(out)])
    )


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value
