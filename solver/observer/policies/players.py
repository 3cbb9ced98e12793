"""Stored policies that can be stepped, one stage at a time, in the user's labels."""

import random
from collections import Counter, defaultdict, deque
from collections.abc import Mapping
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.core.errors import InputError, suggest
from feint.solver.observer import tables as names
from feint.solver.observer.labels import LABEL, NO_HISTORY, SEPARATOR, history_part
from feint.solver.observer.recall import Recall

_Lottery = tuple[list[Any], list[float]]  # outcomes, and their weights
_COLUMNS = {  # of each table: what a node's lottery depends on, and what it draws
    names.SWARM: ("state", "move", "observation"),
    names.SWARM_TRANSITIONS: ("next_state", "next_node"),
    names.OBSERVER: ("observation", "guess"),
    names.OBSERVER_TRANSITIONS: ("observation", "next_node"),
    names.OBSERVER_NODES: ("node", "fallback"),
    names.MEMORY: ("observation", "next_memory"),
}


class Step(NamedTuple):
    """The swarm's move, and what the observer sees of it."""

    move: str
    observation: str


class Lookup:
    """Policy tables as dicts. The rows of a node, or of a memory, are read when play gets there."""

    def __init__(self, tables: Mapping[str, pa.Table]) -> None:
        self.tables = tables
        self.runs, self.alone = cache(self._runs), cache(self._alone)
        self.lotteries = cache(self._lotteries)

    def _runs(self, name: str) -> dict[tuple[int, Any], list[tuple[pa.RecordBatch, int, int]]]:
        """Where the rows of each stage and node are."""
        runs = defaultdict(list)
        for batch in self.tables[name].to_batches():
            stage = batch["stage"]
            if "node" in batch.schema.names:
                codes = node = batch["node"]
            else:
                codes = (node := batch["memory"].cast(LABEL)).indices
            first = np.flatnonzero(np.diff(stage, prepend=-2) | np.diff(codes, prepend=-1))
            keys = zip(_values(stage.take(first)), _values(node.take(first)), strict=True)
            for key, span in zip(keys, pairwise([*first.tolist(), len(batch)]), strict=True):
                runs[key].append((batch, *span))
        return dict(runs)

    def _lotteries(self, name: str, stage: int, node: Any) -> dict[Any, _Lottery]:
        """A node's lottery for each state or observation. Outcomes are tuples."""
        found: dict[Any, _Lottery] = defaultdict(lambda: ([], []))
        for batch, first, end in self.runs(name).get((stage, node), ()):
            rows = batch[first:end]
            given, *drawn = (_values(rows[column]) for column in _COLUMNS[name])
            sure = "probability" not in rows.schema.names
            odds = [1] * len(rows) if sure else _values(rows["probability"])
            for case, outcome, p in zip(given, zip(*drawn, strict=True), odds, strict=True):
                found[case][0].append(outcome)
                found[case][1].append(p)
        return dict(found)

    def _alone(self, stage: int) -> dict[str, int]:
        """For each state, the controller's node that is sure of it."""
        beliefs = self.tables[names.SWARM_BELIEFS]
        rows = beliefs.filter(pc.equal(beliefs["stage"], stage))
        states = Counter(nodes := _values(rows["node"]))
        pairs = zip(_values(rows["state"]), nodes, strict=True)
        return {state: node for state, node in pairs if states[node] == 1}


def _values(cells: pa.Array) -> list[Any]:
    if isinstance(cells, pa.DictionaryArray):
        cells = cells.dictionary_decode()
    return list(cells.to_pylist())


class _Player:
    """`stage` is the stage that the next step plays. `reset` starts another episode."""

    def __init__(self, lookup: Lookup, recall: Recall, stages: int, seed: int | None) -> None:
        self._lookup, self._recall, self._stages = lookup, recall, stages
        self._random = random.Random(None if seed is None else f"{type(self).__name__} {seed}")
        self._controller = names.SWARM_BELIEFS in lookup.tables
        self.reset()

    def reset(self) -> None:
        self.stage = 0
        self.node: Any = 0 if self._controller else NO_HISTORY  # or the memory, for a window
        self._seen = deque[str](maxlen=(self._recall.window or self._stages) - 1)
        if self._recall.memory is not None:
            self.node = next(node for t, node in self._lookup.runs(names.MEMORY) if t == 0)

    def _cases(self, name: str, back: int = 0) -> dict[Any, _Lottery]:
        return self._lookup.lotteries(name, self.stage - back, self.node)

    def _draw(self, name: str, case: Any, back: int = 0) -> tuple[Any, ...]:
        """From the node's lottery in a table, at this stage or so many `back`."""
        if case not in (cases := self._cases(name, back)):
            raise InputError(
                f"the {_COLUMNS[name][0]} {case!r} cannot occur at stage {self.stage} after what "
                f"came before; {suggest(str(case), cases)}"
            )
        return tuple(self._random.choices(*cases[case])[0])

    def _begin_step(self) -> None:
        if self.stage == self._stages:
            raise InputError(
                f"the game ended with stage {self.stage - 1}; call reset() to play again"
            )

    def _remember(self, observation: str) -> None:
        """Update a memory or a window."""
        if self._recall.memory is not None:
            (self.node,) = self._draw(names.MEMORY, observation)
        else:
            self._seen.append(history_part(observation))
            self.node = SEPARATOR.join(self._seen) or NO_HISTORY


class SwarmPlayer(_Player):
    """The swarm's policy."""

    def step(self, state: str) -> Step:
        """Draw a move in the state that the swarm is now in."""
        self._begin_step()
        if self._controller:
            self._enter(state)
        step = Step(*self._draw(names.SWARM, state))
        if not self._controller:
            self._remember(step.observation)
        self.stage += 1
        return step

    def _enter(self, state: str) -> None:
        """Draw the next node. A state that play could not have led to gets a node for it alone."""
        if state in self._cases(names.SWARM_TRANSITIONS, back=1):
            (self.node,) = self._draw(names.SWARM_TRANSITIONS, state, back=1)
        elif state in (alone := self._lookup.alone(self.stage)):
            self.node = alone[state]
        else:
            raise InputError(
                f"stage {self.stage} has no state {state!r}; {suggest(str(state), alone)}"
            )


class ObserverPlayer(_Player):
    """The observer's policy."""

    def step(self, observation: str) -> str:
        """Draw a guess after this stage's observation."""
        self._begin_step()
        if self._controller:
            guess = self._reply(observation)
        elif self._recall.memory is None:
            (guess,) = self._draw(names.OBSERVER, observation)
            self._remember(observation)
        else:  # it guesses from the updated memory alone
            self._remember(observation)
            (guess,) = self._draw(names.OBSERVER, None)
        self.stage += 1
        return str(guess)

    def _reply(self, observation: str) -> Any:
        if self.stage == 0:
            self.node = 0
            (self.node,) = self._draw(names.OBSERVER_TRANSITIONS, None, back=1)
        if observation not in self._cases(names.OBSERVER):
            (self.node,) = self._draw(names.OBSERVER_NODES, self.node)
        (guess,) = self._draw(names.OBSERVER, observation)
        if self.stage + 1 < self._stages:
            (self.node,) = self._draw(names.OBSERVER_TRANSITIONS, observation)
        return guess
