"""How figures are written."""


def money(amount: float) -> str:
    return f"{amount:,.2f}"


def whole(amount: float) -> str:
    return f"{round(amount):,}"


def count(number: float) -> str:
    return f"{number:,.1f}".removesuffix(".0")
