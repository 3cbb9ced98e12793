"""Checks that a result's figures, words and tables are those of its game and policies."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from operator import itemgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.concealment.game import explain
from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.policies.effects import MOST_LISTED
from feint.solver.concealment.results.answer import OCCUPANCY, Equilibrium
from feint.solver.concealment.results.unseen import GAP, describe_unseen, unseen_taken
from feint.solver.core.errors import VerificationError, listing
from feint.solver.core.loop import Status
from feint.solver.files.sheets import plain

_ERROR = 2e-6  # a figure from a linear system is good to 1e-6, each time that it is solved
_OF_LOGS = (
    "bootstrap",
    "dropped",
    "stopped_runs",
    "abandoned_runs",
    "rarely_seen",
    "unseen_actions",
)
_OPTIONAL = (*_OF_LOGS, "reason", "warnings")


def check_facts(answer: Equilibrium, result: Mapping[str, Any]) -> None:
    """Lists may be in any order, as a game that is read again may number its states otherwise."""
    game, facts = answer.game, answer.facts()
    checks: dict[str, Callable[[Any], bool]] = {
        "average_players": lambda stated: _same(
            stated, answer.average_players(max(len(stated["replies"]), MOST_LISTED))
        ),  # format 1 listed every pair
        "losing_sinks": lambda stated: _lists(stated, game.losing_sinks),
        "rarely_seen": lambda stated: _lists(stated, game.rarely_seen),
        "reason": lambda stated: stated == facts["reason"] or _explains(stated, game),
        "unseen_actions": lambda stated: _unseen_holds(stated, answer),
        "warnings": lambda stated: stated == describe_unseen(result),
    }
    if game.feasible and result.get("status") == Status.STALLED:  # its reason is the method's
        result = {key: value for key, value in result.items() if key != "reason"}
    for key in dict.fromkeys([*facts, *_OPTIONAL]):
        stated, found = result.get(key), facts.get(key)
        try:
            holds = checks[key](stated) if key in checks and found else _same(stated, found)
        except (TypeError, KeyError, ValueError):  # it is not even of the right form
            holds = False
        if not holds or (key in facts) != (key in result):
            raise VerificationError(
                f"the stored game and policies give {key} = {found!r:.200}, but the run states "
                f"{stated!r:.200}"
            )


def check_tables(answer: Equilibrium, tables: Mapping[str, pa.Table]) -> None:
    """The tables that follow from the game and the policies."""
    makers = answer.tables()
    if odd := set(makers) ^ set(tables):
        raise VerificationError(f"the run lacks, or should not have, the table {listing(odd)}")
    for name in ("states", "actions", OCCUPANCY):
        if name in makers and not _same_rows(plain(tables[name]), plain(next(makers[name]()))):
            raise VerificationError(f"{name} has been edited: the game and policies give another")


def _same(stated: Any, found: Any) -> bool:
    if isinstance(found, dict):
        return set(stated) == set(found) and all(_same(stated[k], found[k]) for k in found)
    if isinstance(found, list):  # of replies to actions
        ordered = (sorted(rows, key=itemgetter("player", "opponent")) for rows in (stated, found))
        return all(_same(*pair) for pair in zip(*ordered, strict=True))
    if isinstance(found, float):
        return math.isclose(stated, found, rel_tol=_ERROR, abs_tol=1e-12)
    return bool(stated == found)


def _lists(stated: list[Any], every: list[Any]) -> bool:
    """Whether it has all the entries, or as many as a list holds, each once."""
    known = set(map(repr, stated)) & set(map(repr, every))
    return len(stated) == len(known) == min(len(every), MOST_LISTED)


def _same_rows(stated: pa.Table, found: pa.Table) -> bool:
    if stated.schema != found.schema:
        return False
    keys = [(field.name, "ascending") for field in found.schema if field.type == pa.string()]
    if OCCUPANCY in found.column_names:  # rounding decides whether the rarest steps have a row
        stated, found = (t.filter(~(pc.abs(pc.field(OCCUPANCY)) < 1e-15)) for t in (stated, found))
    stated, found = stated.sort_by(keys), found.sort_by(keys)
    return len(stated) == len(found) and all(
        np.allclose(ours, theirs, rtol=_ERROR, atol=1e-12)
        if pa.types.is_floating(theirs.type)
        else ours.equals(theirs)
        for ours, theirs in zip(stated.columns, found.columns, strict=True)
    )


def _unseen_holds(stated: Mapping[str, Any], answer: Equilibrium) -> bool:
    """The bounds without unseen actions must meet the new ones, and be as close as they say."""
    found = answer.facts()["unseen_actions"]
    if stated["needed"] is not found["needed"]:
        return False
    if not _lists(stated["actions"], unseen_taken(answer.game, answer.upper.policy)):
        return False
    said, known = stated["without"], found["without"]
    if "infeasible" in (said["status"], known["status"]):
        return bool(said == known)
    upper, ceiling = (math.inf if b["upper"] is None else b["upper"] for b in (said, known))
    closed = upper - said["lower"] <= 2 * GAP * said["lower"]
    meets = said["lower"] <= min(upper, ceiling) and known["lower"] <= upper
    return bool(meets and (closed or said["status"] != "converged"))


def _explains(stated: list[str], game: ConcealmentGame) -> bool:
    """Whether these are true sentences of the kind that `why_infeasible` gives."""
    first, *_, last = explain.why_infeasible(game)
    opening, *middle, ending = stated
    names = {repr(name): state for state, name in enumerate(game.model.states)}

    def subject(sentence: str) -> int:
        quoted = re.search(r"""(['"])(\\.|(?!\1).)*\1""", sentence)
        return names[quoted[0] if quoted else ""]

    states = list(map(subject, middle))
    return (opening, ending, states[:1]) == (first, last, [game.model.initial]) and all(
        not game.regions.sure[state] and re.fullmatch(_reasons_pattern(game, state), sentence)
        for state, sentence in zip(states, middle, strict=True)
    )


def _reasons_pattern(game: ConcealmentGame, state: int) -> str:
    """A pattern for each way to word why a state is not in S⁺."""
    model, sure = game.model, game.regions.sure
    if model.over[state]:
        return re.escape(explain.why_not_sure(game, state)[0])

    def either(texts: Iterable[str]) -> str:
        return f"(?:{'|'.join(map(re.escape, set(texts))) or '(?!)'})"

    def several(texts: Iterable[str]) -> str:
        return rf"(?:{either(texts)}(?:, )?)+(?: and [\d,]+ more)?"

    replies, clauses = model.opponent.at(state), []
    for action in model.player.at(state):
        risks = [
            explain.risk(model, action, reply, to)
            for reply in replies
            for to in model.successors(action, reply)
            if not sure[to]
        ]
        never = f"average players never take {model.player.name(action)!r}"
        clauses.append(either(risks if game.permissible[action] else [never]))
    _, left = explain.risks(game, state)
    for reply, within in explain.stalls(game, state, left):
        words = several(repr(model.player.name(action)) for action in left)
        ends = several(explain.shown(model, to) for to in within)
        by = re.escape(explain.who_stalls(model, reply))
        clauses.append(f"{by} keeps {words} from winning, leading only to {ends}")
    count = len(model.player.at(state)) - len(left) + bool(left)
    opening = re.escape(f"At {model.states[state]!r}, ")
    return rf"{opening}(?:(?:{'|'.join(clauses)})(?:; |\.$)){{{count}}}"
