"""Stored policies that can be stepped, one stage at a time, in the user's labels."""

import random
from collections import defaultdict
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.errors import InputError, suggest
from feint.solver.observer import tables as names
from feint.solver.observer.labels import NO_HISTORY, SEPARATOR, history_part
from feint.solver.observer.recall import Recall

_Lottery = dict[Any, float]


class Step(NamedTuple):
    """The swarm's move, and what the observer sees of it."""

    move: str
    observation: str


class Lookup:
    """Tables as dicts from key columns to lotteries, indexed a stage at a time when first asked."""

    def __init__(self, tables: Mapping[str, pa.Table]) -> None:
        self.tables = tables
        self._indexed: dict[tuple[Any, ...], dict[tuple[Any, ...], _Lottery]] = {}

    def __call__(
        self, name: str, stage: int, keys: str, outcome: str
    ) -> dict[tuple[Any, ...], _Lottery]:
        """`keys` and `outcome` name columns, between spaces. Outcomes are tuples."""
        if (key := (name, stage, keys)) not in self._indexed:
            table = self.tables[name].filter(pc.field("stage") == stage)
            odds = (
                table["probability"].to_pylist()
                if "probability" in table.schema.names
                else [1] * len(table)
            )
            given, drawn = (
                zip(
                    *(
                        table[column].cast(_plain(table[column].type)).to_pylist()
                        for column in columns.split()
                    ),
                    strict=True,
                )
                for columns in (keys, outcome)
            )
            index: dict[tuple[Any, ...], _Lottery] = defaultdict(lambda: defaultdict(float))
            for row, result, p in zip(given, drawn, odds, strict=True):
                index[row][result] += p
            self._indexed[key] = dict(index)
        return self._indexed[key]


def _plain(kind: pa.DataType) -> pa.DataType:
    return kind.value_type if pa.types.is_dictionary(kind) else kind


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
        self._seen: list[str] = []
        if self._recall.memory is not None:
            self.node = next(
                iter(self._lookup(names.MEMORY, 0, "memory observation", "next_memory"))
            )[0]

    def _draw(self, lottery: _Lottery) -> Any:
        return self._random.choices(list(lottery), list(lottery.values()))[0]

    def _begin_step(self) -> None:
        if self.stage == self._stages:
            raise InputError(
                f"the game ended with stage {self.stage - 1}; call reset() to play again"
            )

    def _remember(self, observation: str) -> None:
        """Update a memory or a window."""
        if self._recall.memory is not None:
            updates = self._lookup(names.MEMORY, self.stage, "memory observation", "next_memory")
            (self.node,) = self._draw(self._find(updates, observation, "observation"))
        else:
            self._seen.append(history_part(observation))
            span = (self._recall.window or self._stages) - 1
            self.node = SEPARATOR.join(self._seen[max(len(self._seen) - span, 0) :]) or NO_HISTORY

    def _find(self, index: Mapping[tuple[Any, ...], _Lottery], label: str, what: str) -> _Lottery:
        if (self.node, label) not in index:
            known = [option for node, option in index if node == self.node]
            raise InputError(
                f"the {what} {label!r} cannot occur at stage {self.stage} after what came before; "
                + suggest(str(label), known)
            )
        return index[self.node, label]


class SwarmPlayer(_Player):
    """The swarm's policy."""

    def step(self, state: str) -> Step:
        """Draw a move in the state that the swarm is now in."""
        self._begin_step()
        if self._controller:
            self._enter(state)
        key = "node state" if self._controller else "memory state"
        moves = self._lookup(names.SWARM, self.stage, key, "move observation")
        step = Step(*self._draw(self._find(moves, state, "state")))
        if not self._controller:
            self._remember(step.observation)
        self.stage += 1
        return step

    def _enter(self, state: str) -> None:
        """Draw the next node. A state that play could not have led to gets a node for it alone."""
        links = self._lookup(
            names.SWARM_TRANSITIONS, self.stage - 1, "node next_state", "next_node"
        )
        if (self.node, state) in links:
            (self.node,) = self._draw(links[self.node, state])
            return
        beliefs = self._lookup(names.SWARM_BELIEFS, self.stage, "node", "state")
        alone = {
            next(iter(belief))[0]: node for (node,), belief in beliefs.items() if len(belief) == 1
        }
        if state not in alone:
            raise InputError(
                f"stage {self.stage} has no state {state!r}; {suggest(str(state), alone)}"
            )
        self.node = alone[state]


class ObserverPlayer(_Player):
    """The observer's policy."""

    def step(self, observation: str) -> str:
        """Draw a guess after this stage's observation."""
        self._begin_step()
        if self._controller:
            guess = self._reply(observation)
        else:
            guesses = self._lookup(names.OBSERVER, self.stage, "memory observation", "guess")
            by_window = self._recall.memory is None
            lottery = self._find(guesses, observation, "observation") if by_window else {}
            self._remember(observation)
            (guess,) = self._draw(lottery or guesses[self.node, None])
        self.stage += 1
        return str(guess)

    def _reply(self, observation: str) -> Any:
        def onward(stage: int, seen: str | None) -> Any:
            nexts = self._lookup(names.OBSERVER_TRANSITIONS, stage, "node observation", "next_node")
            return self._draw(nexts[self.node, seen])[0]

        if self.stage == 0:
            self.node = 0
            self.node = onward(-1, None)
        guesses = self._lookup(names.OBSERVER, self.stage, "node observation", "guess")
        if (self.node, observation) not in guesses:
            (self.node,) = self._draw(
                self._lookup(names.OBSERVER_NODES, self.stage, "node", "fallback")[self.node,]
            )
        (guess,) = self._draw(self._find(guesses, observation, "observation"))
        if self.stage + 1 < self._stages:
            self.node = onward(self.stage, observation)
        return guess
