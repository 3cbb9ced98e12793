"""A concealment game: the rules, the average player, and what losing costs."""

import hashlib
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from feint.solver.concealment.game.estimate import Dropped, Estimate, shares
from feint.solver.concealment.game.model import ActionSets, MarkovGame
from feint.solver.concealment.game.regions import Regions, find_regions
from feint.solver.core.arrays import Flags, Floats, Ints, Ragged, owners
from feint.solver.core.game import Game
from feint.solver.core.texts import hashes, mix

RARE = 30  # logged steps, below which a state's average policy is a rough estimate


class ConcealmentGame(Game):
    """The player minimises, and the opponent maximises, the KL divergence from average play.

    Without `alpha` the player must win with probability 1. With it, losing costs that many nats.
    """

    kind = "concealment"

    def __init__(
        self,
        name: str,
        model: MarkovGame,
        average: Floats,
        alpha: float | None = None,
        logged: Ints | None = None,  # the steps at each state that `average` was estimated from
        seen: Ints | None = None,  # how many of them took each action
        estimate: Estimate | None = None,  # the same for each run
    ) -> None:
        self.name, self.model, self.average = name, model, average
        self.alpha, self.seen, self.estimate = alpha, seen, estimate
        self.logged = logged if seen is None else model.player.total(seen).astype(np.int64)

    @property
    def dropped(self) -> Dropped | None:
        """The runs that were left out of the log of average runs."""
        return self.estimate.dropped if self.estimate else None

    @cached_property
    def permissible(self) -> Flags:
        """The actions that average players take. Any other gives the player away."""
        return np.asarray(self.average > 0)

    @cached_property
    def log_average(self) -> Floats:
        """A chance near 1 is taken as 1 less the others, so that even 1e-300 makes a difference."""
        side, likely = self.model.player, self.average > 0.75
        rest = side.total(np.where(likely, 0, self.average))[side.state[likely]]
        logs = _log(self.average)
        logs[likely] = np.log1p(-rest)
        return logs

    @cached_property
    def regions(self) -> Regions:
        return find_regions(self.model, self.permissible)

    def against(self, opponent: Floats) -> "ConcealmentGame":
        """The game as a player sees it who knows this policy: only its replies are a risk."""
        known = ConcealmentGame(self.name, self.model, self.average, self.alpha)
        known.regions = find_regions(self.model, self.permissible, opponent > 0)
        return known

    @cached_property
    def unseen(self) -> Flags:
        """The choices that only smoothing allows: nobody in the log of average runs made them."""
        side = self.model.player
        if self.seen is None:
            return np.zeros(len(side.state), bool)
        unseen: Flags = self.permissible & (self.seen == 0) & (side.sizes[side.state] > 1)
        return unseen

    @cached_property
    def seen_only(self) -> "ConcealmentGame":
        """The game without smoothing. A choice at a state that the log never shows is lost."""
        assert self.seen is not None
        average = shares(self.model.player, self.seen * 1.0)
        return ConcealmentGame(self.name, self.model, average, self.alpha)

    @property
    def needs_unseen(self) -> bool:
        """Whether a sure win, or any chance of one, is only to be had by unseen actions."""
        if not (self.feasible and self.unseen.any()):
            return False
        start, ours, theirs = self.model.initial, self.regions, self.seen_only.regions
        return bool(ours.sure[start] > theirs.sure[start] or ours.trap[start] < theirs.trap[start])

    @cached_property
    def finite_value(self) -> Flags:
        """The states with a finite value."""
        return self.regions.sure | (self.alpha is not None)

    @property
    def feasible(self) -> bool:
        return bool(self.finite_value[self.model.initial])

    @property
    def objective(self) -> str:
        return "KL" if self.alpha is None else f"KL + {self.alpha:g}·P(lose)"

    def cost(self, kl: float, lose: float) -> float:
        """The objective's value. Without `alpha`, any chance of losing makes it infinite."""
        if self.alpha is None:
            return np.inf if lose else kl
        return kl + self.alpha * lose

    def work_left(self, facts: Mapping[str, Any]) -> int:
        """The resamples that a stop took from the bootstrap."""
        found = facts.get("bootstrap")
        return int(found["asked"] - found["resamples"]) if found else 0

    @property
    def rarely_seen(self) -> list[dict[str, Any]]:
        """The states with a choice that the log of average runs shows under 30 times."""
        if self.logged is None:
            return []
        rare = np.flatnonzero((self.logged < RARE) & (self.model.player.sizes > 1))
        rare = rare[np.argsort(self.logged[rare], kind="stable")]
        return [{"state": self.model.states[s], "steps": int(self.logged[s])} for s in rare]

    @property
    def losing_sinks(self) -> list[str]:
        return [self.model.states[s] for s in np.flatnonzero(self.model.over & ~self.model.winning)]

    def evidence(self, player: Floats) -> Floats:
        """Each action's log-likelihood ratio of this policy to the average one."""
        with np.errstate(invalid="ignore"):
            return np.where(player == self.average, 0.0, _log(player) - _log(self.average))

    def step_cost(self, player: Floats) -> tuple[Floats, Floats]:
        """Each state's KL divergence from the average policy, and the size of its terms.

        It is summed as p log(p/q) - p + q. Shunning an action then has its cost even where the
        other chances are too large to show the difference.
        """
        side, shunned = self.model.player, self.average - player
        counts = (player > 0) & (shunned != 0)
        ratio = np.where(counts, self.evidence(player), 0)
        size = np.where(counts, abs(ratio) - 2 * self.log_average + (player < 1), 0)
        cost = side.total(player * ratio + shunned)
        return np.maximum(cost, 0), side.total(player * size + abs(shunned))

    def document(self) -> dict[str, Any]:
        """A draw of several states that several cells share is stored once, under a number."""
        model, draws = self.model, self.model.draws
        outcomes = Ragged(draws.indptr, draws.indices)
        uses = np.bincount(model.cell_draw, minlength=outcomes.rows)
        shared = (uses > 1) & (outcomes.sizes > 1)
        sizes = np.where(shared, 1, outcomes.sizes)[model.cell_draw]
        cell = owners(sizes)
        draw = model.cell_draw[cell]
        entry = draws.indptr[draw] + np.arange(len(cell)) - (np.cumsum(sizes) - sizes)[cell]
        drawn = shared[draw]
        transitions = model.cell_columns(cell, "from") | {
            "to": model.labels(np.where(drawn, -1, draws.indices[entry])),
            "p": pa.array(draws.data[entry], mask=drawn),
        }
        document = {
            "kind": self.kind,
            "initial": model.states[model.initial],
            "winning": [model.states[state] for state in np.flatnonzero(model.winning)],
            "alpha": self.alpha,
            "average": model.policy_table(model.player, self.average),
        }
        if self.estimate is not None:
            document |= self.estimate.document(model)
        elif self.seen is not None:
            document["seen"] = pa.table(model.option_columns(model.player) | {"count": self.seen})
        entries, owner = outcomes.positions(np.flatnonzero(shared))
        number, to, p = np.flatnonzero(shared)[owner], draws.indices[entries], draws.data[entries]
        named = ~model.over
        named[outcomes.items[outcomes.positions(np.flatnonzero(uses))[0]]] = True
        apart = np.flatnonzero(~named)  # no step leads to these, so each gets a draw of its own
        if shared.any() or len(apart):
            transitions["draw"] = pa.array(draw, mask=~drawn)
            document["draws"] = pa.table(
                {
                    "draw": np.append(number, outcomes.rows + apart),
                    "to": model.labels(np.append(to, apart)),
                    "p": np.append(p, np.ones(len(apart))),
                }
            )
        return document | {"transitions": pa.table(transitions)}

    def option_hashes(self, side: ActionSets) -> Ints:
        """A hash of the names of each option and its state."""
        return _pair(self._state_hashes[side.state], _hashes(side.names)[side.options.items])

    @cached_property
    def _state_hashes(self) -> Ints:
        return _hashes(self.model.states)

    @cached_property
    def fingerprint(self) -> str:
        """Sums of hashes, which the order of states, actions and rows does not change."""
        model, draws = self.model, self.model.draws
        states = self._state_hashes
        actions, replies = map(self.option_hashes, (model.player, model.opponent))
        entries = _pair(states[draws.indices], draws.data.view(np.uint64))
        outcomes = np.add.reduceat(entries, draws.indptr[:-1])[model.cell_draw]
        cells = _pair(_pair(actions[model.cell_action], replies[model.cell_reply]), outcomes)
        parts = (cells, _pair(actions, self.average.view(np.uint64)), states[model.winning])
        facts = [*(int(part.sum()) for part in parts), model.states[model.initial], self.alpha]
        if self.estimate and self.estimate.resamples is not None:  # a run must have as many
            facts.append(self.estimate.resamples)
        return hashlib.sha256(repr(facts).encode()).hexdigest()


def _log(chances: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return np.asarray(np.log(chances))


def _hashes(names: list[str]) -> Ints:
    return hashes(pa.array(names, pa.string()))


def _pair(first: Ints, second: Ints) -> Ints:
    """A hash of each pair of hashes."""
    return mix(mix(mix(first + np.uint64(1)) + second) + np.uint64(1))
