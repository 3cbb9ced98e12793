"""A user's policy as a table: a row for each move in each state, or each guess after each sight."""

import json
import re
from collections.abc import Hashable
from functools import cache, partial
from typing import Any

import numpy as np

from feint.solver.core.fields import sums_to_one, to_name
from feint.solver.core.places import Place
from feint.solver.files.rows import Rows, read_rows
from feint.solver.observer.labels import NO_HISTORY, QUOTED, SEPARATOR
from feint.solver.observer.policies.given import GIVEN, Chooser, Odds, Seen
from feint.solver.observer.policies.notation import Notation

_CHOICE = {"swarm": "move", "observer": "guess"}
_UNREAD = "chance", "observation"  # columns of feint's own tables that follow from the others
_REMEMBERED = re.compile(rf"\s*(?:({QUOTED})\s*|([^|]+))(?:\||$)")
_ANY = -1  # as the stage of a row


class PolicyTable(Chooser):
    """A stage's own rows come before those with no stage, and a longer memory before a shorter."""

    def __init__(self, source: Any, side: str, notation: Notation, stages: int, place: Place):
        self.place, self._given, self._key = place, GIVEN[side], cache(notation.key)
        self._titled = titled = notation.titled
        columns = [self._given, _CHOICE[side]]
        optional = ["stage", "memory", "probability", "p", *(x for x in _UNREAD if x != columns[0])]
        rows = read_rows(source, place, columns, optional)
        stage, weight = rows.counts("stage", _ANY), _probabilities(rows, place)
        rows.refuse(
            stage >= stages, lambda row: f"'stage' is {stage[row]}; they run from 0 to {stages - 1}"
        )
        given, choice = (_cells(rows, key, partial(notation.known, key)) for key in columns)
        memory = _cells(rows, "memory", partial(self._memory, notation), required=False)
        self.remembers = max(map(len, memory), default=0)
        cases = list(zip(stage.tolist(), map(self._key, given), memory, strict=True))
        chosen: dict[Hashable, dict[Hashable, tuple[str, float]]] = {}
        for row, case in enumerate(cases):
            lottery, key = chosen.setdefault(case, {}), self._key(choice[row])
            if key in lottery:
                raise rows.place(row).error(
                    f"{titled(choice[row])!r} has two rows for {titled(given[row])!r}; keep one"
                )
            lottery[key] = choice[row], float(weight[row])
        self._odds = {case: list(lottery.values()) for case, lottery in chosen.items()}
        totals = {case: sum(p for _, p in odds) for case, odds in self._odds.items()}
        rows.refuse(
            ~sums_to_one(np.array([totals[case] for case in cases])),
            lambda row: (
                f"the probabilities for the {self._given} {titled(given[row])!r} sum to "
                f"{totals[cases[row]]:.7g}; make that 1 (a missing probability is 1)"
            ),
        )

    def play(self, t: int, given: str, seen: Seen) -> Odds:
        key, memory = self._key(given), tuple(map(self._key, seen))
        for stage in (t, _ANY):
            for forgotten in range(len(memory) + 1):
                if odds := self._odds.get((stage, key, memory[forgotten:])):
                    return odds
        after = f" after {SEPARATOR.join(map(self._titled, seen))!r}" * bool(seen)
        raise self.place.error(
            f"the table has no row for the {self._given} {self._titled(given)!r} at stage {t}"
            f"{after}, which play can reach; add one"
        )

    def _memory(self, notation: Notation, text: str) -> tuple[Hashable, ...]:
        if (text := to_name(text)) == NO_HISTORY:
            return ()
        seen = (json.loads(quoted) if quoted else x for quoted, x in _REMEMBERED.findall(text))
        return tuple(self._key(notation.known("observation", label)) for label in seen)


def _cells(rows: Rows, key: str, convert: Any, required: bool = True) -> list[Any]:
    codes, values = rows.parse(key, convert, required)
    return [values[code] if code >= 0 else () for code in codes.tolist()]


def _probabilities(rows: Rows, place: Place) -> Any:
    if "p" in rows.columns and "probability" in rows.columns:
        raise place.error("the columns 'p' and 'probability' mean the same; keep one")
    return rows.probabilities("p" if "p" in rows.columns else "probability", 1.0)
