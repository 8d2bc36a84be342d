"""The simple rules that placement training first imitates, as sums of features.

A rule gives minus what a node costs, in the price of a typical node. Its factors only convert units.
"""

from podberth_model.cluster.prices import MOST_PREMIUM, MOST_RELATIVE
from podberth_model.placement.features import MOST_OVERLOAD

_GPU, _FULL_OF_PODS, _FULL_OF_USE = 8.0, 2.0, 24.0  # One GPU, or a node's worth, is 1 over this in a feature.


def _harm(hot_price: float) -> dict[str, float]:
    """A stranded GPU costs a node. A hot node costs `hot_price` nodes, and an overloaded one more."""
    hot = -hot_price * MOST_RELATIVE
    return (
        dict.fromkeys(("gpu_starved", "gpu_stranded", "card_waste_ever"), -_GPU)
        | dict.fromkeys(("sized_heat", "sized_heat_memory"), hot * _FULL_OF_PODS)
        | dict.fromkeys(("excess_cpu", "excess_memory", "excess_unrequested"), hot * _FULL_OF_USE)
        | {"overload": hot * MOST_OVERLOAD**2, "unrequested": -MOST_RELATIVE * _FULL_OF_USE / 2}
    )


def square_root(hot_price: float) -> dict[str, float]:
    """A node costs its price times the square root of the load that stays, and then its harm."""
    prices = {"cost_staying_root": -MOST_RELATIVE, "held_cost_root": -MOST_PREMIUM, "gpus_in_use": -1.0}
    return prices | _harm(hot_price)


def squares(hot_price: float) -> dict[str, float]:
    """For even use: a node costs the squares of its shares, requested and used, and then its harm."""
    requested = dict.fromkeys(("cpu_packed", "memory_packed"), -1.0)
    used = dict.fromkeys(("cpu_now_squared", "memory_now_squared"), -4.0)  # Use is halved in a feature.
    return requested | used | _harm(hot_price)
