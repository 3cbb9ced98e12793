"""The equilibrium policies with their bounds, as tables, figures and sentences."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from feint.solver.concealment.game import explain
from feint.solver.concealment.game.estimate import Dropped
from feint.solver.concealment.game.game import ConcealmentGame
from feint.solver.concealment.newton.solver import PerturbedNewton
from feint.solver.concealment.newton.subgame import UndecidedSubgame
from feint.solver.concealment.policies.effects import (
    MOST_LISTED,
    average_players,
    describe_average_players,
)
from feint.solver.concealment.policies.play import Play
from feint.solver.concealment.policies.proofs import Proof
from feint.solver.concealment.results import bootstrap
from feint.solver.concealment.results.unseen import describe_unseen, unseen_facts
from feint.solver.core.errors import SolverError
from feint.solver.core.loop import Bounds
from feint.solver.core.method import Runtime, Solver
from feint.solver.core.units import finite

PLAYER, OPPONENT, VALUES, OCCUPANCY = "player_policy", "opponent_policy", "values", "occupancy"
STOPPED = (
    "Logged runs that are taken to be cut off, and count only for the steps that they show: {}."
)
LEFT = (
    "Logged runs that just stop, and are taken to have left the game: {}. Players with no row at "
    "all count only if the log shows how often others leave at the initial state."
)


@dataclass(frozen=True, eq=False)
class Equilibrium:
    """The opponent's policy with its lower bounds, and the player's with its upper bounds."""

    game: ConcealmentGame
    lower: Proof
    upper: Proof
    resampled: bootstrap.Bootstrap | None = None  # of the log that the average player comes from

    def tables(self) -> Mapping[str, Callable[[], Iterator[pa.Table]]]:
        game, model = self.game, self.game.model
        makers: dict[str, Callable[[], pa.Table]] = {
            "states": lambda: explain.states_table(game),
            "actions": lambda: explain.actions_table(game),
        }
        if game.feasible:
            makers[PLAYER] = lambda: model.policy_table(model.player, self.upper.policy)
            makers[OPPONENT] = lambda: model.policy_table(model.opponent, self.lower.policy)
            makers[VALUES] = self._values
        if self._play is not None:
            makers[OCCUPANCY] = self._play.occupancy
        if (resampled := self.resampled) is not None:
            makers[bootstrap.RESAMPLES] = lambda: resampled.resamples
            makers[bootstrap.EXTREMES] = lambda: resampled.extremes
        return {name: _whole(make) for name, make in makers.items()}

    def facts(self) -> dict[str, Any]:
        return dict(self._facts)

    @cached_property
    def _facts(self) -> dict[str, Any]:
        game, regions, play = self.game, self.game.regions, self._play
        facts: dict[str, Any] = {
            "objective": game.objective,
            "alpha": game.alpha,
            "kl": play and finite(play.kl),
            "win_probability": play and play.win_probability,
            "average_players": self.average_players(),
            "trap_states": int(regions.trap.sum()),
            "almost_sure_states": int(regions.sure.sum()),
            "losing_sinks": game.losing_sinks[:MOST_LISTED],
        }
        if game.logged is not None:
            facts["rarely_seen"] = game.rarely_seen[:MOST_LISTED]
        if game.dropped:
            facts["dropped"] = game.dropped._asdict()
        if game.estimate and game.estimate.stopped:
            facts["stopped_runs"] = game.estimate.stopped
        if game.estimate and game.estimate.left:
            facts["abandoned_runs"] = game.estimate.left
        if self.resampled is not None:
            ends = (float(proof.values[game.model.initial]) for proof in (self.lower, self.upper))
            own = facts | dict(zip(Bounds._fields, map(finite, ends), strict=True))
            facts["bootstrap"] = bootstrap.intervals(game, self.resampled, own)
        if unseen := unseen_facts(game, self.upper.policy):
            facts["unseen_actions"] = unseen
            if unseen["needed"]:
                facts["warnings"] = describe_unseen(facts)
        return facts if game.feasible else facts | {"reason": explain.why_infeasible(game)}

    def _values(self) -> pa.Table:
        finite_value = self.game.finite_value
        lower, upper = (np.where(finite_value, p.values, np.inf) for p in (self.lower, self.upper))
        states = self.game.model.labels(np.arange(len(finite_value)))
        return pa.table({"state": states, "lower": lower, "upper": upper})

    # Figures that are beyond double precision are left out: they must not cost the bounds.

    @cached_property
    def _play(self) -> Play | None:
        with suppress(SolverError):
            if self.game.feasible:
                play = Play(self.game, self.upper.policy, self.lower.policy)
                return play if len(play.visits) else None
        return None

    def average_players(self, most: int = MOST_LISTED) -> dict[str, Any] | None:
        return average_players(self._average_play, most) if self.game.feasible else None

    @cached_property
    def _average_play(self) -> Play:
        return Play(self.game, self.game.average, self.lower.policy)


class NewtonRun(PerturbedNewton, Solver):
    """The Newton method as a run drives it, which also hands back a result."""

    def __init__(self, subgame: UndecidedSubgame, gap: float, seed: int, runtime: Runtime) -> None:
        super().__init__(subgame, gap)
        self._seed, self._runtime = seed, runtime

    def answer(self, gather: bool = True) -> Equilibrium:
        """With an average player from a log, this takes what time is left for the bootstrap."""
        game = self.subgame.game
        if not bootstrap.is_wanted(game):
            return Equilibrium(game, self.lower, self.upper)
        if asked := bootstrap.planned(game, self.iterations):
            self._runtime.tell([f"Solving {asked:,} resamples of the log, for the bootstrap."])
        results = bootstrap.resample(
            game, asked, self.upper.policy, self._seed, self._runtime.stopping
        )
        return Equilibrium(game, self.lower, self.upper, bootstrap.Bootstrap.of(results, asked))


def meaning(game: ConcealmentGame, facts: Mapping[str, Any], bounds: Bounds) -> list[str]:
    """What a result says, in sentences that follow from its facts and bounds alone."""
    of_log = [str(Dropped(**facts["dropped"]))] if "dropped" in facts else []
    for key, sentence in (("abandoned_runs", LEFT), ("stopped_runs", STOPPED)):
        if key in facts:
            of_log.append(sentence.format(f"{facts[key]:,}"))
    if bounds.lower == math.inf:
        return [*facts["reason"], *of_log]
    lower, upper = bounds.text()
    if facts["alpha"] is None:
        lines = [
            "The player's policy wins with probability 1, at a KL divergence from average "
            f"play of at most {upper} nats, whatever the opponent does.",
            f"The opponent's policy forces at least {lower} nats on any player who is sure to "
            "win against every opponent.",
        ]
    else:
        lines = [
            f"The player's policy holds {facts['objective']} to at most {upper}, whatever the "
            "opponent does.",
            f"The opponent's policy forces at least {lower} on any player.",
        ]
    if bounds.upper == math.inf:
        lines[0] = "Nothing is proven yet of the player's policy."
    if (win := facts["win_probability"]) is not None:
        kl = math.inf if facts["kl"] is None else facts["kl"]
        lines.append(
            f"Against each other they give a KL of {kl:.7g} nats, and the player wins with "
            f"probability {win:.7g}."
        )
    lines.append(describe_average_players(facts["average_players"]))
    return [*bootstrap.describe_bootstrap(facts), *of_log, *describe_unseen(facts), *lines]


def _whole(make: Callable[[], pa.Table]) -> Callable[[], Iterator[pa.Table]]:
    return lambda: iter([make()])
