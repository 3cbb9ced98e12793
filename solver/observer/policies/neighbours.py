"""The policies of a run of another game, played in this one.

Such a policy goes on believing in its own game. A swarm remembers what it would have shown there,
and an observer reads only the sensors that it has there. Neither learns that it is wrong.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import pyarrow as pa

from feint.solver.core.errors import listing
from feint.solver.core.places import Place
from feint.solver.observer.labels import Labels
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.policies.given import refusing
from feint.solver.observer.policies.lotteries import Dice, Lotteries, OffPolicyError, each
from feint.solver.observer.policies.notation import Counts
from feint.solver.observer.policies.policy import (
    ExplicitObserver,
    Observer,
    Policy,
    Rule,
    StoredObserver,
    StoredSwarm,
    Swarm,
    Update,
)
from feint.solver.observer.policies.rules import Rules
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.names import watched

_FOR_FIGURES = "positions", "captions"


def differences(game: ObserverGame, other: ObserverGame) -> list[str]:
    """The keys of the game file in which two games differ. The edges' values are in `graph`."""
    ours, theirs = game.document(), other.document()
    return [k for k in ours | theirs if k not in _FOR_FIGURES and ours.get(k) != theirs.get(k)]


def neighbour(
    game: ObserverGame, rules: Rules, policy: StoredSwarm | StoredObserver, place: Place
) -> Swarm | Observer:
    """A run's policy as it plays in this game, which is of the same kind."""
    other, stages = policy.run.game, game.outline().stages
    if len(policy.run.stages) != stages:
        raise place.error(
            f"that run's game has the horizon {len(policy.run.stages) - 1}, and this one "
            f"{stages - 1}; give a run with the same horizon"
        )
    if isinstance(policy, StoredSwarm):
        return _NeighbourSwarm(rules, policy, place)
    if isinstance(game, SwarmGame) and isinstance(other, SwarmGame):
        _require_sensors(game, other, place)
    kind = _ExplicitNeighbour if isinstance(policy, ExplicitObserver) else _NeighbourObserver
    return kind(rules, policy, place)


def _require_sensors(game: SwarmGame, other: SwarmGame, place: Place) -> None:
    for t, (ours, theirs) in enumerate(zip(game.layers, other.layers, strict=True)):
        blind = {ours.legs[i] for i, leg in enumerate(ours.shape.legs) if not leg.watched}
        if lacking := [theirs.legs[i] for i in watched(theirs) if theirs.legs[i] in blind]:
            raise place.error(
                f"that run's observer reads sensors that this game lacks, on {listing(lacking, 4)} "
                f"at stage {t}; give a run whose sensors are all among this game's"
            )


def _respelt(labels: Labels, places: Sequence[str], blank: str, keep: bool) -> Labels:
    """Counts in the order of these places. Those elsewhere come last, if they are kept."""
    order = {name: i for i, name in enumerate(places)}

    def spell(label: str) -> str:
        counts = Counts(label)
        names = sorted(counts, key=lambda name: order.get(name, len(order)))
        return ", ".join(f"{x}: {counts[x]}" for x in names if keep or x in order) or blank

    labels = labels.compact
    return Labels(pa.array(map(spell, labels.values.to_pylist()), pa.string()), labels.codes)


@dataclass(eq=False)
class _Neighbour(Policy):
    rules: Rules
    own: Any
    place: Place

    def start(self, episodes: int) -> Any:
        return self.own.start(episodes)

    def _in_its_game(
        self, rule: Callable[..., Any], t: int, node: Any, given: Labels, *more: Any
    ) -> Any:
        """A rule of its own, for a state or an observation as its own game would spell it."""
        side = "swarm" if isinstance(self, Swarm) else "observer"
        if isinstance(game := self.own.run.game, SwarmGame):
            layer = game.layers[t]
            if side == "swarm":
                given = _respelt(given, layer.positions, "empty", keep=True)
            else:
                given = _respelt(given, [layer.legs[i] for i in watched(layer)], "nothing", False)
        try:
            return rule(t, node, given, *more)
        except OffPolicyError as error:
            raise self.place.error(
                f"that run's {side} has no plan for {error.case}, which cannot come about like "
                "this in its own game; solve a game in which it can, such as one whose prior has "
                "all of this game's starts"
            ) from None


class _NeighbourSwarm(_Neighbour, Swarm):
    @property
    def enter(self) -> Rule | None:
        return partial(self._in_its_game, self.own.enter) if self.own.enter else None

    def moves(self, t: int, node: Labels, state: Labels) -> Lotteries:
        planned: Lotteries = self._in_its_game(self.own.moves, t, node, state)
        with refusing(self.place):
            played = self.rules.legal_moves(t, state.take(planned.case), planned.every())
        return planned._replace(outcomes=[*(x.take for x in played), planned.outcomes[1]])

    @property
    def leave(self) -> Update | None:
        return cast(Swarm, self.own).leave


class _NeighbourObserver(_Neighbour, Observer):
    def step(self, t: int, node: Any, observation: Labels, dice: Dice) -> tuple[Labels, Any]:
        guess, node = self._in_its_game(self.own.step, t, node, observation, dice)
        with refusing(self.place):
            return self.rules.legal_guesses(t, observation, guess), node


class _ExplicitNeighbour(_NeighbourObserver, ExplicitObserver):
    def opening(self) -> Lotteries:
        return Lotteries(*self.own.opening())

    def guesses(self, t: int, node: Labels, observation: Labels) -> Lotteries:
        planned = self._each(self.own.guesses, t, node, observation)
        with refusing(self.place):
            legal = self.rules.legal_guesses(t, observation.take(planned.case), planned.every())
        return planned._replace(outcomes=[legal.take])

    def onward(self, t: int, node: Labels, observation: Labels) -> Lotteries:
        return self._each(self.own.onward, t, node, observation)

    def _each(self, rule: Rule, t: int, node: Labels, observation: Labels) -> Lotteries:
        """Cases that are distinct here may be one case to an observer with fewer sensors."""
        return Lotteries(*self._in_its_game(partial(each, rule), t, node, observation))
