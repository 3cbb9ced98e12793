"""The controller form: a finite-state controller, which draws its next node in private."""

from functools import cached_property

import numpy as np
import pyarrow as pa

from feint.solver.core.errors import InputError, suggest
from feint.solver.observer import tables
from feint.solver.observer.labels import Labels, distinct_cases
from feint.solver.observer.policies.lotteries import Dice, Lotteries, LotteryTable, each
from feint.solver.observer.policies.policy import (
    ExplicitObserver,
    Rule,
    StoredObserver,
    StoredSwarm,
)
from feint.solver.observer.stored import StageRows


class ControllerSwarm(StoredSwarm):
    @cached_property
    def enter(self) -> Rule:
        links = self.run.table(tables.SWARM_TRANSITIONS, ["node", "next_state"], ["next_node"], -1)
        return lambda t, node, state: links(t - 1, node, state)

    @cached_property
    def _moves(self) -> LotteryTable:
        return self.run.table(tables.SWARM, ["node", "state"], ["move", "observation"])

    def recover(self, t: int, state: Labels, dice: Dice) -> tuple[Labels, Labels, Labels]:
        """It goes on from the node that is sure of the state."""
        node = dice.follow(self._sure_of, t, state)
        move, observation = dice.draw(self.moves, t, node, state)
        return move, observation, node

    @cached_property
    def _beliefs(self) -> list[StageRows]:
        return list(StageRows.split(self.run.tables, tables.SWARM_BELIEFS, self.run.stages))

    def _sure_of(self, t: int, state: Labels) -> Labels:
        node, held = map(self._beliefs[t].labels, ("node", "state"))
        alone = np.flatnonzero(np.bincount(node.codes)[node.codes] == 1)
        nodes = dict(zip(held.take(alone).tolist(), node.take(alone).tolist(), strict=True))
        if state.item not in nodes:
            raise InputError(f"stage {t} has no state {state.item!r}; {suggest(state.item, nodes)}")
        return Labels.single(nodes[state.item])

    def verify(self) -> float:
        from feint.solver.observer.controllers.verify import verify_swarm_controller

        return verify_swarm_controller(self.run.game.model, self.run.tables)


class ControllerObserver(StoredObserver, ExplicitObserver):
    @cached_property
    def _guesses(self) -> LotteryTable:
        return self.run.table(tables.OBSERVER, ["node", "observation"], ["guess"])

    @cached_property
    def _links(self) -> LotteryTable:
        given = ["node", "observation"]
        return self.run.table(tables.OBSERVER_TRANSITIONS, given, ["next_node"], -1)

    @cached_property
    def _fallbacks(self) -> LotteryTable:
        return self.run.table(tables.OBSERVER_NODES, ["node"], ["fallback"])

    def opening(self) -> Lotteries:
        return self._links(-1, self.start(1))

    def guesses(self, t: int, node: Labels, observation: Labels) -> Lotteries:
        return each(self._guesses, t, self._replying(t, node, observation), observation)

    def onward(self, t: int, node: Labels, observation: Labels) -> Lotteries:
        return each(self._links, t, self._replying(t, node, observation), observation)

    def step(self, t: int, node: Labels, observation: Labels, dice: Dice) -> tuple[Labels, Labels]:
        if t == 0:
            (node,) = dice.draw(self._links, -1, node)
        node = dice.follow(self._replying, t, node, observation)
        (guess,) = dice.draw(self._guesses, t, node, observation)
        if t + 1 in self.run.stages:
            (node,) = dice.draw(self._links, t, node, observation)
        return guess, node

    def _replying(self, t: int, node: Labels, observation: Labels) -> Labels:
        """Each node, or its fallback if it has no rows for the observation."""
        if (replies := self._guesses.find(t, node, observation).sizes > 0).all():
            return node
        example, which = distinct_cases(node)
        fallback = self._fallbacks.only(t, node.take(example)).keys[which]
        return Labels.of(pa.array(np.where(replies, node.keys, fallback)))

    def verify(self) -> float:
        from feint.solver.observer.controllers.verify import verify_observer_controller

        return verify_observer_controller(self.run.game.model, self.run.tables)
