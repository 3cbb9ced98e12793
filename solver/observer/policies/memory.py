"""The memory form: a policy whose node is a window of observations, or a user's memory."""

import math
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.core.errors import TooLargeError, VerificationError
from feint.solver.core.loop import Bounds
from feint.solver.core.settings import Settings
from feint.solver.core.units import format_bytes
from feint.solver.observer.labels import NO_HISTORY, QUOTED, SEPARATOR, Labels, history_parts
from feint.solver.observer.policies.against_recall import against_recall
from feint.solver.observer.policies.lotteries import Dice, Lotteries, LotteryTable, each
from feint.solver.observer.policies.pair import MEMORY_FORM
from feint.solver.observer.policies.policy import (
    ExplicitObserver,
    StoredObserver,
    StoredPolicy,
    StoredRun,
    StoredSwarm,
    Update,
)
from feint.solver.observer.sequence_form.branching import Brancher
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph, window_graph
from feint.solver.observer.sequence_form.policies import OnShards
from feint.solver.observer.sequence_form.size import window_size
from feint.solver.observer.sequence_form.tabulated import Tabulated, tabulated_graph
from feint.solver.observer.sequence_form.verify import verify_explicit
from feint.solver.observer.stored import StageRows
from feint.solver.observer.tables import MEMORY, OBSERVER, SWARM

_OLDEST = rf"^(?:{QUOTED} |[^|]*)\| "  # a window's first part, and the separator
_SEPARATOR = pa.scalar(SEPARATOR, pa.string())


class _Remembering(StoredPolicy):
    def start(self, episodes: int) -> Labels:
        if self.run.recall.memory is None:
            return Labels.single(NO_HISTORY, episodes)
        return Labels.single(self._updates.stages[0].labels("memory").item, episodes)

    @cached_property
    def _updates(self) -> LotteryTable:
        return self.run.table(MEMORY, ["memory", "observation"], ["next_memory"])

    @cached_property
    def leave(self) -> Update:
        """The memory after an observation."""
        if self.run.recall.memory is not None:
            return self._updates.only
        return partial(slide, (self.run.recall.window or len(self.run.stages)) - 1)

    def _policy(self, name: str, given: str, drawn: list[str]) -> LotteryTable:
        """Of the memories it holds only the keys, since their labels may fill gigabytes."""
        pieces = (rows.keyed("memory") for rows in StageRows.pieces(self.run.tables, name))
        table = {name: pa.concat_tables(pieces)}
        return LotteryTable(table, name, self.run.stages, ["memory", given], drawn)


def slide(length: int, t: int, window: Labels, observation: Labels) -> Labels:
    """The last `length` observations, after that of stage t."""
    if not length:
        return Labels.single(NO_HISTORY, len(window))
    text = history_parts(observation.values.take(observation.codes))
    if t and length > 1:
        text = pc.binary_join_element_wise(window.values.take(window.codes), text, _SEPARATOR)
        if t >= length:
            text = pc.replace_substring_regex(text, _OLDEST, "", max_replacements=1)
    return Labels(text, np.arange(len(window)))


class MemorySwarm(_Remembering, StoredSwarm):
    @cached_property
    def _moves(self) -> LotteryTable:
        return self._policy(SWARM, "state", ["move", "observation"])

    def verify(self) -> float:
        return float(self.run.once(_verify).lower)


class MemoryObserver(_Remembering, StoredObserver, ExplicitObserver):
    @cached_property
    def _guesses(self) -> LotteryTable:
        return self._policy(OBSERVER, "observation", ["guess"])

    def guesses(self, t: int, node: Labels, observation: Labels) -> Lotteries:
        if self.run.recall.memory is None:
            return self._guesses(t, node, observation)
        return each(self._guesses, t, self.leave(t, node, observation))

    def onward(self, t: int, node: Labels, observation: Labels) -> Lotteries:
        return Lotteries.sure(self.leave(t, node, observation))

    def step(self, t: int, node: Labels, observation: Labels, dice: Dice) -> tuple[Labels, Labels]:
        if self.run.recall.memory is None:
            (guess,) = dice.draw(self._guesses, t, node, observation)
            return guess, dice.follow(self.leave, t, node, observation)
        node = dice.follow(self.leave, t, node, observation)  # it guesses from that alone
        return dice.draw(self._guesses, t, node)[0], node

    def verify(self) -> float:
        return float(self.run.once(_verify).upper)


def _verify(run: StoredRun) -> Bounds:
    """Every side that has this form, in one pass over the tables."""
    model, graph = run.game.model, _memory_graph(run)
    swarm, observer = (run.facts["forms"][side] == MEMORY_FORM for side in ("swarm", "observer"))
    bounds, host = verify_explicit(model, graph, run.tables, swarm=swarm, observer=observer)
    if run.recall.limited:
        found = against_recall(model, graph, OnShards(host, graph), run.facts["seed"])
        stated = run.facts.get("against_recall") or {}
        slack = 1e-7 * max(map(abs, (*bounds, *found.values())))
        if not all(abs(stated.get(key, math.nan) - found[key]) <= slack for key in found):
            raise VerificationError(f"against_recall is {found}, but the run states {stated}")
    return bounds


def _memory_graph(run: StoredRun) -> MemoryGraph:
    model, recall = run.game.model, run.recall
    if recall.memory is not None:
        try:
            memory = Tabulated.read(recall.memory, run.tables[MEMORY], len(run.stages))
            return tabulated_graph(model, memory, math.inf)[0]
        except (ValueError, KeyError) as error:
            raise VerificationError(f"the stored memory is incomplete: {error}") from None
    window, brancher, ram = recall.window or len(run.stages), Brancher(), Settings().ram
    if (size := window_size(model, window, brancher, enough=ram)).bytes > ram:
        raise TooLargeError(f"verifying {recall} needs over {format_bytes(size.bytes)} of RAM")
    return window_graph(model, window, brancher)
