"""How hot loops are compiled, and the typed records that they work on."""

import contextlib
import functools
import hashlib
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Protocol, TypeVar, cast, get_args, get_origin, get_type_hints, overload

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]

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
    def __setitem__(self, key: int | slice | str, value: _Record | Any) -> None: ...
    def __len__(self) -> int: ...
    def copy(self) -> "Table[_Record]": ...


@functools.cache
def _layout(record: type) -> np.dtype[np.void]:
    fields: list[Any] = []
    for name, hint in get_type_hints(record, include_extras=True).items():
        if get_origin(hint) is Annotated:
            array, shape = get_args(hint)
            fields.append((name, get_args(get_args(array)[1])[0], shape))
        else:
            fields.append((name, {float: np.float64, int: np.int64, bool: np.bool_}[hint]))
    return np.dtype(fields, align=True)


def new_table(record: type[_Record], rows: int) -> Table[_Record]:
    """Return zeroed rows laid out as the class's annotations say. `Annotated[Floats, 8]` is an array."""
    return cast(Table[_Record], np.zeros(rows, _layout(cast(type, record))))


@functools.cache
def _digest(package: str) -> str:
    folder = Path(inspect.getfile(sys.modules[package])).parent
    sources = (path.read_bytes() for path in sorted(folder.rglob("*.py")))
    return hashlib.sha256(b"".join(text for text in sources if b"kernel\ndef " in text)).hexdigest()


class _PackageCache(FunctionCache):  # type: ignore[misc]
    """numba watches only a function's own file, and would keep code inlined from an edited neighbour."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        packages = (module.partition(".")[0] for module in (self._py_func.__module__, __name__))
        return super()._index_key(signature, codegen), *map(_digest, packages)


def _compile(function: _Function, *, allocates: bool) -> _Function:
    dispatcher = numba.njit(
        function, fastmath={"reassoc", "contract", "nsz"}, error_model="numpy", _nrt=allocates
    )
    if not numba.config.DISABLE_JIT:
        # With no writable folder, compile at each start.
        with contextlib.suppress(RuntimeError):
            dispatcher._cache = _PackageCache(function)
    return cast(_Function, dispatcher)


def kernel(function: _Function) -> _Function:
    """Compile a function that makes no array. Counting references would cost more than the work."""
    return _compile(function, allocates=False)


def allocating_kernel(function: _Function) -> _Function:
    """Compile a function that makes or returns arrays."""
    return _compile(function, allocates=True)
