"""The prices that OpenCost or Karpenter exports."""

import csv
import io
import math
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from podberth_model.cluster.price_list import ON_DEMAND, SPOT, capacity_type, capacity_type_of
from podberth_model.errors import InputError
from podberth_scheduler.kube.objects import Labels
from podberth_scheduler.recorder.prometheus.chunk import NODE_COST, NODE_IS_SPOT, grouped_by, own_labels
from podberth_scheduler.recorder.prometheus.client import Prometheus
from podberth_scheduler.recorder.prometheus.objects import NODE_LABELS, known_labels

_OF_TYPE = "karpenter_cloudprovider_instance_type_"
OFFERINGS = f"{_OF_TYPE}offering_price_estimate"
_OFFERED_SECONDS = 86_400  # Karpenter lists thousands of offerings at every scrape.
_Prices = dict[tuple[str, str, str], list[float]]  # by instance type, capacity type and region


def _means(
    prometheus: Prometheus, metric: str, seconds: float, *labels: str
) -> Iterator[tuple[Labels, float]]:
    """Yield each series' mean. A price of 0 says that none is known."""
    query = f"avg {grouped_by(labels)} (avg_over_time({prometheus.select(metric)}[{math.ceil(seconds)}s]))"
    found = prometheus.instant(query, time.time())
    return ((own_labels(each), each.value[1]) for each in found if 0 < each.value[1] < math.inf)


def _of_nodes(prometheus: Prometheus, seconds: float) -> _Prices:
    spot = {
        own.get("node") for own, share in _means(prometheus, NODE_IS_SPOT, seconds, "node") if share > 0.5
    }
    # OpenCost knows fewer clouds' labels than Podberth does.
    labelled = prometheus.instant(
        f"max_over_time({prometheus.select(NODE_LABELS)}[{seconds:.0f}s])", time.time()
    )
    spot |= {
        own.get("node") for own in map(own_labels, labelled) if capacity_type_of(known_labels(own)) == SPOT
    }
    found: _Prices = defaultdict(list)
    for own, price in _means(prometheus, NODE_COST, seconds, "node", "instance_type", "region"):
        capacity = SPOT if own.get("node", "") in spot else ON_DEMAND
        found[own.get("instance_type", ""), capacity, own.get("region", "")].append(price)
    # An imported node may lack its region, and then only a row with none would match it.
    regions = Counter(key[:2] for key in found)
    return {(*key[:2], key[2] if regions[key[:2]] > 1 else ""): prices for key, prices in found.items()}


def _of_offerings(prometheus: Prometheus, seconds: float) -> _Prices:
    found: _Prices = defaultdict(list)
    for own, price in _means(prometheus, OFFERINGS, seconds, "instance_type", "capacity_type", "zone"):
        if capacity := capacity_type(own.get("capacity_type", "")):
            found[own.get("instance_type", ""), capacity, ""].append(price)
    return found


def price_file(prometheus: Prometheus, seconds: float) -> str:
    """Return a price CSV. Where both know a price, OpenCost's is taken, since it may include discounts."""
    recent = min(seconds, _OFFERED_SECONDS)
    offered = _of_offerings(prometheus, recent) or _of_offerings(prometheus, recent := seconds)
    prices = {key: each for key, each in (offered | _of_nodes(prometheus, seconds)).items() if key[0]}
    if not prices:
        raise InputError(
            f"{prometheus.url}: has neither OpenCost's {NODE_COST} nor Karpenter's {OFFERINGS}; "
            "check --since and --prometheus-selector"
        )
    sizes = [
        {
            own.get("instance_type"): f"{amount / unit:.6g}"
            for own, amount in _means(prometheus, _OF_TYPE + name, recent, "instance_type")
        }
        for name, unit in (("cpu_cores", 1), ("memory_bytes", 2**30))
    ]
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(["instance_type", "capacity_type", "region", "hourly_price", "cpu", "memory_gib"])
    for (name, capacity, region), each in sorted(prices.items()):
        spelt = "on-demand" if capacity == ON_DEMAND else capacity
        price = f"{statistics.fmean(each):.6f}".rstrip("0").rstrip(".")
        writer.writerow([name, spelt, region, price, *(size.get(name, "") for size in sizes)])
    return text.getvalue()
