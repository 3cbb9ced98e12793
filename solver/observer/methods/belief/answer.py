"""Both controllers as tables, under the user's labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from feint.solver.core.arrays import Floats, Ints, owners
from feint.solver.observer import tables
from feint.solver.observer.controllers.distributions import ONLY
from feint.solver.observer.controllers.nodes import (
    ObserverNodes,
    StageArrays,
    SwarmNodes,
    occupancy,
    with_opening,
)
from feint.solver.observer.labels import label
from feint.solver.observer.methods.belief.crossing import leading_to, spelt_out, state_parts
from feint.solver.observer.methods.belief.stage_bounds import NodeSets
from feint.solver.observer.model import Model
from feint.solver.observer.policies.pair import CONTROLLER_FORM, Pair, Side
from feint.solver.observer.recall import Recall
from feint.solver.observer.tables import Columns, by_stage, move_columns


@dataclass(frozen=True, eq=False)
class BeliefAnswer:
    """The best controllers and nothing else, from the opening on."""

    model: Model
    observer: Sequence[ObserverNodes]
    swarm: Sequence[SwarmNodes]

    @classmethod
    def of(
        cls,
        model: Model,
        observer: Sequence[ObserverNodes],
        swarm: Sequence[SwarmNodes],
        roots: NodeSets,
    ) -> "BeliefAnswer":
        """From nodes whose replies draw a next node for each part."""
        opening = StageArrays.of(with_opening(model)[0])
        plain = [spelt_out(opening, ONLY, observer[0], roots.observer[None]), *observer[1:]]
        for t, stage in enumerate(model.stages):
            rows = plain[t].transitions.items
            if rows.shape[1] > 1:
                extent = (len(plain[t + 1].fallback),) * rows.shape[1]
                keys, rows = np.unique(np.ravel_multi_index(tuple(rows.T), extent), False, True)
                crossed = np.column_stack(np.unravel_index(keys, extent))
                arrays, parts = StageArrays.of(stage), state_parts(stage)
                plain[t + 1] = spelt_out(arrays, parts, plain[t + 1], crossed)
            plain[t] = leading_to(plain[t], rows.ravel())
        return cls(model, plain, [swarm[0].take(roots.swarm), *swarm[1:]])

    def pair(self) -> Pair:
        stages = len(self.model.stages)
        within, between = range(stages), range(-1, stages - 1)
        swarm = {
            tables.SWARM: by_stage(self._moves, within),
            tables.SWARM_BELIEFS: by_stage(self._beliefs, within),
            tables.SWARM_TRANSITIONS: by_stage(self._swarm_transitions, between),
            tables.OCCUPANCY: by_stage(self._occupancy, within),
        }
        observer = {
            tables.OBSERVER: by_stage(self._guesses, within),
            tables.OBSERVER_NODES: by_stage(self._fallbacks, within),
            tables.OBSERVER_TRANSITIONS: by_stage(self._observer_transitions, between),
        }
        return Pair(Side(CONTROLLER_FORM, swarm), Side(CONTROLLER_FORM, observer), Recall())

    def _swarm(self, t: int) -> SwarmNodes:
        return self.swarm[t + 1]

    def _beliefs(self, t: int) -> Columns:
        beliefs = self._swarm(t).beliefs
        state = label(beliefs.items, self.model.names[t].state)
        return {"node": beliefs.owner, "state": state, "probability": beliefs.weight}

    def _moves(self, t: int) -> Columns:
        stage, names, moves = self.model.stages[t], self.model.names[t], self._swarm(t).moves
        return {
            "node": moves.owner,
            **move_columns(stage, names, moves.items),
            "observation": label(stage.shows[moves.items], names.observation),
            "probability": moves.weight,
        }

    def _swarm_transitions(self, t: int) -> Columns:
        nodes = self._swarm(t)
        return {
            "node": nodes.transitions.owner,
            "next_state": label(nodes.next_state, self.model.names[t + 1].state),
            "next_node": nodes.transitions.items,
            "probability": nodes.transitions.weight,
        }

    @cached_property
    def _masses(self) -> list[Floats]:
        stages = with_opening(self.model)
        return occupancy(stages, [self._swarm(t) for t in range(-1, len(stages) - 1)])[1:]

    def _occupancy(self, t: int) -> Columns:
        moves, played = self._swarm(t).moves, np.flatnonzero(self._masses[t])
        return {
            "node": moves.owner[played],
            **move_columns(self.model.stages[t], self.model.names[t], moves.items[played]),
            "occupancy": self._masses[t][played],
        }

    def _replies(self, t: int, reply: Ints) -> Columns:
        replies = self._observer(t).replies
        shown = replies.items[reply] if t >= 0 else np.full(len(reply), -1)
        observation = label(shown, self.model.names[t].observation)
        return {"node": owners(replies.sizes)[reply], "observation": observation}

    def _observer(self, t: int) -> ObserverNodes:
        return self.observer[t + 1]

    def _guesses(self, t: int) -> Columns:
        guesses = self._observer(t).guesses
        guess = label(guesses.items, self.model.names[t].guess)
        return {**self._replies(t, guesses.owner), "guess": guess, "probability": guesses.weight}

    def _observer_transitions(self, t: int) -> Columns:
        nexts = self._observer(t).transitions
        replies = self._replies(t, nexts.owner)
        return {**replies, "next_node": nexts.items, "probability": nexts.weight}

    def _fallbacks(self, t: int) -> Columns:
        fallback = self._observer(t).fallback
        return {"node": np.arange(len(fallback)), "fallback": fallback}
