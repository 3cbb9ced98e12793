"""Pages that stand alone, with their figures beside them as PNG and PDF."""

import base64
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from feint.solver.core.loop import Bounds
from feint.solver.files.sheets import write_csv
from feint.solver.observer.labels import QUOTED

if TYPE_CHECKING:
    from jinja2 import Environment
    from matplotlib.figure import Figure

PAGE = "report.html"

# A large swarm's labels are cut short in print. The tables themselves have them whole.
_LABELS, _LONGEST = ("state", "move", "observation", "guess", "edge"), 120
_GROUP = re.compile(rf'(?:^|, )((?:{QUOTED}|[^",:])+: (\d{{1,9}})(?: \(\d+ hidden\))?)(?=, |$)')
Titled = Callable[[str], str]  # a label, as it is printed


@dataclass(frozen=True)
class Section:
    """A part of a page. With a `name`, its figure and its whole table also become files."""

    title: str
    words: Sequence[str] = ()
    name: str = ""
    figure: "Figure | None" = None
    table: pa.Table | None = None
    rows: int | None = 40  # that the page shows
    titled: Titled = str


def cell_text(value: Any, column: str, titled: Titled = str) -> str:
    """Bounds are rounded outwards, so that what is printed is still proven."""
    if isinstance(value, float) and (end := column.removeprefix("true_")) in Bounds._fields:
        return Bounds(value, value).text()[Bounds._fields.index(end)]
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str) and column in _LABELS:
        return titled(_shortened(value))
    return "" if value is None else f"{value:.6g}" if isinstance(value, float) else str(value)


def _shortened(label: str) -> str:
    """A long label keeps its largest groups of agents, as many as fit."""
    if len(label) <= _LONGEST:
        return label
    groups = sorted(_GROUP.findall(label), key=lambda group: -int(group[1]))
    first, *rest = [text for text, _ in groups] or [label[: _LONGEST // 2]]
    while rest and len(first) + len(rest[0]) < _LONGEST // 2:
        first += f", {rest.pop(0)}"
    return f"{first[:_LONGEST]}, ..."


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    loader = FileSystemLoader(Path(__file__).parent)
    templates = Environment(loader=loader, autoescape=True, undefined=StrictUndefined)
    templates.filters["cell"] = cell_text
    return templates


def fragment(sections: Sequence[Section]) -> str:
    """Words and tables, for a notebook."""
    return _templates().get_template("sections.html").render(sections=sections, images={})


def write_page(folder: Path, title: str, sections: Sequence[Section]) -> None:
    """Make the folder, with the page, the figures and the tables."""
    from feint.experiments.reports.figures.basics import save

    folder.mkdir()
    images = {}
    for section in sections:
        if section.name and section.table is not None:
            with (folder / f"{section.name}.csv").open("wb") as file:
                write_csv(section.table, file)
        if section.figure is not None:
            png = folder / f"{section.name}.png"
            save(section.figure, png, png.with_suffix(".pdf"))
            width = round(100 * section.figure.get_figwidth())
            images[section.name] = base64.b64encode(png.read_bytes()).decode(), width
    template = _templates().get_template("page.html")
    page = template.render(title=title, sections=sections, images=images)
    (folder / PAGE).write_text(page, encoding="utf-8")
