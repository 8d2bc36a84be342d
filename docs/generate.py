"""Writes the reference pages from the code and the chart. Run `make docs`; a test fails until you do."""

import inspect
import json
import re
import tempfile
from itertools import takewhile
from pathlib import Path
from types import SimpleNamespace

import typer
import yaml

from podberth_model.cluster.rules import RULES, Mover
from podberth_scheduler.admission.metrics import AdmissionMetrics
from podberth_scheduler.cli import app as podberth
from podberth_scheduler.dispatch.metrics import DispatchMetrics
from podberth_scheduler.expander.metrics import ExpanderMetrics
from podberth_scheduler.extender.cache import Cache
from podberth_scheduler.extender.decisions import DecisionLog
from podberth_scheduler.extender.ledger import Ledger
from podberth_scheduler.extender.metrics import Agreement, ExtenderMetrics, Fallback, Outcome
from podberth_scheduler.extender.settings import Settings
from podberth_scheduler.extender.sync import CacheSync
from podberth_scheduler.queue.metrics import QueueMetrics
from podberth_scheduler.queue.reasons import MESSAGES
from podberth_scheduler.repack.metrics import Outcome as PurchaseOutcome
from podberth_scheduler.repack.metrics import Pause, RepackMetrics
from podberth_scheduler.repack.under_way import Result
from podberth_scheduler.runtime.controller import ControllerRuntime
from podberth_scheduler.runtime.runtime import Runtime
from podberth_scheduler.runtime.settings import ControllerSettings
from podberth_sim.cli import app as podberth_sim
from podberth_sim.lab.controlplane.credentials import write_kubeconfig

DOCS = Path(__file__).parent
CHART = DOCS.parent / "charts" / "podberth"
NOTICE = "`make docs` generates this page."


def table(headings, rows):
    lines = [headings, *([cell.replace("|", r"\|") for cell in row] for row in rows)]
    first, *others = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([first, f"|{'---|' * len(headings)}", *others])


def commands(context, path):
    if context.command.callback:
        yield path, context
    for name, command in getattr(context.command, "commands", {}).items():
        yield from commands(
            typer.Context(command, context, name, **command.context_settings), f"{path} {name}"
        )


def flag_row(option):
    names = (
        option.opts + option.secondary_opts if option.param_type_name == "option" else [option.name.upper()]
    )
    stated = option.default not in (None, "") and option.default is not False
    default = f" Default: {'on' if option.default is True else f'`{option.default}`'}." if stated else ""
    return ", ".join(f"`{name}`" for name in names), f"{option.help or ''}{default}".strip()


def commands_page():
    parts = [
        "# Commands",
        f"{NOTICE} A flag wins over its variable. Bad input ends a command with status 2.",
    ]
    for program, app in (("podberth", podberth), ("podberth-sim", podberth_sim)):
        described = set()
        for path, context in commands(typer.Context(typer.main.get_command(app)), program):
            options = [each for each in context.command.params if each.name != "help"]
            rows = [flag_row(option) for option in options]
            text = inspect.cleandoc(context.command.help)
            if prefix := context.command.context_settings.get("auto_envvar_prefix"):
                text += f" Each flag is also a variable, such as `{prefix}_{options[-1].name.upper()}`."
            if again := [row[0].partition(",")[0] for row in rows if row in described]:
                text += f" It takes {', '.join(again)} as above."
            parts += [f"## `{path}`", text]
            if new := [row for row in rows if row not in described]:
                parts.append(table(["Flag", "Meaning"], new))
            described |= set(rows)
    return parts


def metric_rows(metrics):
    for family in metrics.registry.collect():
        if family.name.startswith("podberth"):
            name = family.name + {"counter": "_total", "info": "_info"}.get(family.type, "")
            labels = sorted({label for sample in family.samples for label in sample.labels} - {"le"})
            if labels:
                name += "{" + ",".join(labels) + "}"
            yield f"`{name}`", family.documentation


def controller_metrics(name):
    with tempfile.TemporaryDirectory() as folder:  # Nothing is called.
        kubeconfig = write_kubeconfig(Path(folder) / "kubeconfig", {"server": "http://127.0.0.1:1"}, user={})
        return ControllerRuntime(name, ControllerSettings(kubeconfig=kubeconfig)).metrics


