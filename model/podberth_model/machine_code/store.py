"""Keeps compiled code on disk, in one file for each function and types of arguments.

numba's own cache watches only a function's own file, though it compiles in functions and constants from
others. And it passes over a folder that it cannot write to, as in the image, even if the code is there.
"""

import ast
import contextlib
import functools
import hashlib
import logging
import pickle
import re
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from typing import Any, ClassVar

import llvmlite
import numba
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult, compile_result
from numba.core.environment import Environment
from numba.core.runtime import rtsys
from numba.core.serialize import dumps
from numba.misc.appdirs import user_cache_dir

from podberth_model.errors import RunError
from podberth_model.files import write_atomically
from podberth_model.machine_code.libraries import Part

BUILT = Path(__file__).with_name("built")  # An install from source fills it.
_DEFINITION = re.compile(rb"\n\n\n(?:@|class |def )")  # Imports come before it, and parsing is slow.
_RUNTIME = numba.__version__, llvmlite.__version__, sysconfig.get_config_var("EXT_SUFFIX")


@functools.cache
def _source(module: str) -> tuple[bytes, set[str]]:
    """Return a module's text, and the modules that it imports. Another project's module has neither."""
    file = getattr(sys.modules.get(module), "__file__", None) if module.startswith("podberth") else None
    text, imported = Path(file).read_bytes() if file else b"", set[str]()
    for statement in ast.parse(_DEFINITION.split(text, 1)[0]).body:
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


def _folders() -> list[Path]:
    """Code is sought in each, and saved in the first that takes it."""
    chosen = numba.config.CACHE_DIR
    return [Path(chosen), BUILT] if chosen else [BUILT, Path(user_cache_dir("podberth", False))]


def _short_hash(*facts: object) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]


class _Store(NullCache):  # type: ignore[misc]
    suffix: ClassVar[str]

    def __init__(self, function: Callable[..., Any]) -> None:
        self._module, self._name = function.__module__, f"{function.__module__}.{function.__qualname__}"

    def _reduce(self, compiled: CompileResult) -> Any:
        raise NotImplementedError

    def _rebuild(self, context: Any, stored: Any) -> CompileResult:
        raise NotImplementedError

    def _version(self) -> str:
        return f"{self._name}-{_short_hash(_digest(self._module))}"

    def _file(self, types: Any, context: Any) -> str:
        # An argument's methods are compiled in too, and its module may be none of those imported.
        classes = [each.instance_class for each in types if isinstance(each, numba.types.BaseNamedTuple)]
        sources = [(each.__module__, _digest(each.__module__)) for each in classes]
        variant = _short_hash([*map(str, types)], sources, _RUNTIME, context.codegen().magic_tuple())
        return f"{self._version()}-{variant}{self.suffix}"

    def load_overload(self, types: Any, context: Any) -> CompileResult | None:
        name = self._file(types, context)
        for folder in _folders():
            # A copy may have left a file short.
            with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
                return self._rebuild(context, pickle.loads((folder / name).read_bytes()))
        return None

    def save_overload(self, types: Any, compiled: CompileResult) -> None:
        stored = dumps(self._reduce(compiled))
        for folder in _folders():
            with contextlib.suppress(OSError, RunError):
                write_atomically(folder / self._file(types, compiled.target_context), stored)
                for file in folder.glob(f"{self._name}-*"):
                    if not file.name.startswith(self._version()):
                        file.unlink(missing_ok=True)
                return
        logging.getLogger(__name__).warning("compiled a kernel that no folder can keep: %s", self._name)


class WholeStore(_Store):
    suffix = ".whole"

    def _reduce(self, compiled: CompileResult) -> Any:
        # The last item is the environments of its parts. None is used, and each would import its module.
        return *compiled._replace(type_annotation="")._reduce()[:-1], ()

    def _rebuild(self, context: Any, stored: Any) -> CompileResult:
        rtsys.initialize(context)  # numba would load all of its compiler, which takes half a second.
        return CompileResult._rebuild(context, *stored)


class PartStore(_Store):
    suffix = ".part"

    def _reduce(self, compiled: CompileResult) -> Any:
        compiled.fndesc.typemap = compiled.fndesc.calltypes = None  # They are large, and no longer needed.
        return compiled.library.bitcode(), compiled.fndesc, compiled.signature

    def _rebuild(self, context: Any, stored: Any) -> CompileResult:
        bitcode, description, signature = stored
        library = Part.of(context.codegen(), self._name, bitcode)
        return compile_result(
            typing_context=context.typing_context,
            target_context=context,
            entry_point=context.get_executable(library, description, Environment.from_fndesc(description)),
            library=library,
            fndesc=description,
            signature=signature,
            objectmode=False,
        )
