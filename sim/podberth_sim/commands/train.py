"""`podberth-sim train`."""

import math
import shlex
import sys
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Context, Option

from podberth_model.commands import with_flags
from podberth_model.errors import InputError
from podberth_model.extras import require_extra
from podberth_model.network.folder import Manifest, load_model, locate
from podberth_model.placement.shortlist import DEFAULT_SIZE
from podberth_sim.catalogue import OPTIONS, SCENARIOS, open_scenarios
from podberth_sim.executors import Dask, Workers, open_executor
from podberth_sim.papers.ablations import AblationName
from podberth_sim.placement.scenarios.base import DEFAULT_HOT_PRICE
from podberth_sim.training.algorithms import new_network, new_trainer
from podberth_sim.training.calibration import calibrated
from podberth_sim.training.es import EsSettings
from podberth_sim.training.run import CHECKPOINT, Budget, run_training
from podberth_sim.training.saving import lineage, save_run
from podberth_sim.training.task import Request

DEFAULT_SCENARIOS = ["roll-out", "gpu-fill", "usage", "churn"]  # `bill` is too slow for a few minutes.
DEFAULT_MINUTES = 3.0
MAX_LAYERS, MAX_UNITS = 8, 512  # so that the files stay under the size limit of a model folder
# These say where a run happens, not what it learns.
_NOT_SETTINGS = ("out", "workers", "dask")


