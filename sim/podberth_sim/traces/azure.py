"""Reads Azure's VM trace of 2017, in Huawei Cloud's form: a line of arrivals for each five minutes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from podberth_model.errors import InputError
from podberth_model.files import opened, read_text
from podberth_sim.workloads.lists import GIB, TICK_SECONDS, PodList

FLAVOURS = "flav_map.txt"
_BATCH_ENDS = "|"


def is_azure(trace: Path) -> bool:
    return ((trace if trace.is_dir() else trace.parent) / FLAVOURS).is_file() and ".csv" not in trace.suffixes


def _lines(path: Path) -> Iterator[tuple[str, str, str]]:
    """Yield each line's place, and its two fields."""
    with opened(path) as stream:
        text = read_text(path, stream)
    for number, line in enumerate(text.splitlines(), 1):
        if fields := line.split(None, 1):
            yield f"{path}, line {number}", fields[0], "".join("".join(fields[1:]).split()).lower()


def _number(place: str, text: str) -> float:
    if not text.replace(".", "", 1).isdecimal():
        raise InputError(f"{place}: {text[:40]!r} is not a number")
    return float(text)


def _one(folder: Path, pattern: str) -> Path:
    if not (found := sorted(folder.glob(pattern))):
        raise InputError(f"{folder}: has no file named {pattern}")
    return found[0]


def read_azure(trace: Path) -> PodList:
    """A tenant's batch is an owner. A VM lasts until the middle of its bin, or for ever if it never ended."""
    folder = trace if trace.is_dir() else trace.parent
    # The lifetimes of NAME.txt are in NAME.cSECONDS.txt.
    lifetimes = _one(folder, "*.c[0-9]*.txt" if trace.is_dir() else f"{trace.stem}.c[0-9]*.txt")
    arrivals = lifetimes.with_name(f"{Path(lifetimes.stem).stem}.txt")
    sizes = {
        name: [_number(place, amount) for amount in size.partition(",")[::2]]
        for place, size, name in _lines(folder / FLAVOURS)
    }
    bins: dict[str, list[float]] = {}
    for place, seconds, name in _lines(_one(folder, "*interval_map.txt")):
        bins.setdefault(name, []).append(_number(place, seconds))
    lasts = {f"u{name}": max(float(np.mean(each)), TICK_SECONDS / 2) for name, each in bins.items()}
    lasts |= {f"c{name}": np.inf for name in bins}
    lives, vms, batch = {time: text for _, time, text in _lines(lifetimes)}, [], 0
    for place, time, text in _lines(arrivals):
        flavours, ends = (list(filter(None, each.split(","))) for each in (text, lives.get(time, "")))
        if len(flavours) != len(ends):
            raise InputError(f"{place}: has {len(flavours)} entries, and {lifetimes.name} has {len(ends)}")
        for flavour, end in zip(flavours, ends, strict=True):
            if flavour == _BATCH_ENDS:
                batch += 1
            elif flavour in sizes and end in lasts:
                vms.append((*sizes[flavour], _number(place, time), lasts[end], batch))
            else:
                raise InputError(f"{place}: unknown flavour or lifetime in {flavour[:20]!r}, {end[:20]!r}")
        batch += 1
    if not vms:
        raise InputError(f"{arrivals}: holds no VM")
    cores, gib, arrival, duration, owner = np.array(vms).T
    return PodList(
        cpu=np.round(1000 * cores),
        memory=np.round(GIB * gib),
        gpu=np.zeros(len(vms), np.int64),
        owner=owner.astype(np.int64),
        arrival=arrival - arrival.min(),
        duration=duration,
    )
