"""Reads a price file: Podberth's own, or a table as a cloud or a comparison site exports it."""

import logging
import math
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np

from podberth_model.cluster.price_list import ON_DEMAND, SPOT, PriceList, Size, capacity_type
from podberth_model.compiled import Floats
from podberth_model.errors import InputError
from podberth_model.tables.table import Table, read_table

log = logging.getLogger(__name__)

MONTH = 730  # hours
_NAMED_PROBLEMS = 20
_MONEY = (
    r"(?i)\b(?:US|AU|CA|NZ|HK|[ACRS])\$|[$€£¥₹₩]|(?<![a-z])(?:USD|EUR|GBP|JPY|CHF|CAD|AUD|INR|CNY|BRL|SEK)\b"
    r"|(?:hourly|(?:/|per)\s*(?:1\s*)?h(?:ou)?r?)\s*$"
)
_CORES, _MEMORY = r"(?i)\s*v?CPUs?\b.*", r"(?i)\s*Gi?B\s*$"


class Layout(NamedTuple):
    """The columns of one kind of table. Each field has the names that the column goes by."""

    instance_type: tuple[str, ...]
    price: tuple[str, ...]
    spot_price: tuple[str, ...] = ()
    region: tuple[str, ...] = ()
    cores: tuple[str, ...] = ()
    gib: tuple[str, ...] = ()
    # A cloud lists every system, term and tenancy. These are the patterns of the rows for plain Linux hours.
    wanted: Mapping[str, str] = {}
    spot_if: tuple[str, str] = ("", "")  # a column and a pattern
    capacity: str = ON_DEMAND  # of a price with no word on that


OWN = Layout(("instance_type",), ("hourly_price",), (), ("region",), ("cpu",), ("memory_gib",), capacity="")
LAYOUTS = (
    OWN,
    Layout(  # AWS's offer file
        ("Instance Type",),
        ("PricePerUnit",),
        region=("Region Code",),
        cores=("vCPU",),
        gib=("Memory",),
        wanted={
            "Instance Type": ".+",
            "TermType": "OnDemand",
            "Unit": "Hrs|Hours",
            "Operating System": "Linux",
            "Tenancy": "Shared",
            "Pre Installed S/W": "NA",
            "CapacityStatus": "Used",
            "License Model": "No License required",
            "MarketOption": "OnDemand|",
        },
    ),
    Layout(("Instance name",), ("On-Demand hourly rate",), cores=("vCPU",), gib=("Memory",)),  # AWS's page
    Layout(("InstanceType",), ("SpotPrice",), wanted={"ProductDescription": "Linux/UNIX.*"}, capacity=SPOT),
    Layout(  # Azure's retail prices
        ("armSkuName",),
        ("retailPrice",),
        region=("armRegionName",),
        wanted={
            "armSkuName": ".+",
            "unitOfMeasure": "1 Hour",
            "type": "Consumption",
            "productName": "(?!.*(Windows|Cloud ?Services)).*",
            "skuName": "(?!.*Low Priority).*",
        },
        spot_if=("skuName", ".*Spot"),
    ),
    Layout(  # Google Cloud's page
        ("Machine type",),
        ("Price (USD)", "Default (USD)", "On-demand price (USD)"),
        spot_price=("Spot price (USD)", "Preemptible price (USD)"),
        cores=("Virtual CPUs", "vCPUs", "vCPU"),
        gib=("Memory",),
    ),
    Layout(  # Vantage's comparison tables
        ("API Name",),
        ("On Demand", "Linux On Demand cost", "Linux On Demand"),
        spot_price=("Linux Spot Average cost", "Linux Spot Minimum cost", "Linux Spot cost"),
        cores=("vCPUs",),
        gib=("Instance Memory", "Memory"),
    ),
)
_FORMS = [(name, price) for each in LAYOUTS for name in each.instance_type for price in each.price]
_Key = tuple[str, str, str]


