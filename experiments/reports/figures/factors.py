"""What varies in a sweep, and whether it goes along the axis, to a line or to a panel."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import itemgetter
from typing import NamedTuple, Self, TypeVar

from feint.experiments.sweeps.options import short_names
from feint.experiments.sweeps.record import Row, keys_of, setup_of
from feint.solver.core.errors import suggest
from feint.solver.core.fields import to_number
from feint.solver.core.places import Place

LINES = 7  # in one panel; there are as many colours that readers can tell apart

T = TypeVar("T")


@dataclass(frozen=True)
class Factor:
    """A key that the sweep set, or the trials' setup. A *level* is one of its values, as text."""

    title: str
    level: Callable[[Row], str]
    names: dict[str, str]  # of each level, in the order given
    numbers: dict[str, float]  # of the levels that are numbers, or are named by one

    @classmethod
    def of_key(cls, rows: Sequence[Row], key: str) -> Self:
        level = itemgetter(f"set_{key}")
        names = {level(row): row.get(f"name_{key}") for row in rows}
        if None in names.values():
            names = dict(zip(names, short_names(list(names)), strict=True))
        numbers = {}
        for text, name in names.items():
            for spelling in (name, text):
                with suppress(ValueError):
                    numbers[text] = to_number(spelling)
        return cls(key, level, {text: str(name) for text, name in names.items()}, numbers)

    @classmethod
    def of_setup(cls, rows: Sequence[Row]) -> Self:
        plain = "true game" if any(row["observer"] for row in rows) else "default"
        return cls("", setup_of, {text: text or plain for text in map(setup_of, rows)}, {})

    def name(self, row: Row) -> str:
        return self.names[self.level(row)]

    def label(self, row: Row) -> str:
        return f"{self.title}={self.name(row)}" if self.title else self.name(row)


class Line(NamedTuple):
    label: str
    style: int  # the same for this line in every panel
    rows: list[Row]


class Panel(NamedTuple):
    title: str
    lines: list[Line]


@dataclass(frozen=True)
class Design:
    """`x` goes along the axis, the next thing that varies gets lines, and the rest get panels."""

    keys: list[Factor]  # that have several values
    setup: Factor
    x: Factor | None

    @classmethod
    def of(cls, rows: Sequence[Row], x: str | None) -> Self:
        """By default `x` is a concealment game's alpha, or else the key with the most numbers."""
        factors = (Factor.of_key(rows, key) for key in keys_of(rows[0]))
        keys = {factor.title: factor for factor in factors if len(factor.names) > 1}
        if x is None and "alpha" in keys and "kl" in rows[0]:
            x = "alpha"
        if x is not None and x not in keys:
            remedy = suggest(x, keys) if keys else "leave it out"
            raise (Place("plot") / "x").error(f"the sweep does not vary {x!r}; {remedy}")
        most = max(keys.values(), key=lambda f: (len(f.numbers), len(f.names)), default=None)
        return cls(list(keys.values()), Factor.of_setup(rows), keys[x] if x else most)

    def panels(self, rows: Sequence[Row]) -> list[Panel]:
        """Every trial is in one line of one panel."""
        others = [f for f in (*self.keys, self.setup) if f is not self.x and len(f.names) > 1]
        second, rest = others[:1], others[1:]
        labels = {label: n for n, label in enumerate(grouped(rows, second))}
        panels = []
        for title, own in grouped(rows, rest).items():
            shares = defaultdict(list)
            for label, line in grouped(own, second).items():
                share, style = divmod(labels[label], LINES)
                shares[share].append(Line(label, style, line))
            panels += [Panel(title, lines) for lines in shares.values()]
        return panels


def grouped(rows: Iterable[Row], factors: Sequence[Factor]) -> dict[str, list[Row]]:
    """The rows under each combination of these factors' levels."""
    groups = defaultdict(list)
    for row in rows:
        groups[", ".join(factor.label(row) for factor in factors)].append(row)
    return groups


def pieces(items: Sequence[T], size: int) -> list[Sequence[T]]:
    return [items[start : start + size] for start in range(0, len(items), size)]
