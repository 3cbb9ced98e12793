"""Each side's bound again, from the game and that side's stored controller alone.

Both are backward passes over the stages, which need no linear program and no solver state.
"""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats, Ints, Ragged, distinct, renumber
from feint.solver.observer import tables as names
from feint.solver.observer.controllers.distributions import NONE, ONLY, Distributions
from feint.solver.observer.controllers.nodes import (
    NO_VALUES,
    ObserverNodes,
    StageArrays,
    SwarmNodes,
    alpha_vectors,
    lower_values,
    occupancy,
    with_opening,
)
from feint.solver.observer.model import Model
from feint.solver.observer.stored import StageRows, StageWords, check_occupancy

_SURE = Distributions.pure(ONLY)
_OPENING = SwarmNodes(beliefs=_SURE, moves=_SURE, transitions=_SURE, next_state=NONE)


def verify_observer_controller(model: Model, tables: Mapping[str, pa.Table]) -> float:
    """The upper bound that the observer's tables prove. Fails unless the controller is complete."""
    fallbacks = _by_stage(model, tables, names.OBSERVER_NODES)
    guesses = _by_stage(model, tables, names.OBSERVER)
    transitions = _by_stage(model, tables, names.OBSERVER_TRANSITIONS, first=-1)
    alpha: Floats = np.zeros((1, 0))
    for t in reversed(range(len(model.stages))):
        nodes = _observer_nodes(model, fallbacks[t], guesses[t], transitions.get(t), len(alpha))
        alpha = alpha_vectors(StageArrays.of(model.stages[t]), nodes, nodes, alpha)
    first = transitions[-1]
    start = _lotteries(first, first.nodes("node", 1), first.nodes("next_node", len(alpha)), 1)
    return model.widen(0, start.weight @ alpha[start.items] @ model.prior).upper


def verify_swarm_controller(model: Model, tables: Mapping[str, pa.Table]) -> float:
    """The lower bound that the swarm's tables prove. Fails unless the occupancy is its own."""
    beliefs = _by_stage(model, tables, names.SWARM_BELIEFS)
    moves = _by_stage(model, tables, names.SWARM)
    transitions = _by_stage(model, tables, names.SWARM_TRANSITIONS, first=-1)
    stages, controller = with_opening(model), []
    lower, next_beliefs, next_states = NO_VALUES, Distributions.pure(NONE), 0
    for t, stage in reversed(list(enumerate(stages, start=-1))):
        nodes = _swarm_nodes(model, beliefs[t], moves[t]) if t >= 0 else _OPENING
        if t in transitions:
            nodes = _with_transitions(model, nodes, transitions[t], next_beliefs.rows)
        lower = lower_values(StageArrays.of(stage), nodes, next_beliefs, lower, next_states)
        if not np.isfinite(lower.value).all():
            node = lower.value.argmin()
            raise transitions[t].fail(f"node {node} can get to a state for which it has no move")
        next_beliefs, next_states = nodes.beliefs, stage.states
        controller.append(nodes)
    controller.reverse()
    masses = occupancy(stages, controller)
    for t, rows in _by_stage(model, tables, names.OCCUPANCY).items():
        width, made = len(model.stages[t].reward), controller[t + 1].moves
        stored = rows.nodes("node", made.rows) * width + rows.moves(StageWords(model, t))
        keys = np.append(stored, made.owner * width + made.items)
        error = np.append(rows.numbers("occupancy"), -masses[t + 1])
        check_occupancy(rows.name, t, np.bincount(renumber(keys)[1], error))
    return model.widen(lower.value[0], 0).lower


def _by_stage(
    model: Model, tables: Mapping[str, pa.Table], name: str, first: int = 0
) -> dict[int, StageRows]:
    stages = range(first, first + len(model.stages))
    return {rows.stage: rows for rows in StageRows.split(tables, name, stages)}


def _lotteries(rows: StageRows, row: Ints, items: Ints, count: int) -> Distributions:
    probability, defined = rows.distributions(row, count)
    if not defined.all():
        raise rows.fail("rows are missing for a node")
    return Distributions.of_rows(row, items, probability, count)


def _observer_nodes(
    model: Model, nodes: StageRows, guesses: StageRows, transitions: StageRows | None, ahead: int
) -> ObserverNodes:
    """One stage's nodes. The next stage has `ahead` of them."""
    words, count = StageWords(model, nodes.stage), len(nodes.table)
    observations, fallback = model.stages[nodes.stage].observations, np.full(count, -1)
    fallback[nodes.nodes("node", count)] = nodes.nodes("fallback", count)

    def keys(rows: StageRows) -> Ints:
        node = rows.nodes("node", count)
        return np.asarray(node * observations + rows.indices("observation", words.observation))

    known, reply = np.unique(keys(guesses), return_inverse=True)
    replies = Ragged.of_pairs(known // observations, known % observations, count)
    if not count or (fallback < 0).any() or (replies.sizes[fallback] < observations).any():
        raise nodes.fail("a node has no fallback that replies to every observation")
    guess = _lotteries(guesses, reply, guesses.indices("guess", words.guess), len(known))
    then = Distributions.pure(np.zeros(len(known), np.int64))
    if transitions is not None:
        problem = "this node makes no guess on this observation"
        reply = transitions.find(known, keys(transitions), problem)
        then = _lotteries(transitions, reply, transitions.nodes("next_node", ahead), len(known))
    return ObserverNodes(replies=replies, guesses=guess, transitions=then, fallback=fallback)


def _swarm_nodes(model: Model, beliefs: StageRows, moves: StageRows) -> SwarmNodes:
    """One stage's nodes, without transitions."""
    stage, words = model.stages[beliefs.stage], StageWords(model, beliefs.stage)
    node, state = beliefs.nodes("node", len(beliefs.table)), beliefs.indices("state", words.state)
    count, possible = int(node.max(initial=0)) + 1, distinct(node * stage.states + state)
    if len(possible) < len(node):
        raise beliefs.fail("a node has two rows for one state")
    mover, move = moves.nodes("node", count), moves.moves(words)
    problem = "the node's belief rules this state out"
    pair = moves.find(possible, mover * stage.states + stage.state[move], problem)
    probability, defined = moves.distributions(pair, len(possible))
    if not defined.all():
        raise moves.fail("a node has no move for a state of its belief")
    if len(distinct(mover * stage.observations + stage.shows[move])) > count:
        raise moves.fail("the moves of one node show different observations")
    return SwarmNodes(
        beliefs=_lotteries(beliefs, node, state, count),
        moves=Distributions.of_rows(mover, move, probability, count),
        transitions=Distributions.of_rows(NONE, NONE, np.zeros(0), count),
        next_state=NONE,
    )


def _with_transitions(model: Model, nodes: SwarmNodes, rows: StageRows, ahead: int) -> SwarmNodes:
    count, states = nodes.beliefs.rows, model.stages[rows.stage + 1].states
    node, target = rows.nodes("node", count), rows.nodes("next_node", ahead)
    state = rows.indices("next_state", StageWords(model, rows.stage + 1).state)
    pairs, pair = np.unique(node * states + state, return_inverse=True)
    probability = rows.distributions(pair, len(pairs))[0]
    transitions = Distributions.of_rows(node, target, probability, count)
    return nodes._replace(transitions=transitions, next_state=state[np.lexsort((target, node))])
