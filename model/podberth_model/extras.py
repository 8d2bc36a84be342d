"""The packages that only some commands need. PyPI's torch for Linux brings gigabytes of CUDA."""

from importlib.util import find_spec

from podberth_model.errors import InputError


def require_extra(extra: str, *packages: str) -> None:
    """Refuse at once, and not when the work reaches an import."""
    if missing := [name for name in packages if not find_spec(name)]:
        raise InputError(f"this needs {', '.join(missing)}; in a clone, run pip install '.[{extra}]'")
