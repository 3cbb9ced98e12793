"""The flow form: a swarm controller that is verified from its counts, with no move listed.

Each node has a belief, and moves that all show one observation. If every link hands its next node
the states in the proportions of that node's belief, then an observer who is told all the nodes so
far knows only the last one's belief. So the swarm earns at least each belief's mean distance from
its medians, less its costs. Mass that is out of place is charged the most that it could matter.
"""

from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.core.arrays import Floats, Ints, distinct, offsets, renumber
from feint.solver.core.errors import VerificationError
from feint.solver.observer import tables
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.labels import Labels, among_cases, distinct_cases
from feint.solver.observer.policies.controller import ControllerSwarm
from feint.solver.observer.policies.counted import medians
from feint.solver.observer.policies.lotteries import Dice
from feint.solver.observer.policies.policy import StoredRun
from feint.solver.observer.stored import ROUNDING, StageRows, check_occupancy
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.layers import Layer
from feint.solver.observer.swarm.moves import CountedMoves
from feint.solver.observer.swarm.names import read_counts, spell_states

_IN_PLACE = 2.0**-46  # mass out of place by this share is float64's own, as in any other sum
_SUMMING = 2.0**-44


def lossless_swarm(run: StoredRun) -> SwarmGame:
    if not run.game.counts_suffice:
        raise VerificationError("flows and cuts prove bounds only for a swarm with no losses")
    return cast(SwarmGame, run.game)


class _Arrivals(NamedTuple):
    """The mass that leaves each node for each next state, in one row or several."""

    node: Ints
    state: pa.Array
    mass: Floats


class _Beliefs(NamedTuple):
    """A stage's beliefs, with a *case* for each node and state, in order of node."""

    states: pa.Array  # the distinct labels
    keys: Ints  # [case] node × states + state
    odds: Distributions  # [node] over the distinct states

    @classmethod
    def read(cls, rows: StageRows) -> "_Beliefs":
        node, state = rows.nodes("node", len(rows.table)), rows.labels("state").cells
        keys = node * len(state.dictionary) + state.indices.to_numpy()
        probability, defined = rows.distributions(node, node.max() + 1)
        if not defined.all() or len(distinct(keys)) < len(keys):
            raise rows.fail("a node has no rows, or two for one state")
        order = np.argsort(keys)
        items = state.indices.to_numpy().astype(np.int64)[order]
        odds = Distributions(offsets(np.bincount(node)), items, probability[order])
        return cls(state.dictionary, keys[order], odds)

    @property
    def node(self) -> Ints:
        """[case]"""
        return self.keys // len(self.states)

    def cases(self, rows: StageRows, node: str, state: str) -> Ints:
        """The case of each row, from these of its columns."""
        index = _among(rows.labels(state).cells, self.states)
        wanted = rows.nodes(node, len(self.odds.start) - 1) * len(self.states) + index
        problem = "the node's belief rules this state out"
        return rows.find(self.keys, np.where(index < 0, -1, wanted), problem)


class FlowSwarm(ControllerSwarm):
    def recover(self, t: int, state: Labels, dice: Dice) -> None:  # type: ignore[override]
        """It has nodes only for the states that its own play gets to."""

    def verify(self) -> float:
        game, stages = lossless_swarm(self.run), self.run.stages
        starts, probability = game.starts
        first = spell_states(game.layers[0].positions, starts)
        arrivals = _Arrivals(np.zeros(len(starts), np.int64), first, probability)
        errors = rewards = sizes = misplaced = spread = 0.0
        parts = zip(
            StageRows.split(self.run.tables, tables.SWARM_TRANSITIONS, range(-1, len(stages) - 1)),
            *(
                StageRows.split(self.run.tables, name, stages)
                for name in (tables.SWARM_BELIEFS, tables.SWARM, tables.OCCUPANCY)
            ),
            strict=True,
        )
        for t, (links, held, policy, occupancy) in enumerate(parts):
            layer, beliefs = game.layers[t], _Beliefs.read(held)
            mass, astray = _enter(arrivals, links, beliefs)
            case, moves, move, played = _play(layer, policy, beliefs, mass)
            _check_occupancy(occupancy, policy, played)
            errors += mass @ _errors(layer, beliefs)
            rewards += played @ (reward := moves.rewards[move])
            sizes, misplaced = sizes + played @ abs(reward), misplaced + astray
            spread += 2 * game.agents * max(layer.shape.weights) + np.ptp(reward)
            if t + 1 in stages:
                ahead = moves.next_states(game.layers[t + 1])
                states = pa.DictionaryArray.from_arrays(move, ahead)
                arrivals = _Arrivals(beliefs.node[case], states, played)
        return float(errors + rewards - _SUMMING * (errors + sizes) - misplaced * spread)


