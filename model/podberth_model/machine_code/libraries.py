"""Optimises and assembles a tree of calls once, at its root.

By itself numba does both for every function, with all that the function calls, so deep code is compiled many
times over. And it exports them all, so LLVM cannot drop the hundreds of arguments that most never read.
"""

from typing import Any

import llvmlite.binding as llvm
from numba.core.codegen import JITCodeLibrary

_FOR_PYTHON = "_ZN7cpython"  # The name of the function that Python calls begins so.


class Part(JITCodeLibrary):  # type: ignore[misc]
    """A function that only compiled code calls. It stays as LLVM's bitcode, with all that it calls."""

    @classmethod
    def of(cls, codegen: Any, name: str, bitcode: bytes) -> "Part":
        part = cls(codegen, name)
        part._final_module, part._finalized = llvm.parse_bitcode(bitcode), True
        return part

    def bitcode(self) -> bytes:
        self._ensure_finalized()
        return bytes(self._final_module.as_bitcode())

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        """Only tidy it, which makes it much smaller to link."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager(opt=1)
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    # numba goes on to make each function callable from Python. A part has no address for that.
    def get_pointer_to_function(self, name: str) -> int:
        return 0

    @property
    def codegen(self) -> "Part":
        return self

    def set_env(self, name: str, environment: object) -> None:
        pass


class Whole(JITCodeLibrary):  # type: ignore[misc]
    """A function that Python calls, and its parts."""

    def _get_module_for_linking(self) -> llvm.ModuleRef:
        """Nothing links to it. numba stores this beside the machine code, and reads only its names."""
        name = next(each.name for each in self._final_module.functions if each.name.startswith(_FOR_PYTHON))
        return llvm.parse_assembly(f'define void @"{name}"() {{ ret void }}')

    def _optimize_functions(self, module: llvm.ModuleRef) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if function.is_declaration:
                assert not function.name.startswith("_ZN"), f"{function.name} is missing: a call would crash"
            elif not function.name.startswith(_FOR_PYTHON):
                function.linkage = "internal"
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)
