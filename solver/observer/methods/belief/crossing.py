"""Crossing observer nodes, where the observation tells which *part* of the states play is in.

If no observation can be shown in two parts, the value is a sum over them. A node that replies as
one node in the first part and as another in the second then has the α of each in its own part. So n
nodes stand for n² or n³. That matters where a signal or a late report is kept in the state.

In this package a reply therefore draws a row of next nodes, one for each part. Only the answer
spells the rows out as nodes.
"""

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, kernel
from feint.solver.observer.controllers.nodes import ObserverNodes, StageArrays, alpha_vectors
from feint.solver.observer.model import Stage

MOST_PARTS, PART_BITS = 3, 21  # the programs pack a row of nodes into one integer


def state_parts(stage: Stage) -> Ints:
    """[state] its part. Parts with one state gain nothing, and join the first.

    A stage with many observations is one part, since a crossed node is stored with every reply.
    """
    if stage.observations >= stage.states:
        return np.zeros(stage.states, np.int64)
    component = _components(stage.state, stage.shows, stage.states, stage.observations)
    large = np.bincount(component) > 1
    return np.asarray(((np.cumsum(large) - 1) * large % MOST_PARTS)[component])


@kernel
def _components(state: Ints, shows: Ints, states: int, observations: int) -> Ints:
    """[state] the least state that a chain of shared observations links it to."""
    label, shown, changed = np.arange(states), np.full(observations, states), True
    while changed:
        changed = False
        for m in range(len(state)):
            changed |= label[state[m]] != shown[shows[m]]
            label[state[m]] = shown[shows[m]] = min(label[label[state[m]]], shown[shows[m]])
    return label


def leading_to(nodes: ObserverNodes, targets: Ints) -> ObserverNodes:
    return nodes._replace(transitions=nodes.transitions._replace(items=targets))


def crossed_alpha_vectors(
    stage: StageArrays, part: Ints, nodes: ObserverNodes, fallbacks: ObserverNodes, ahead: Floats
) -> Floats:
    """`alpha_vectors` of nodes whose replies draw rows. `part` is that of each next state."""
    own, usual = nodes.transitions.items, fallbacks.transitions.items
    if own.shape[1] > 1:
        ahead = np.ascontiguousarray(
            ahead[np.concatenate([own, usual])[:, part], np.arange(len(part))]
        )
        own, usual = np.arange(len(own)), len(own) + np.arange(len(usual))
    nodes, fallbacks = leading_to(nodes, own.ravel()), leading_to(fallbacks, usual.ravel())
    return alpha_vectors(stage, nodes, fallbacks, ahead)


def spelt_out(stage: StageArrays, part: Ints, nodes: ObserverNodes, rows: Ints) -> ObserverNodes:
    """A node for each row of this stage's nodes. Each lists all replies, as its own fallback."""
    count, observations = len(rows), stage.observations
    shown_in = np.empty(observations, np.int64)
    shown_in[stage.shows] = part[stage.state]
    source, observation = rows[:, shown_in].ravel(), np.tile(np.arange(observations), count)
    reply = nodes.replies.find(source, observation)
    reply = np.where(reply < 0, nodes.replies.start[nodes.fallback[source]] + observation, reply)
    return ObserverNodes(
        replies=Ragged(observations * np.arange(count + 1), observation),
        guesses=nodes.guesses.take(reply),
        transitions=nodes.transitions.take(reply),
        fallback=np.arange(count),
    )
