"""One layer of the swarm game (the paper's §2.2) as a stage of the general model.

A state counts the agents on each position. A *flow* sends them along the legs. A move is a flow
and the number hidden on each watched leg, so it shows the flow less those.
"""

from dataclasses import dataclass

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, kernel, offsets
from feint.solver.observer.model import Stage, assemble
from feint.solver.observer.swarm.counts import branch, rank_table, unrank, ways
from feint.solver.observer.swarm.layers import Shape


@dataclass(frozen=True)
class Built:
    """A stage, and the counts behind its indices."""

    stage: Stage
    states: Ints  # [state, position]
    guesses: Ints  # [guess, position]
    flows: Ints  # [flow, leg]
    flow: Ints  # [move]
    shown: Ints  # [observation, watched leg]
    ahead: Ints  # [next state, position]


def build_stage(shape: Shape, states: Ints, agents: int) -> Built:
    """Every move from these states."""
    flows, flow_state = _flows(shape, states)
    flow, shown_rank = _sightings(shape, flows, agents)
    shown_ranks, shows = np.unique(shown_rank, return_inverse=True)
    outcomes, chance, ahead = arrivals(shape, flows, agents)
    positions = len(shape.weights)
    guesses = unrank(np.arange(ways(positions, agents)), positions, agents)
    cost = np.zeros(len(flows))
    for leg, agents_on in zip(shape.legs, flows.T, strict=True):
        if leg.cost:
            cost += leg.cost * agents_on
    payoff = _errors(states, np.ascontiguousarray(guesses.T), np.array(shape.weights))
    stage, kept = assemble(flow_state[flow], shows, 0 - cost[flow], flow, outcomes, chance, payoff)
    shown = unrank(shown_ranks, sum(leg.watched for leg in shape.legs), agents)
    return Built(stage, states, guesses, np.ascontiguousarray(flows), flow[kept], shown, ahead)


def _flows(shape: Shape, states: Ints) -> tuple[Ints, Ints]:
    """[flow, leg] every way to send each position's agents along its legs; each flow's state."""
    legs = shape.legs
    state: Ints = np.arange(len(states))
    left: Ints = np.zeros(0, np.int64)
    choices: list[tuple[Ints | None, Ints]] = []
    for i, leg in enumerate(legs):
        if i == 0 or legs[i - 1].tail != leg.tail:
            left = states[state, leg.tail]
        if i + 1 == len(legs) or legs[i + 1].tail != leg.tail:
            choices.append((None, left))  # a position's last leg takes the rest
        else:
            parent, sent = branch(left + 1)
            state, left = state[parent], left[parent] - sent
            choices.append((parent, sent))
    flows = np.empty((len(state), len(legs)), np.int16, order="F")
    row: Ints = np.arange(len(state))
    for i, (back, sent) in reversed(list(enumerate(choices))):
        flows[:, i] = sent[row]
        row = row if back is None else back[row]
    return flows, state


def _sightings(shape: Shape, flows: Ints, agents: int) -> tuple[Ints, Ints]:
    """Every move, as its flow and the rank of what it shows."""
    watched = [i for i, leg in enumerate(shape.legs) if leg.watched]
    hide = np.array([min(shape.legs[i].hide, agents) for i in watched], np.int64)
    table = rank_table(len(watched), agents)
    onward = np.cumsum(table[::-1], axis=0)[::-1]  # from a leg to the last
    sent = flows[:, watched]
    row, used = np.nonzero(sent)  # few legs carry anyone, so go through each flow's own
    first = offsets(np.bincount(row, minlength=len(flows)))
    flow: Ints = np.arange(len(flows))
    total, rank = np.zeros((2, len(flows)), np.int64)
    for nth in range(np.diff(first).max()):
        leg = used[np.minimum(first[flow] + nth, len(used) - 1)]
        on_leg = sent[flow, leg] * (first[flow] + nth < first[flow + 1])
        parent, hidden = branch(np.minimum(on_leg, hide[leg]) + 1)
        flow, leg, before = flow[parent], leg[parent], total[parent]
        total = before + on_leg[parent] - hidden
        rank = rank[parent] + onward[leg, total] - onward[leg, before]
    return flow, rank


def arrivals(shape: Shape, flows: Ints, agents: int) -> tuple[Ragged, Floats, Ints]:
    """Each flow's distribution over the next states, and those states."""
    if not shape.ahead:
        nowhere = Ragged(np.zeros(len(flows) + 1, np.int64), np.zeros(0, np.int64))
        return nowhere, np.zeros(0), np.zeros((1, 0), np.int16)
    flow: Ints = np.arange(len(flows))
    total, rank = np.zeros((2, len(flows)), np.int64)
    chance = np.ones(len(flows))
    for position, adds in enumerate(rank_table(shape.ahead, agents)):
        for i, leg in enumerate(shape.legs):
            if leg.head != position or leg.loss == 1:
                continue
            arrived = flows[:, i][flow]
            if leg.loss:
                parent, lost = branch(arrived + 1)
                chance = chance[parent] * _binomial(agents, leg.loss)[arrived[parent], lost]
                flow, total, rank = flow[parent], total[parent], rank[parent]
                arrived = arrived[parent] - lost
            total = total + arrived
        rank = rank + adds[total]
    possible = chance > 0
    ranks, successor = np.unique(rank[possible], return_inverse=True)
    pairs, pair = np.unique(flow[possible] * len(ranks) + successor, return_inverse=True)
    outcomes = Ragged(offsets(np.bincount(pairs // len(ranks))), pairs % len(ranks))
    return outcomes, np.bincount(pair, chance[possible]), unrank(ranks, shape.ahead, agents)


def _binomial(agents: int, loss: float) -> Floats:
    """[sent, lost] the chance of losing so many."""
    table = np.zeros((agents + 1, agents + 1))
    table[0, 0] = 1
    for sent in range(agents):
        table[sent + 1] = (1 - loss) * table[sent]
        table[sent + 1, 1:] += loss * table[sent, :-1]
    return table


@kernel
def _errors(states: Ints, guesses: Ints, weights: Floats) -> Floats:
    """[state, guess] the weighted L1 error, from states[state, x] and guesses[x, guess]."""
    errors, if_empty = np.zeros((len(states), guesses.shape[1])), np.zeros(guesses.shape[1])
    for x in range(len(weights)):
        for g in range(len(if_empty)):
            if_empty[g] += weights[x] * guesses[x, g]
    for s in range(len(states)):
        for x in range(len(weights)):
            for g in range(len(if_empty) if states[s, x] else 0):
                errors[s, g] += weights[x] * (abs(states[s, x] - guesses[x, g]) - guesses[x, g])
        for g in range(len(if_empty)):
            errors[s, g] += if_empty[g]
    return errors
