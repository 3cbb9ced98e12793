"""Lotteries over labels: how a table holds them, and how episodes draw from them.

A *case* is what a lottery depends on, such as a node and a state. Cases are matched by a 64-bit
hash of their labels, so playing a stored policy needs nothing of the game.
"""

from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats, Ints, Ragged, distinct, offsets, owners, spans
from feint.solver.core.errors import InputError, suggest
from feint.solver.observer.labels import Labels, among_keys, case_keys, distinct_cases
from feint.solver.observer.stored import StageRows


class OffPolicyError(InputError):
    """A policy has no lottery for a case."""

    case = ""  # in words


class Lotteries(NamedTuple):
    """A lottery for each case. That of case i has the rows from start[i] to start[i + 1]."""

    start: Ints
    weight: Floats  # [row]
    outcomes: Sequence[Callable[[Ints], Labels]]  # each gives one label of the rows asked for

    @classmethod
    def sure(cls, *outcomes: Labels) -> "Lotteries":
        """Lotteries that leave nothing to chance."""
        count = len(outcomes[0])
        return cls(np.arange(count + 1), np.ones(count), [labels.take for labels in outcomes])

    @property
    def case(self) -> Ints:
        """[row]"""
        return owners(self.start[1:] - self.start[:-1])

    @property
    def probability(self) -> Floats:
        """[row]"""
        case = self.case
        return self.weight / np.bincount(case, self.weight)[case]

    def every(self, outcome: int = 0) -> Labels:
        """One outcome's label for every row."""
        return self.outcomes[outcome](np.arange(len(self.weight)))

    def draw(self, case: Ints, rng: np.random.Generator) -> list[Labels]:
        """The outcomes of one row for each of these cases."""
        edges = np.concatenate(([0.0], self.weight.cumsum()))
        low, high = edges[self.start[case]], edges[self.start[case + 1]]
        point = np.minimum(low + rng.random(len(case)) * (high - low), np.nextafter(high, 0))
        row = edges.searchsorted(point, "right") - 1
        return [outcome(row) for outcome in self.outcomes]


def each(
    rule: Callable[..., Lotteries], t: int, *given: Labels, spend: Callable[[int], object] = int
) -> Lotteries:
    """A rule's lotteries for cases that may repeat. `spend` is told their rows beforehand."""
    example, case = distinct_cases(*given)
    found = rule(t, *(labels.take(example) for labels in given))
    spend((sizes := np.diff(found.start)[case]).sum())
    row = spans(found.start[case], sizes)
    outcomes = [found.every(i).take(row).take for i in range(len(found.outcomes))]
    return Lotteries(offsets(sizes), found.weight[row], outcomes)


def follow(rule: Callable[..., Labels], t: int, *given: Labels) -> Labels:
    """The outcomes of a rule that leaves nothing to chance, for cases that may repeat."""
    example, case = distinct_cases(*given)
    return rule(t, *(labels.take(example) for labels in given)).take(case)


class Dice:
    """Applies rules to all episodes at once. A rule takes a stage and some distinct cases."""

    def __init__(self, rng: np.random.Generator) -> None:
        self.rng = rng

    def draw(self, rule: Callable[..., Lotteries], t: int, *given: Labels) -> Sequence[Labels]:
        """Each episode's outcomes of a rule that gives lotteries."""
        example, case = distinct_cases(*given)
        return rule(t, *(labels.take(example) for labels in given)).draw(case, self.rng)

    def follow(self, rule: Callable[..., Labels], t: int, *given: Labels) -> Labels:
        """Each episode's outcome of a rule that leaves nothing to chance."""
        return follow(rule, t, *given)


class LotteryTable:
    """A stored table as a rule. The columns `given` make the case, and the first is its node.

    A call that gives only the first of them gets lotteries that depend on it alone.
    """

    def __init__(
        self,
        tables: Mapping[str, pa.Table],
        name: str,
        stages: range,
        given: Sequence[str],
        drawn: Sequence[str],
    ) -> None:
        self._given, self._drawn = given, drawn
        self.stages = parts = {rows.stage: rows for rows in StageRows.split(tables, name, stages)}
        self._column = cache(lambda t, key: parts[t].labels(key))
        self._keys = keys = cache(lambda t, key: parts[t].keys(key))
        self._weights = cache(lambda t: parts[t].numbers("probability"))
        self._runs = cache(lambda t: _runs(keys(t, given[0])))

    def __call__(self, t: int, *given: Labels) -> Lotteries:
        start, row = self._require(t, given)
        columns = (self._column(t, key) for key in self._drawn)
        return Lotteries(start, self._weights(t)[row], [c.take(row).take for c in columns])

    def only(self, t: int, *given: Labels) -> Labels:
        """The outcome of each case, in a table that has one row for each."""
        start, row = self._require(t, given)
        return self._column(t, self._drawn[0]).take(row[start[:-1]])

    def find(self, t: int, *given: Labels) -> Ragged:
        """The rows of each case, which may have none."""
        row = self._rows_of(t, given[0])
        keys = case_keys(self._keys(t, key)[row] for key in self._given[: len(given)])
        kept, owner = among_keys(keys, case_keys(labels.keys for labels in given))
        start = offsets(np.bincount(owner, minlength=len(given[0])))
        return Ragged(start, row[kept[owner.argsort(kind="stable")]])

    def _require(self, t: int, given: Sequence[Labels]) -> Ragged:
        found = self.find(t, *given)
        if found.sizes.all():
            return found
        missing, key = np.flatnonzero(found.sizes == 0)[:1], self._given[len(given) - 1]
        known = self._column(t, key).take(self._rows_of(t, given[0].take(missing))).tolist()
        label = given[-1].take(missing).item
        key, t = ("state", t + 1) if key == "next_state" else (key, t)
        error = OffPolicyError(
            f"the {key} {label!r} cannot occur at stage {t} after what came before; "
            + suggest(str(label), map(str, dict.fromkeys(known)))
        )
        error.case = f"the {key} {label!r} at stage {t}"
        raise error

    def _rows_of(self, t: int, nodes: Labels) -> Ints:
        (start, order, keys), wanted = self._runs(t), distinct(nodes.keys)
        low = keys.searchsorted(wanted)
        run = np.sort(order[spans(low, keys.searchsorted(wanted, "right") - low)])
        return spans(start[run], start[run + 1] - start[run])


def _runs(node: Ints) -> tuple[Ints, Ints, Ints]:
    """The runs of rows with one node: their starts, their order by key, and the keys."""
    (start,) = np.concatenate(([True], node[1:] != node[:-1], [True])).nonzero()
    order = node[start[:-1]].argsort()
    return start, order, node[start[order]]
