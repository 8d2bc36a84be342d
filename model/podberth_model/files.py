"""Reading users' files, and replacing our own."""

import os
from pathlib import Path

# Spreadsheets on Windows save CSV as cp1252, and PowerShell's `>` writes UTF-16.
_ENCODINGS = [
    "utf_8",
    "utf_16",
    "utf_16_le",
    "utf_16_be",
    "utf_32",
    "utf_32_le",
    "utf_32_be",
    "cp1252",
    "latin_1",
]


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file, so that a kill at any moment leaves the old or the new one whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)
