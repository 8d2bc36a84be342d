"""A sorted list for kernels, in arrays that the caller owns."""

from podberth_model.compiled import Floats, Ints, kernel


@kernel
def insert_falling(rows: Ints, keys: Floats, count: int, row: int, key: float) -> None:
    """Add a row to a list of `count` that is in falling order of keys."""
    while count > 0 and keys[count - 1] < key:
        rows[count], keys[count] = rows[count - 1], keys[count - 1]
        count -= 1
    rows[count], keys[count] = row, key
