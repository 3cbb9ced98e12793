"""Which figures a sweep gets, and how its trials are laid out in them."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import pyarrow as pa
from matplotlib.figure import Figure

from feint.experiments.reports.figures.curves import kl_figure, value_figure
from feint.experiments.reports.figures.factors import Design, pieces
from feint.experiments.reports.figures.tradeoff import bands_of_trials, trade_off
from feint.experiments.reports.pages import Section

_MOST_PAGES, _PANELS, _ROWS = 10, 12, 6  # of one kind of figure, and on each of its pages
_VALUE = (
    "Each bar is a trial's proven interval, and its dot is the middle. The bands only join the "
    "bars: nothing is proven between two trials."
)
_KL = "What the two policies of each trial give against each other."
_TRADE_OFF = "What each trial claims, and the time and memory that it took."

T = TypeVar("T")


def sweep_sections(table: pa.Table, x: str | None = None) -> list[Section]:
    """The figures, with the one that answers the sweep's question first."""
    rows = table.to_pylist()
    design = Design.of(rows, x)
    compares_setups = design.x is None or len(design.setup.names) > 1
    bands = pieces(bands_of_trials(rows, design), _ROWS) if compares_setups else []
    trials = _pages("Trade-off", _TRADE_OFF, "trade_off", bands, trade_off)
    if (along := design.x) is None:
        return trials
    panels = pieces(design.panels(rows), _PANELS)
    curves = _pages("Value", _VALUE, "value", panels, lambda page: value_figure(page, along))
    if wins := [row["win_probability"] for row in rows if row.get("win_probability") is not None]:
        kl = _pages("KL and winning", _KL, "kl", panels, lambda page: kl_figure(page, along))
        curves = kl + curves if max(wins) - min(wins) > 1e-6 else curves + kl
    by_setup = x is None and len(design.setup.names) > len(along.names)
    return trials + curves if by_setup else curves + trials


def _pages(
    title: str, words: str, name: str, pages: Sequence[T], draw: Callable[[T], Figure]
) -> list[Section]:
    sections = []
    for number, page in enumerate(pages[:_MOST_PAGES], start=1):
        figure = draw(page)
        if len(pages) > 1:
            rest = f"; those after {_MOST_PAGES} are not drawn" * (len(pages) > _MOST_PAGES)
            figure.suptitle(f"page {number} of {len(pages):,}{rest}")
        file = name if number == 1 else f"{name}-{number}"
        sections.append(Section(title, [words], file, figure))
    return sections