def _enter(arrivals: _Arrivals, links: StageRows, beliefs: _Beliefs) -> tuple[Floats, float]:
    """The mass of each case if all is in place, and how much is not."""
    case, states = beliefs.cases(links, "next_node", "next_state"), len(beliefs.states)
    source = links.nodes("node", arrivals.node.max() + 1)
    keys, lottery = np.unique(source * states + beliefs.odds.items[case], return_inverse=True)
    state = _among(arrivals.state, beliefs.states)
    wanted = np.where(state < 0, -1, arrivals.node * states + state)
    if not np.isin(wanted, keys).all():
        raise links.fail("a node can get to a state for which it has no next node")
    arriving = np.bincount(keys.searchsorted(wanted), arrivals.mass, len(keys))
    sent = arriving[lottery] * links.distributions(lottery, len(keys))[0]
    # One entry for each node, next node and state; one link for each node and next node.
    entries, entry = np.unique(source * len(beliefs.keys) + case, return_inverse=True)
    received, (source, case) = np.bincount(entry, sent), np.divmod(entries, len(beliefs.keys))
    link = renumber(source * len(beliefs.keys) + beliefs.node[case])[1]
    due = np.bincount(link, received)[link] * beliefs.odds.weight[case]
    if (astray := np.maximum(received * (1 - _IN_PLACE) - due, 0).sum()) > ROUNDING:
        raise links.fail("the states do not reach a node in the proportions of its belief")
    reach = np.bincount(beliefs.node[case], received, len(beliefs.odds.start) - 1)
    return reach[beliefs.node] * beliefs.odds.weight, float(astray)


def _play(
    layer: Layer, rows: StageRows, beliefs: _Beliefs, mass: Floats
) -> tuple[Ints, CountedMoves, Ints, Floats]:
    """Each row's case; the distinct moves; and each row's move and its mass."""
    case, labels = beliefs.cases(rows, "node", "state"), rows.labels("move").cells
    probability, defined = rows.distributions(case, len(mass))
    if not defined.all():
        raise rows.fail("a node has no move for a state of its belief")
    moves, move = CountedMoves.read(layer, labels.dictionary), labels.indices.to_numpy()
    rows.check(~moves.legal[move], "the move hides more than it may")
    made_in = _among(moves.states(), beliefs.states)[move]
    rows.check(made_in != beliefs.odds.items[case], "the state has no such move")
    stated = rows.labels("observation").cells
    shown = _among(moves.observations(), stated.dictionary)[move]
    rows.check(shown != stated.indices.to_numpy(), "the move shows another")
    if len(distinct(beliefs.node[case] * len(stated.dictionary) + shown)) > beliefs.node[-1] + 1:
        raise rows.fail("the moves of one node show different observations")
    return case, moves, move, mass[case] * probability


def _errors(layer: Layer, beliefs: _Beliefs) -> Floats:
    """[case] its distance from its node's medians, which no guess beats."""
    counts = read_counts(layer.positions, beliefs.states)[0]
    weights = np.array(layer.shape.weights, float)
    guess = medians(beliefs.odds, counts, weights, 2**62)
    return np.asarray(abs(counts[beliefs.odds.items] - guess[beliefs.node]) @ weights)


def _check_occupancy(rows: StageRows, policy: StageRows, played: Floats) -> None:
    columns = [list(map(part.labels, ("node", "state", "move"))) for part in (policy, rows)]
    example, case = distinct_cases(*columns[0])
    found, stated = among_cases(columns[1], [labels.take(example) for labels in columns[0]])
    occupancy = rows.numbers("occupancy")
    error = np.bincount(stated, occupancy[found], len(example)) - np.bincount(case, played)
    check_occupancy(rows.name, rows.stage, np.append(error, np.delete(occupancy, found)))


def _among(labels: pa.Array, known: pa.Array) -> Ints:
    """The position of each label, or -1."""
    coded = Labels.of(labels)
    return np.asarray(pc.index_in(coded.values, known).fill_null(-1), np.int64)[coded.codes]
