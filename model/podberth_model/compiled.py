"""How hot loops are compiled, and the typed records that they work on."""

import ast
import contextlib
import functools
import hashlib
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, Protocol, TypeVar, cast, get_args, get_origin, get_type_hints, overload

import numba
import numpy as np
from numba.core.caching import FunctionCache
from numba.extending import register_jitable
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Flags = NDArray[np.bool_]

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Record = TypeVar("_Record")
_OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy", "no_cfunc_wrapper": True}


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


@functools.cache
def _source(module: str) -> tuple[bytes, set[str]]:
    """Return a module's text, and the modules that it imports. Another project's module has neither."""
    file = getattr(sys.modules.get(module), "__file__", None) if module.startswith("podberth") else None
    text, imported = Path(file).read_bytes() if file else b"", set[str]()
    for statement in ast.parse(text).body:
        if isinstance(statement, ast.ImportFrom) and statement.module:
            imported |= {statement.module, *(f"{statement.module}.{each.name}" for each in statement.names)}
        elif isinstance(statement, ast.Import):
            imported |= {each.name for each in statement.names}
    return text, imported


@functools.cache
def _digest(module: str) -> str:
    """Return a hash of the module and of all that it imports, directly or not."""
    modules = {module}
    while more := {name for each in modules for name in _source(each)[1]} - modules:
        modules |= more
    return hashlib.sha256(b"".join(_source(name)[0] for name in sorted(modules))).hexdigest()


class _Cache(FunctionCache):  # type: ignore[misc]
    """numba watches only a function's own file, but compiles in functions and constants from others."""

    def _index_key(self, signature: Any, codegen: Any) -> Any:
        # An argument's methods are compiled in too, and its module may be none of those imported.
        classes = [each.instance_class for each in signature if isinstance(each, numba.types.BaseNamedTuple)]
        digests = (_digest(each.__module__) for each in (self._py_func, *classes))
        return super()._index_key(signature, codegen), *digests

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
        except (AttributeError, ImportError):  # The index names a type that an upgrade has renamed or moved.
            self.flush()
            return None


def _compile(function: _Function, **options: bool) -> _Function:
    dispatcher = numba.njit(function, **_OPTIONS, **options)
    if not numba.config.DISABLE_JIT:
        # numba would compile the function again for each constant that a kernel passes to it.
        template = dispatcher.get_call_template
        dispatcher.get_call_template = lambda types, named: template(
            [*map(numba.types.unliteral, types)], named
        )
        # With no writable folder, compile at each start.
        with contextlib.suppress(RuntimeError):
            dispatcher._cache = _Cache(function)
    return cast(_Function, dispatcher)


def kernel(function: _Function) -> _Function:
    """Compile a function that makes no array. Counting references would cost more than the work."""
    return _compile(function, _nrt=False)


def allocating_kernel(function: _Function) -> _Function:
    """Compile a function that makes or returns arrays."""
    return _compile(function, _nrt=True)


def subkernel(function: _Function) -> _Function:
    """Compile a `kernel` that Python must never call. That is much quicker for one that takes many arrays."""
    return _compile(function, _nrt=False, no_cpython_wrapper=True)


def inlined(function: _Function) -> _Function:
    """Compile a `subkernel` into its callers, which are cached with it."""
    return cast(
        _Function, numba.njit(function, **_OPTIONS, _nrt=False, no_cpython_wrapper=True, forceinline=True)
    )


def slicer(function: _Function) -> _Function:
    """Copy a function that returns part of an array into its callers. A `kernel` cannot return one."""
    return cast(_Function, numba.njit(function, **_OPTIONS, inline="always"))


def jitable(function: _Function) -> _Function:
    """Leave a function plain Python for Python's callers, and compile it as a `kernel` for kernels."""
    return cast(_Function, register_jitable(**_OPTIONS, _nrt=False)(function))
