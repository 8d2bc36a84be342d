"""A kernel is compiled as a whole where Python calls it, and as a part where another kernel does."""

import functools
from collections.abc import Callable
from typing import Any

import numba
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.np import numpy_support

from podberth_model.machine_code.libraries import Part, Whole
from podberth_model.machine_code.store import PartStore, WholeStore

# numba works out a table's type anew for each kernel that takes it, which slows every start.
numpy_support.from_struct_dtype = functools.cache(numpy_support.from_struct_dtype)


class _Pipeline(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        kind = Part if self.state.flags.no_cpython_wrapper else Whole
        self.state.library = kind(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


OPTIONS = {"fastmath": {"reassoc", "contract", "nsz"}, "error_model": "numpy", "no_cfunc_wrapper": True}
AS_PART = OPTIONS | {"_nrt": False, "pipeline_class": _Pipeline}


class _PartOfKernels(CPUDispatcher):  # type: ignore[misc]
    def get_call_template(self, types: Any, named: Any) -> Any:
        """numba would compile the function again for each constant that a kernel passes to it."""
        return super().get_call_template([*map(numba.types.unliteral, types)], named)


class Kernel(CPUDispatcher):  # type: ignore[misc]
    def __init__(self, function: Callable[..., Any], *, allocates: bool) -> None:
        options = OPTIONS | {"nopython": True, "_nrt": allocates}
        super().__init__(function, targetoptions=options, pipeline_class=_Pipeline)
        self._cache = WholeStore(function)

    @functools.cached_property
    def _part(self) -> _PartOfKernels:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        part = _PartOfKernels(self.py_func, targetoptions=options, pipeline_class=_Pipeline)
        part._cache = PartStore(self.py_func)
        return part

    @property
    def _numba_type_(self) -> Any:
        """What a kernel that names this one sees."""
        return self._part._numba_type_