@with_flags(OPTIONS.values())
def train(
    context: Context,
    scenarios: Annotated[
        list[str] | None,
        Argument(help=f"Any of {', '.join(SCENARIOS)}. The default is {' '.join(DEFAULT_SCENARIOS)}."),
    ] = None,
    out: Annotated[
        Path,
        Option(
            help="The folder to write. An unfinished run resumes, and a finished model is kept beside it."
        ),
    ] = Path("runs/model"),
    algorithm: Annotated[
        str | None, Option(metavar="es|dqn|ppo", help="es, dqn or ppo. Default: the scenario's best.")
    ] = None,
    minutes: Annotated[
        float | None, Option(help=f"How long to train. The default is {DEFAULT_MINUTES:g}.")
    ] = None,
    steps: Annotated[
        int | None, Option(min=1, help="Train this many steps instead, which is repeatable.")
    ] = None,
    seed: Annotated[int, Option(min=0, help="Seeds every random draw.")] = 0,
    objective: Annotated[str | None, Option(help="For placement, pack (the default) or balance.")] = None,
    hot_price: Annotated[
        float | None,
        Option(
            min=0,
            max=1000,
            help=f"The percent of nodes worth spending to avoid 1% of hot pod time ({DEFAULT_HOT_PRICE:g}).",
        ),
    ] = None,
    start_from: Annotated[
        str | None, Option(metavar="NAME_OR_DIR", help="Go on from this model's weights.")
    ] = None,
    keep: Annotated[
        list[str] | None,
        Option(metavar="SCENARIO", help="es: do not train on this one, but change its decisions little."),
    ] = None,
    only: Annotated[
        list[str] | None,
        Option(metavar="FEATURES", help="es: change only the weights of these features, as in '*gpu*'."),
    ] = None,
    hidden: Annotated[
        list[int] | None,
        Option(
            min=1,
            max=MAX_UNITS,
            metavar="UNITS",
            help="A hidden layer's size; repeat it for each layer. es then searches them all.",
        ),
    ] = None,
    shortlist: Annotated[
        int | None,
        Option(min=0, max=1024, help=f"Candidates that the network sees ({DEFAULT_SIZE}); 0 for all."),
    ] = None,
    ablation: Annotated[
        AblationName | None, Option(help="Take one idea out, to measure it. Such a model cannot be served.")
    ] = None,
    validation_episodes: Annotated[
        int, Option(min=1, help="How many for each scenario.")
    ] = Budget.validation_episodes,
    workers: Workers = None,
    dask: Dask = None,
    **options: Any,
) -> None:
    """Train a network and write a model folder."""
    require_extra("sim", "torch")
    if minutes is not None and not 0 < minutes < math.inf:
        raise InputError("--minutes must be above 0")
    if hot_price is not None and math.isnan(hot_price):
        raise InputError("--hot-price must be a number")
    opened = open_scenarios(list(dict.fromkeys(scenarios or DEFAULT_SCENARIOS)), training=True, **options)
    request = Request(objective=objective, hot_price=hot_price, shortlist=shortlist, ablation=ablation)
    plan = opened[0].plan(opened, request)
    source = start_from or plan.start_from or ""
    current = load_model(source, plan.schema) if source else None
    if current:
        own, version = current.manifest.features, current.manifest.shortlist_version
        if not set(own) <= set(plan.features or plan.schema.names) or version > plan.shortlist_version:
            plan = opened[0].plan(opened, replace(request, features=own, shortlist_version=version))
    features = plan.features or plan.schema.names
    algorithm = algorithm or next(iter(plan.methods))
    if algorithm not in plan.methods:
        raise InputError(f"--algorithm {algorithm} cannot train this; choose from {', '.join(plan.methods)}")
    method = plan.methods[algorithm]
    if keep:
        if not isinstance(method, EsSettings) or not set(keep) < set(plan.task.shares):
            raise InputError("--keep needs es, and names some of the scenarios to train, but not all")
        method = replace(method, kept=tuple(keep))
    if only:
        inputs = tuple(
            at for at, name in enumerate(features) if any(fnmatchcase(name, each) for each in only)
        )
        if not isinstance(method, EsSettings) or not inputs:
            raise InputError("--only needs es, and must match a feature in the model's manifest.json")
        method = replace(method, only=inputs)
    if hidden and isinstance(method, EsSettings):
        method = replace(method, deep=True)
    if hidden and current:
        raise InputError(f"--hidden: training goes on from {source}, whose layers cannot change")
    if len(hidden or ()) > MAX_LAYERS:
        raise InputError(f"--hidden: more than the limit of {MAX_LAYERS} layers")
    if plan.judge and locate(source).resolve() == out.resolve():
        raise InputError(f"--out {out}: holds the current model, which is needed to roll back")
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--out {out}: {error.strerror}") from error

    budget = Budget(steps, minutes or (None if steps else DEFAULT_MINUTES), validation_episodes)
    settings = {name: str(value) for name, value in context.params.items() if name not in _NOT_SETTINGS}
    with open_executor(workers=workers, dask=dask) as executor:
        if current:
            start, imitation = current.weights_for(features), dict[str, Any]()
        else:
            layers, resumes = tuple(hidden or method.hidden), (out / CHECKPOINT).exists()
            start, imitation = new_network(plan, layers, seed=seed, executor=executor, resumes=resumes)
        trainer = new_trainer(method, plan.task, start, seed=seed, executor=executor)
        weights, record = run_training(
            trainer, plan.task, budget=budget, out=out, settings=settings, executor=executor
        )
        in_money = plan.in_money and (current is None or current.manifest.in_money)
        if in_money and not (current and only):  # The weights that stay keep the unit.
            weights = calibrated(plan.task, weights, seed=seed)
        verdict = plan.judge(current, source, weights, out, executor) if plan.judge and current else None

    earlier = lineage(current)
    saw_trace = options["trace"] or any(stage.get("workload") == "trace" for stage in earlier)
    manifest = Manifest(
        kind=plan.schema.kind,
        features=features,
        objective=plan.objective,
        hidden=weights.hidden,
        shortlist_size=plan.shortlist_size,
        shortlist_version=plan.shortlist_version,
        in_money=in_money,
        training={
            "command": shlex.join(["podberth-sim", "train", *sys.argv[2:]]),
            "algorithm": algorithm,
            "seed": seed,
            "workload": "trace" if saw_trace else "generated",
            **plan.notes,
            "steps": record.steps,
            "episodes": record.episodes,
            "seconds": round(record.seconds),
            "settings": vars(method) | {"hidden": weights.hidden},
            **imitation,
            "lineage": earlier,
        },
        evaluation={
            "validation_episodes": validation_episodes,
            "best_step": record.best["step"],
            "validation_reward": record.best["rewards"],
            "validation_reward_before_training": record.curve[0]["rewards"],
            **(verdict.findings if verdict else {}),
        },
    )
    if kept := save_run(out, weights, manifest, record):
        print(f"The model that was in {out} is now in {kept}.")
    if not record.best["step"]:
        print("No step beat the starting network on validation. Train for longer, or with another algorithm.")
    if verdict:
        print(f"Wrote the model of step {record.best['step']} to {out}.\n{verdict.text}")
        return
    print(f"Wrote the model of step {record.best['step']} to {out}. To compare it with the shipped one:")
    print(
        shlex.join(["podberth-sim", "evaluate", opened[0].name, "--policy", "podberth", "--policy", str(out)])
    )
