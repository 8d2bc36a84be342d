"""Fills the page's template. All text is escaped; only the charts, drawn here, are trusted."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import jinja2

from podberth_model.errors import InputError, RunError
from podberth_model.files import write_atomically


class NodeBox(NamedTuple):
    title: str
    width: float  # as a share of the longest bar
    fill: float
    hot: bool


class Bar(NamedTuple):
    label: str
    boxes: Sequence[NodeBox]
    figure: str


class Tile(NamedTuple):
    figure: str
    caption: str


@dataclass(frozen=True)
class Section:
    title: str
    text: str = ""
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()
    highlight: str = ""  # the first cell of the row to stress
    chart: str = ""  # SVG
    bars: Mapping[str, Sequence[Bar]] = field(default_factory=dict)  # rows of nodes, by caption
    warnings: Sequence[str] = ()  # before the text
    tiles: Sequence[Tile] = ()  # on the page alone
    lists: Mapping[str, Sequence[str]] = field(default_factory=dict)  # numbered, by caption
    words: int = 1  # the first columns, which hold words and not figures


def check_destination(path: Path, *inputs: object) -> None:
    """Refuse a path that cannot take the page, before the long work. `inputs` are the other arguments."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"--report {path}: name a file in a folder that exists")
    kubeconfigs = os.environ.get("KUBECONFIG", str(Path.home() / ".kube/config")).split(os.pathsep)
    named = (Path(each) for each in (*inputs, *kubeconfigs) if each and isinstance(each, str | Path))
    for source in filter(os.path.exists, named) if path.exists() else ():
        # A folder's page is from an earlier run. Anything else in it may be read.
        inside = source.resolve() in path.resolve().parents and path.suffix.lower() != ".html"
        if inside or path.samefile(source):
            raise InputError(f"--report {path}: it would replace an input of this command; name another file")


def write_page(path: Path, *, title: str, command: str, sections: Sequence[Section]) -> None:
    loader = jinja2.PackageLoader("podberth_sim.report", "")
    template = jinja2.Environment(loader=loader, autoescape=True, trim_blocks=True).get_template("page.html")
    page = template.render(title=title, command=command, sections=sections)
    try:
        write_atomically(path, page.encode(errors="replace"))
    except RunError as error:
        raise InputError(f"--report {error}") from error
