"""Both bounds again, from a game and stored controllers alone: no program, and no solver state."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats, Ints, Ragged, distinct, offsets, renumber
from feint.solver.observer import tables as names
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.controllers.nodes import (
    SURE,
    ObserverNodes,
    StageArrays,
    SwarmNodes,
    SwarmValues,
    alpha_vectors,
    lower_values,
    occupancy,
    with_opening,
)
from feint.solver.observer.model import Model
from feint.solver.observer.stored import StageRows, StageWords, check_occupancy

_ONLY = np.zeros(1, np.int64)


def _split(
    model: Model, tables: Mapping[str, pa.Table], name: str, first: int
) -> dict[int, StageRows]:
    stages = range(first, first + len(model.stages))
    return {rows.stage: rows for rows in StageRows.split(tables, name, stages)}


def verify_observer_controller(model: Model, tables: Mapping[str, pa.Table]) -> float:
    """The upper bound that the observer's tables prove. Fails unless the controller is complete."""
    fallbacks, guesses = (
        _split(model, tables, name, 0) for name in (names.OBSERVER_NODES, names.OBSERVER)
    )
    transitions = _split(model, tables, names.OBSERVER_TRANSITIONS, -1)
    alpha: Floats = np.zeros((1, 0))
    for t in reversed(range(len(model.stages))):
        nodes = _watches(model, fallbacks[t], guesses[t], transitions.get(t), len(alpha))
        alpha = alpha_vectors(StageArrays.of(model.stages[t]), nodes, nodes, alpha)
    first = transitions[-1]
    start = _lotteries(first, first.nodes("node", 1), first.nodes("next_node", len(alpha)), 1)
    return model.widen(0, start.weight @ alpha[start.items] @ model.prior).upper


def _watches(
    model: Model, listed: StageRows, guesses: StageRows, onward: StageRows | None, ahead: int
) -> ObserverNodes:
    stage, words, count = (
        model.stages[listed.stage],
        StageWords(model, listed.stage),
        len(listed.table),
    )
    fallback = np.full(count, -1)
    fallback[listed.nodes("node", count)] = listed.nodes("fallback", count)

    def keys(rows: StageRows) -> Ints:
        node = rows.nodes("node", count)
        return np.asarray(
            node * stage.observations + rows.indices("observation", words.observation)
        )

    known, reply = np.unique(keys(guesses), return_inverse=True)
    node, observation = np.divmod(known, stage.observations)
    replies = Ragged(offsets(np.bincount(node, minlength=count)), observation)
    if not count or (fallback < 0).any() or (replies.sizes[fallback] < stage.observations).any():
        raise listed.fail("a node has no fallback that replies to every observation")
    nexts = Distributions.pure(np.zeros(len(known), np.int64))
    if onward is not None:
        source = onward.find(known, keys(onward), "this node makes no guess on this observation")
        nexts = _lotteries(onward, source, onward.nodes("next_node", ahead), len(known))
    return ObserverNodes(
        replies,
        _lotteries(guesses, reply, guesses.indices("guess", words.guess), len(known)),
        nexts,
        fallback,
    )


def _lotteries(rows: StageRows, row: Ints, items: Ints, count: int) -> Distributions:
    probability, defined = rows.distributions(row, count)
    if not defined.all():
        raise rows.fail("rows are missing for a node")
    return Distributions.of_rows(row, items, probability, count)


def verify_swarm_controller(model: Model, tables: Mapping[str, pa.Table]) -> float:
    """The lower bound that the swarm's tables prove. Fails unless the occupancy is its own."""
    beliefs, moves = (_split(model, tables, name, 0) for name in (names.SWARM_BELIEFS, names.SWARM))
    links, stages = _split(model, tables, names.SWARM_TRANSITIONS, -1), with_opening(model)
    ahead, found = SwarmValues(Distributions.pure(_ONLY[:0]), np.zeros((0, 3))), []
    for t in reversed(range(-1, len(model.stages))):
        own = _own_play(model, beliefs[t], moves[t]) if t >= 0 else (Distributions.pure(_ONLY),) * 2
        states = model.stages[t + 1].states if t in links else 0
        found.append(SwarmNodes(*own, *_links(model, links.get(t), own[0].rows, len(ahead.worth))))
        worth = lower_values(StageArrays.of(stages[t + 1]), found[-1], ahead, states)
        if not np.isfinite(value := worth[:, SURE]).all():
            raise links[t].fail(
                f"node {value.argmin()} can get to a state for which it has no move"
            )
        ahead = SwarmValues(own[0], worth)
    masses = occupancy(stages, found[::-1])
    for t, rows in _split(model, tables, names.OCCUPANCY, 0).items():
        stage, played = model.stages[t], found[-2 - t].moves
        stored = rows.nodes("node", played.rows) * len(stage.reward) + rows.moves(
            StageWords(model, t)
        )
        keys = np.append(stored, played.owner * len(stage.reward) + played.items)
        error = np.append(rows.numbers("occupancy"), -masses[t + 1])
        check_occupancy(rows.name, t, np.bincount(renumber(keys)[1], error))
    return model.widen(ahead.worth[0, SURE], 0).lower


def _own_play(
    model: Model, beliefs: StageRows, moves: StageRows
) -> tuple[Distributions, Distributions]:
    """Each node's belief and moves."""
    stage, words = model.stages[beliefs.stage], StageWords(model, beliefs.stage)
    node, state = beliefs.nodes("node", len(beliefs.table)), beliefs.indices("state", words.state)
    count, held = int(node.max(initial=0)) + 1, distinct(node * stage.states + state)
    if len(held) < len(node):
        raise beliefs.fail("a node has two rows for one state")
    mover, move = moves.nodes("node", count), moves.moves(words)
    pair = moves.find(
        held, mover * stage.states + stage.state[move], "the node's belief rules this state out"
    )
    probability, defined = moves.distributions(pair, len(held))
    if not defined.all():
        raise moves.fail("a node has no move for a state of its belief")
    if len(distinct(mover * stage.observations + stage.shows[move])) > count:
        raise moves.fail("the moves of one node show different observations")
    return _lotteries(beliefs, node, state, count), Distributions.of_rows(
        mover, move, probability, count
    )


def _links(
    model: Model, rows: StageRows | None, count: int, ahead: int
) -> tuple[Distributions, Ints]:
    if rows is None:
        return Distributions(np.zeros(count + 1, np.int64), _ONLY[:0], np.zeros(0)), _ONLY[:0]
    stage, words = model.stages[rows.stage + 1], StageWords(model, rows.stage + 1)
    node, target = rows.nodes("node", count), rows.nodes("next_node", ahead)
    state = rows.indices("next_state", words.state)
    pairs, pair = np.unique(node * stage.states + state, return_inverse=True)
    links = Distributions.of_rows(node, target, rows.distributions(pair, len(pairs))[0], count)
    return links, state[np.lexsort((target, node))]
