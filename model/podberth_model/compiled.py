"""How hot loops are compiled, and the typed records that they work on."""

import functools
from collections.abc import Callable, Iterator
from typing import Annotated, Any, Protocol, TypeVar, cast, get_args, get_origin, get_type_hints, overload

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from podberth_model.machine_code.compiler import AS_PART, OPTIONS, Kernel

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Flags = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Record = TypeVar("_Record")


class Table(Protocol[_Record]):
    """A NumPy structured array: a row is a record, and a name is a column.

    Only compiled code reads a record's fields as attributes; plain Python uses the columns.
    """

    @overload
    def __getitem__(self, key: int) -> _Record: ...
    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, key: slice | NDArray[Any]) -> "Table[_Record]": ...
    def __setitem__(self, key: int | slice | str | NDArray[Any], value: _Record | Any) -> None: ...
    def __iter__(self) -> Iterator[_Record]: ...
    def __len__(self) -> int: ...
    def copy(self) -> "Table[_Record]": ...


class _PlainRow(np.record):  # type: ignore[misc]
    """Without the compiler, a row's fields are its attributes, even `size` and others that NumPy has too."""

    def __getattribute__(self, name: str) -> Any:
        attribute = super().__getattribute__
        return self[name] if name in attribute("dtype").fields else attribute(name)


@functools.cache
def _layout(record: type) -> np.dtype[np.void]:
    fields: list[Any] = []
    for name, hint in get_type_hints(record, include_extras=True).items():
        if get_origin(hint) is Annotated:
            array, shape = get_args(hint)
            fields.append((name, get_args(get_args(array)[1])[0], shape))
        else:
            fields.append((name, {float: np.float64, int: np.int64, bool: np.bool_}[hint]))
    layout = np.dtype(fields, align=True)
    return np.dtype((_PlainRow, layout)) if numba.config.DISABLE_JIT else layout


def new_table(record: type[_Record], rows: int) -> Table[_Record]:
    """Return zeroed rows laid out as the class's annotations say. `Annotated[Floats, 8]` is an array."""
    return cast(Table[_Record], np.zeros(rows, _layout(cast(type, record))))


def kernel(function: _Function) -> _Function:
    """Compile a function that makes no array. Counting references would cost more than the work."""
    return function if numba.config.DISABLE_JIT else cast(_Function, Kernel(function, allocates=False))


def allocating_kernel(function: _Function) -> _Function:
    """Compile a function that makes or returns arrays."""
    return function if numba.config.DISABLE_JIT else cast(_Function, Kernel(function, allocates=True))


def inlined(function: _Function) -> _Function:
    """Compile a function that only kernels call into each of its callers."""
    return cast(_Function, numba.njit(function, **AS_PART, no_cpython_wrapper=True, forceinline=True))


def slicer(function: _Function) -> _Function:
    """Copy a function that returns part of an array into its callers. A `kernel` cannot return one."""
    return cast(_Function, numba.njit(function, **OPTIONS, inline="always"))


def jitable(function: _Function) -> _Function:
    """Leave a function plain Python for Python's callers, and compile it as a `kernel` for kernels."""
    return cast(_Function, register_jitable(**AS_PART)(function))
