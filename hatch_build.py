"""Compiles the kernels into the wheel, so that the first command after `pip install` is as quick as any.

The code suits the processor and the Python that built it. Elsewhere it is passed over, and compiled on first
use. HATCH_BUILD_NO_HOOKS=1 builds a wheel without it.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CompileKernels(BuildHookInterface):
    _folder: str | None = None

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if version == "editable":
            return
        self._folder = tempfile.mkdtemp(prefix="podberth-")
        packages = [Path(self.root, each) for each in self.build_config.packages]
        for package in packages:  # A copy, so that nothing compiled in the checkout is used or changed.
            unwanted = shutil.ignore_patterns("built", "__pycache__")
            shutil.copytree(package, Path(self._folder, package.name), ignore=unwanted)
        variables = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
        command = [sys.executable, "-m", "podberth_sim", "compile"]
        subprocess.run(command, cwd=self._folder, env=variables, check=True)
        for file in Path(self._folder).rglob("*.whole"):
            build_data["force_include"][str(file)] = file.relative_to(self._folder).as_posix()
        build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        if self._folder:
            shutil.rmtree(self._folder)