def metrics_page():
    extender, queue, dispatch = ExtenderMetrics(), controller_metrics("queue"), controller_metrics("dispatch")
    CacheSync(Runtime(extender), None, Cache(extender, Ledger(), DecisionLog(0)), Settings())
    shared = [(name.replace("_queue", "_NAME"), meaning) for name, meaning in metric_rows(queue)]
    QueueMetrics(queue)
    RepackMetrics(repack := controller_metrics("repack"))
    DispatchMetrics(dispatch, ["member"])
    sections = {
        "The extender": list(metric_rows(extender)),
        "The admission webhook": list(
            metric_rows(AdmissionMetrics(SimpleNamespace(present=0, waiting_pods=0)))
        ),
        "The expander": list(metric_rows(ExpanderMetrics(bool))),
        "Every controller, where NAME is `repack`, `queue` or `dispatch`": shared,
        "The repacker": list(metric_rows(repack))[len(shared) :],
        "The queue": list(metric_rows(queue))[len(shared) :],
        "The dispatcher": list(metric_rows(dispatch))[len(shared) :],
    }
    parts = ["# Metrics", f"{NOTICE} Braces hold a metric's labels. No label names a pod, a Job or a node."]
    for title, rows in sections.items():
        parts += [f"## {title}", table(["Metric", "Meaning"], rows)]
    return parts


def chart_values(mapping, values, schema, lines, prefix="", inherited=""):
    """Yield each value's name, default and comment. A section's comment goes to its first value."""
    for key, node in mapping.value:
        above = takewhile(lambda line: line.lstrip().startswith("#"), reversed(lines[: key.start_mark.line]))
        comment = " ".join(line.strip("# ") for line in reversed(list(above))) or inherited
        inner, value, inherited = schema["properties"][key.value], values[key.value], ""
        if "properties" in inner:
            yield from chart_values(node, value, inner, lines, f"{prefix}{key.value}.", comment)
        else:
            yield prefix + key.value, json.dumps(value, separators=(",", ":")), comment


def chart_page():
    text, schema = (CHART / "values.yaml").read_text(), json.loads((CHART / "values.schema.json").read_text())
    found = list(chart_values(yaml.compose(text), yaml.safe_load(text), schema, text.splitlines()))
    rows = [(f"`{name}`", f"`{default}`", comment) for name, default, comment in found if comment]
    usual = ", ".join(f"`{name}`" for name, _, comment in found if not comment)
    return [
        "# Chart values",
        f"{NOTICE} The chart refuses a misspelt value. `charts/podberth/ci/` has whole examples.",
        table(["Value", "Default", "Meaning"], rows),
        f"These mean what they do in most charts, and `values.yaml` has their defaults: {usual}.",
    ]


def value_table(kind):
    """Each member's meaning is the comment beside it."""
    rows = re.findall(r'^ +\w+ = "(\w+)"  # (.+)$', inspect.getsource(kind), re.MULTILINE)
    assert len(rows) == len(kind), f"a member of {kind} has no comment"
    return table(["Value", "Meaning"], [(f"`{value}`", meaning) for value, meaning in rows])


def reasons_page():
    rules = [
        (f"`{rule.name}`", re.sub(r"\{.*?\}", "…", rule.reason), rule.remedy)
        for rule in RULES
        if rule.heeded_by & Mover.REPACKER
    ]
    sections = {
        "Why a pod stays": table(["Rule", "The pod", "To free it"], rules),
        "What chose a node": value_table(Outcome),
        "Why the extender falls back": value_table(Fallback),
        "How the node bound compares with the first choice": value_table(Agreement),
        "Why the repacker pauses": value_table(Pause),
        "How a move ends": value_table(Result),
        "How a purchase ends": value_table(PurchaseOutcome),
        "Why a job waits": table(
            ["Event", "Meaning"], [(f"`{name}`", text) for name, text in MESSAGES.items()]
        ),
    }
    parts = [
        "# Reasons",
        f"{NOTICE} These words appear in plans, Events and the labels of [metrics](metrics.md).",
    ]
    for title, rows in sections.items():
        parts += [f"## {title}", rows]
    return parts


def pages():
    made = {"commands.md": commands_page(), "metrics.md": metrics_page(), "chart-values.md": chart_page()}
    made["reasons.md"] = reasons_page()
    return {DOCS / name: "\n\n".join(parts) + "\n" for name, parts in made.items()}


if __name__ == "__main__":
    for path, page in pages().items():
        path.write_text(page)
