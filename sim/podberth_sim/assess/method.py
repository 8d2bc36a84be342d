"""What an assessment's figures rest on."""

from datetime import UTC, datetime

import numpy as np

from podberth_model.cluster.price_file import MONTH
from podberth_sim.assess.assessment import Assessment
from podberth_sim.assess.bills import FREE, PLACED
from podberth_sim.assess.pictures import NAMES
from podberth_sim.assess.present import MOMENT, Present
from podberth_sim.assess.verdict import AUTOSCALERS
from podberth_sim.assess.week import has_days
from podberth_sim.replay.pricing import priced_by
from podberth_sim.report.figures import money
from podberth_sim.report.page import Section

ONE_MOMENT = (
    "One moment cannot show how the bill follows the load, the moves a day, or what sizing is worth. "
    "For those, give a day or more of history, with --prometheus or a recording."
)
_UNPLAYABLE = (
    "The history could not be played, since pods would wait for nodes that the model cannot start. "
    "So the verdict rests on today's cluster alone."
)


def _autoscaler(present: Present) -> str:
    if not present.autoscaler:
        return "If an autoscaler manages the nodes, name it with --autoscaler."
    managed = sum(node.autoscaler is present.autoscaler for node in present.moment.nodes)
    how = "As --autoscaler says," if present.corrected else "By what was seen, which --autoscaler corrects,"
    return (
        f"{how} {AUTOSCALERS[present.autoscaler]} manages {managed:,} nodes. It is modelled at its default "
        "settings, and with the kinds of node that the cluster has."
    )


def limit_of(found: Assessment) -> str:
    """Return what the verdict could not take into account, if there is no history to play."""
    if found.week:
        return ""
    return _UNPLAYABLE if has_days(found.present.history) else ONE_MOMENT


def notes_on(found: Assessment) -> list[str]:
    forecast, present, history = found.forecast, found.present, found.present.history
    work, ended = present.work, datetime.fromtimestamp(history.started + history.seconds, UTC)
    when = "of the snapshot" if history.snapshot else f"of {ended:%Y-%m-%d %H:%M} UTC"
    staying = np.count_nonzero(work & ~present.rolls & np.array([hold is not None for hold in present.holds]))
    notes = [
        f"Today's bill is that {when}, with {present.there.sum():,} nodes and {work.sum():,} pods "
        f"besides those of DaemonSets. Of those pods, {present.rolls.sum():,} take part in roll-outs, "
        f"and Podberth leaves {staying:,} where they are.",
        priced_by(history),
    ]
    if present.use and history.seconds > MOMENT and not history.snapshot:
        notes.append(
            "Today's heat is judged by CPU at the history's busiest moment, and memory at each pod's peak."
        )
    elif present.use:
        notes.append("Heat and requests are judged by the use at one moment alone.")
    notes += [*forecast.plan.assumptions, _autoscaler(present)]
    if found.suggestions and not history.scaled_on:
        notes.append(
            "No HorizontalPodAutoscaler was seen. If there are some, keep the requests that they scale on."
        )
    if present.pending:
        notes.append(f"Only repacking counts the Pending pods, and there are {present.pending:,}.")
    if unplaced := np.count_nonzero(forecast.unplaced):
        notes.append(
            f"In some runs {unplaced:,} pods were left alone, since their roll-out could not finish."
        )
    return notes


def method(found: Assessment) -> Section:
    text = [" ".join(notes_on(found))]
    if found.week:
        text.append(
            "The history is played again with its own pods, times and use, but with modelled placements and "
            "nodes. A bill there is the mean price of all nodes, leaving out the first fifth, up to a day. "
            "Moves count from the start."
        )
    text += [
        "A bill of today's cluster is the price of the nodes that are in use or that nothing removes. "
        "The simulator starts from where the pods are. Every Deployment rolls out, scales out by half and in "
        "again, and rolls out once more. Then the autoscaler, if there is one, has time to settle. "
        "The repacked bill is that of the plan that `podberth repack plan` would show today.",
        f"Savings are beside today or MostAllocated, whichever is cheaper, and a month has {MONTH} hours. "
        "The least possible bill ignores selectors and heat, and may buy parts of nodes.",
    ]
    if (seeds := len(found.forecast.runs[FREE])) == 1:
        return Section("Method", "\n\n".join(text))
    text.append(f"The scheduler breaks ties at random, so the roll-outs' figures are means of {seeds} runs.")
    bills = found.bills
    ranges = [[NAMES[each], money(bills[each].lowest), money(bills[each].highest)] for each in (FREE, PLACED)]
    return Section("Method", "\n\n".join(text), ["", "Cheapest run", "Dearest run"], ranges)
