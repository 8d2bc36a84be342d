"""The verdict, which follows from the bills alone."""

from podberth_model.cluster.facts import Autoscaler
from podberth_model.cluster.price_file import MONTH
from podberth_sim.assess.bills import FREE, PLACED, REPACKED, TODAY, Bill, best, is_worthwhile, rival, saving
from podberth_sim.report.figures import count, money, whole

AUTOSCALERS = {Autoscaler.KARPENTER: "Karpenter", Autoscaler.CLUSTER_AUTOSCALER: "Cluster Autoscaler"}


def free_option(autoscaler: Autoscaler) -> str:
    return f"{AUTOSCALERS[autoscaler]} and MostAllocated" if autoscaler else "MostAllocated"


def _of_a_moment(bills: dict[str, Bill], autoscaler: Autoscaler) -> list[str]:
    today, free, repacked = (bills[option] for option in (TODAY, FREE, REPACKED))
    text = [
        f"The nodes cost {money(today.cost)} an hour.",
        f"After the next roll-outs they would cost {money(free.cost)} with {free_option(autoscaler)},",
    ]
    if autoscaler:
        evictions = f"for {free.evictions:,} evictions."
        return [
            *text,
            evictions,
            f"Podberth's plan costs {money(repacked.cost)}, for {repacked.evictions:,} moves.",
        ]
    text.append(f"which is free, and {money(bills[PLACED].cost)} with Podberth.")
    if best(bills) == REPACKED:
        text.append(
            f"Repacking would bring it to {money(repacked.cost)}, for {repacked.evictions:,} evictions."
        )
    return text


def _of_a_history(bills: dict[str, Bill], autoscaler: Autoscaler, days: float) -> list[str]:
    today, free, repacked = (bills[option] for option in (TODAY, FREE, REPACKED))
    return [
        f"Over the last {count(days)} days the nodes cost {money(today.cost)} an hour.",
        f"With {free_option(autoscaler)} they would have cost {money(free.cost)},",
        f"for {count(free.moves_a_day or 0)} moves a day, and with Podberth {money(repacked.cost)},",
        f"for {count(repacked.moves_a_day or 0)}.",
    ]


def verdict(bills: dict[str, Bill], autoscaler: Autoscaler = Autoscaler.UNKNOWN, days: float = 0.0) -> str:
    """The bills are of a history of so many days, or else of one moment."""
    ours, theirs = best(bills, autoscaler), rival(bills)
    beside, worthwhile = free_option(autoscaler) if theirs == FREE else "today", is_worthwhile(bills, ours)
    text = ["Podberth is worth a trial." if worthwhile else "Podberth is not worth installing here."]
    text += _of_a_history(bills, autoscaler, days) if days else _of_a_moment(bills, autoscaler)
    if (saved := saving(bills, ours)) > 0:
        text.append(
            f"So Podberth saves {money(saved)} an hour, or {whole(MONTH * saved)} a month, beside {beside}."
        )
    if worthwhile and not (autoscaler or days or is_worthwhile(bills, PLACED)):
        text.append("Without repacking, it is not worth it.")
    hot, their_hot = bills[ours].hot_nodes, bills[theirs].hot_nodes
    if hot is None or their_hot is None:
        text.append("There is no usage, so nothing shows whether tighter packing would make nodes hot.")
    elif hot != their_hot:
        text.append(f"It would leave {count(hot)} nodes hot, against {count(their_hot)} for {beside}.")
    return " ".join(text)