def read_capacity_types(table: Table) -> list[str]:
    found = [capacity_type(text) for text in table.texts("capacity_type")]
    known = np.array([each is not None for each in found])
    table.require(known, "capacity_type", "must be on-demand, spot, reserved or empty")
    return [each or "" for each in found]


def read_prices(
    path: Path | None, *, spot_as_on_demand: bool = False, may_be_empty: bool = False
) -> PriceList:
    """An unusable row is named, and leaves only its own nodes unpriced. Nothing may stop a server."""
    if path is None:
        return PriceList(spot_as_on_demand=spot_as_on_demand)
    table = read_table(path, *_FORMS, lenient=True)
    layout = next(
        each for each in LAYOUTS if _column(table, each.instance_type) and _column(table, each.price)
    )
    for column, pattern in layout.wanted.items():
        if table.has(column):
            table.keep(table.matches(column, pattern))
    rows: dict[_Key, float] = {}
    for column, keys, prices in _price_columns(table, layout):
        listed = zip(keys, prices.tolist(), (table.sound & np.isfinite(prices)).tolist(), strict=True)
        agree = [True] * len(table)
        for row, (key, price, usable) in enumerate(listed):
            if usable and layout is OWN:
                agree[row] = math.isclose(rows.setdefault(key, price), price)
            elif usable:  # A cloud's table repeats a type by zone or by date.
                rows[key] = max(rows.get(key, 0.0), price)
        table.require(np.array(agree, np.bool_), column, "differs from an earlier row for the same nodes")
    sizes = _sizes(table, layout)
    problems = tuple(message for _, message in sorted(table.problems.items()))
    if not (rows or may_be_empty):
        raise InputError(problems[0] if problems else f"{table.name}: has a header and no rows of prices")
    if layout is OWN:
        table.warn_of_unread_columns()
    for problem in problems[:_NAMED_PROBLEMS]:
        log.warning("ignoring %s", problem)
    return PriceList(rows, spot_as_on_demand, problems, sizes)


def _column(table: Table, names: tuple[str, ...]) -> str:
    return next(filter(table.has, names), "")


def _price_columns(table: Table, layout: Layout) -> Iterator[tuple[str, list[_Key], Floats]]:
    """Yield each column of prices, with the nodes that each of its rows is for."""
    named = _column(table, layout.instance_type)
    types, regions = (
        [text.lower() for text in table.texts(column).tolist()]
        for column in (named, _column(table, layout.region))
    )
    table.require(np.array([*map(bool, types)], np.bool_), named, "is empty")
    if layout is OWN:
        capacities = read_capacity_types(table)
    else:
        spot = table.matches(*layout.spot_if) if layout.spot_if[0] else np.zeros(len(table), np.bool_)
        capacities = [SPOT if each else layout.capacity for each in spot.tolist()]
    column = _column(table, layout.price)
    table.strip(column, _MONEY)
    yield column, list(zip(types, capacities, regions, strict=True)), table.numbers(column)
    if column := _column(table, layout.spot_price):
        table.strip(column, _MONEY + r"|^\s*(?:unavailable|not available|N/?A|-)\s*$")
        keys = [(name, SPOT, region) for name, region in zip(types, regions, strict=True)]
        yield column, keys, table.numbers(column, default=math.nan)


def _sizes(table: Table, layout: Layout) -> tuple[Size, ...]:
    amounts = []
    for names, unit in ((layout.cores, _CORES), (layout.gib, _MEMORY)):
        table.strip(column := _column(table, names), unit)
        if layout is not OWN:  # A size such as "0.25 to 2" is no reason to lose the price.
            table.strip(column, r"^(?!\s*\d+(\.\d+)?\s*$).*")
        amounts.append(table.numbers(column, default=0.0, positive=True))
    known = table.sound & (amounts[0] > 0) & (amounts[1] > 0)
    columns = (each[known].tolist() for each in (table.texts(_column(table, layout.instance_type)), *amounts))
    return tuple({name.lower(): Size(name, *size) for name, *size in zip(*columns, strict=True)}.values())
