"""What a person sees of a run: its opening lines, the live bounds, and warnings."""

import sys
import time
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from feint.solver.core.loop import Bounds, Point

_UNSEEN = {"Cc", "Cf", "Cs", "Zl", "Zp"}  # controls, format controls, surrogates and line breaks


def visible(text: str) -> str:
    """Text whose controls are shown as escapes, so that they cannot hide or reorder anything."""
    if text.isprintable():
        return text
    return "".join(ascii(c)[1:-1] if unicodedata.category(c) in _UNSEEN else c for c in text)


def say(lines: Iterable[str], file: TextIO) -> None:
    """Print lines that may hold users' text."""
    for line in lines:
        print(visible(line), file=file, flush=True)


class Display:
    """Shows nothing but warnings."""

    def tell(self, lines: Iterable[str]) -> None:
        pass

    def update(self, point: Point) -> None:
        pass

    def warn(self, message: str) -> None:
        warnings.warn(visible(message), stacklevel=2)

    @contextmanager
    def solving(self) -> Iterator[None]:
        yield


class Progress(Display):
    """Writes to stderr: one live line on a terminal, and else a line now and then."""

    def __init__(self) -> None:
        self._point: Point | None = None
        self._began = time.perf_counter()
        self._next = 0.0  # when the next plain line is due

    def tell(self, lines: Iterable[str]) -> None:
        say(lines, sys.stderr)

    def warn(self, message: str) -> None:
        self.tell([f"warning: {message}"])

    def update(self, point: Point) -> None:
        self._point = point
        if point.seconds >= self._next and not sys.stderr.isatty():
            self._next = point.seconds + min(max(1.0, point.seconds / 5), 300)
            self.tell([self._line()])

    @contextmanager
    def solving(self) -> Iterator[None]:
        self._began = time.perf_counter()
        if not sys.stderr.isatty():
            yield
            return
        from rich.console import Console
        from rich.live import Live

        console = Console(stderr=True, markup=False)
        with Live(console=console, get_renderable=self._line, transient=True):
            yield

    def _line(self) -> str:
        clock, point = f"{time.perf_counter() - self._began:7.1f} s", self._point
        if point is None:
            return f"{clock}  building (a first run also compiles the kernels)"
        lower, upper = Bounds(point.lower, point.upper).text()
        return (
            f"{clock}  iteration {point.iteration:<7,}  [{lower}, {upper}]  "
            f"gap {point.relative_gap:.1e}"
        )
