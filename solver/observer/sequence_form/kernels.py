"""The forward and backward passes over a slice: all the arithmetic of the explicit methods.

The swarm decides at *nodes* (stage, memory, state), and a *decision* is a node with one of its
moves. The observer decides at information sets, and a *choice* is one with one of its guesses. An
information set's *support* is the states that it leaves possible, and it has a *slot* for each.

Two vectors have an entry for each node and each slot. The forward pass fills `reach` with the
probability that play gets there. The backward pass fills `value` with what the swarm earns from
there on, where decision d has the action value

    q[d] = reward[d] + value[slot[d]] + Σ chance · value[successor].

A policy is weights that need not sum to 1. It plays in proportion, or uniformly if all are 0.
Indices are unsigned, which spares numba a test for negative ones, and shifts rely on wrap-around.
The kernels that prove a bound move each reward and payoff against it by `MARGIN` of its size.

Work comes as a list of *tasks*, which the two kernels at the end go through on a team of threads.
`gpu.py` compiles the same tasks for a GPU, with its own `_unit`, `_room`, `_add`, `_mark` and
`_is_reached`.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from feint.solver.core.arrays import Flags, Floats, Ints, inlined, kernel, pasted, team_kernel
from feint.solver.core.teams import claim, finish
from feint.solver.observer.model import MARGIN

if TYPE_CHECKING:
    Index = int
else:
    Index = np.uint64
ZERO, ONE = Index(0), Index(1)
_WORST_LOSS = 1e30  # regret stays finite in float32

# The kinds of task, and the range that each is given.
CLEAR = 0  # entries: their reach becomes the prior, or else 0
MERGE = 1  # entries: they get the reach that forward tasks have added to copies of them
FORWARD = 2  # units of one stage: their reach is carried on
EVALUATE = 3  # information sets: their slots get the values of the observer's policy
OBSERVER = 4  # information sets: the observer responds, or matches regrets
BACKWARD = 5  # units of one stage: the swarm does, and their nodes get values
SETTLE_SWARM = 6  # units: the average is made ready for a certificate
SETTLE_OBSERVER = 7  # information sets: likewise
ADD = 8  # positions in a policy: it is added to a multiple of the output


class SwarmArrays(NamedTuple):
    """The swarm's decisions. Like memories share one *pattern* of nodes and decisions.

    A memory's shifts, added to its pattern's indices, give its own places in the arrays.
    """

    pattern: Ints  # [memory]
    node_shift: Ints  # [memory] pattern node -> vector
    decision_shift: Ints  # [memory] pattern decision -> policy
    slot_shift: Ints  # [memory] slot -> vector
    target_shift: Ints  # [memory] target -> vector
    first_node: Ints  # [pattern + 1]
    first_decision: Ints  # [pattern node + 1]
    reward: Floats  # [pattern decision], with the payoff of a forced guess
    slot: Ints  # [pattern decision] 0, whose value stays 0, where the guess is forced
    target: Ints  # [pattern decision] its first successor
    chance: Floats  # [pattern decision] of that successor
    first_other: Ints  # [pattern decision + 1] its other successors
    other_target: Ints
    other_chance: Floats


class ObserverArrays(NamedTuple):
    """The information sets at which more than one guess is worth making."""

    support: Ints  # [infoset]
    first_slot: Ints  # [infoset] in the vectors
    first_choice: Ints  # [infoset] in the policy
    first_state: Ints  # [support + 1]
    row: Ints  # [state of a support] where its payoffs start
    first_guess: Ints  # [support + 1]
    guess: Ints  # [guess of a support] its column among the payoffs
    payoff: Floats


class Coefficients(NamedTuple):
    """One iteration's coefficients of discounted, predictive regret matching."""

    keep_positive: float  # the discount on positive regret
    keep_negative: float  # and on negative regret
    optimism: float  # how much of the latest regret is expected to recur
    scale: float  # counts regret in typical payoffs, which keeps it within float32's range
    most_gain: float  # so that one try of a prohibitive action cannot outweigh all later regret
    weight: float  # in the average
    weight_before: float  # the sum of the earlier weights
    everywhere: float  # 1 to update unreached memories too, or else 0
    least: float  # the share of a node's top weight under which the average drops an action


class ObserverRegrets(NamedTuple):
    """The observer's regret minimiser at each information set."""

    regret: Floats  # [choice]
    policy: Floats  # [choice]
    average: Floats  # [choice]
    averaged_to: Floats  # [infoset] the total weight at its last update of the average
    was_reached: Flags  # [infoset] in the last iteration


class SwarmRegrets(NamedTuple):
    """The swarm's regret minimiser at each node."""

    regret: Floats  # [decision]
    policy: Floats  # [decision]
    average: Floats  # [decision]


class Workspace(NamedTuple):
    """What all tasks share. A *unit* is a memory on the CPU, and one of its nodes on a GPU."""

    swarm: SwarmArrays
    observer: ObserverArrays
    memory: Ints  # [unit]
    node: Ints  # [unit] in the memory's pattern; not used on the CPU
    prior: Floats  # of the first entries
    reach: Floats  # [entry], and then the copies or, on a GPU, the memories' marks
    value: Floats  # [entry]


class Task(NamedTuple):
    """Forward tasks that run at once and lead to the same entries each add to a copy of those."""

    kind: Index
    first: Index
    end: Index
    shift: Index = 0  # from an entry to the copy that is added to, or to the first one to merge
    slot_shift: Index = 0  # the same for slots, which only a user's memories share
    stride: Index = 0  # from one copy to the next
    copies: Index = 0  # to merge


class Response(NamedTuple):
    """What the tasks of `respond` are told."""

    store: bool = False  # whether the best responses go in the output
    rounder: float = 0.0  # see `_forward`
    weight: float = 0.0  # in FORWARD, of the occupancy that is added to the output; in ADD, of that
    margin: float = MARGIN  # in EVALUATE


@inlined
def _unit(
    side: SwarmArrays, memories: Ints, nodes: Ints, unit: Index
) -> tuple[Index, Index, Index]:
    """A unit's memory, and the first and the end of its nodes."""
    memory = Index(memories[unit])
    pattern = side.pattern[memory]
    return memory, side.first_node[pattern], side.first_node[pattern + ONE]


@inlined
def _room(action: Index) -> Index:
    """Where in `q` the values of the actions from this one on may go. A thread has its own `q`."""
    return ZERO


@inlined
def _add(reach: Floats, entry: Index, flow: float) -> None:
    """Tasks that run at once never add to the same entry."""
    reach[entry] += flow


@inlined
def _mark(reach: Floats, memory: Index) -> None:
    """Note that play gets to a memory, where `_is_reached` needs that."""


@inlined
def _is_reached(work: Workspace, memory: Index, first_node: Index, end_node: Index) -> bool:
    """Whether play gets to a unit's memory. The unit has all the memory's nodes."""
    return _total(work.reach, work.swarm.node_shift[memory] + first_node, end_node - first_node) > 0


@inlined
def _with_margin(term: float, margin: float) -> float:
    return term + margin * abs(term) if margin else term


@kernel
def scatter(vector: Floats, entries: Ints, arriving: Floats, keep: float) -> None:
    """Add another shard's numbers to these entries if `keep` is 1, or replace them if it is 0."""
    for i in range(len(entries)):
        vector[Index(entries[i])] = keep * vector[Index(entries[i])] + arriving[i]


@inlined
def _clear_or_merge(task: Task, reach: Floats, prior: Floats, rounder: float) -> None:
    if task.kind == CLEAR:
        for entry in range(task.first, task.end):
            reach[entry] = 0.0
        for entry in range(task.first, min(task.end, Index(len(prior)))):
            reach[entry] = (prior[entry] + rounder) - rounder
    for copy in range(task.copies):
        shift = task.shift + copy * task.stride
        for entry in range(task.first, task.end):
            reach[entry] += reach[shift + entry]
            reach[shift + entry] = 0.0


@pasted
def _forward(
    work: Workspace, task: Task, policy: Floats, rounder: float, average: Floats, weight: float
) -> float:
    """Carry `reach` through some units, and return the rewards that they earn in expectation.

    `weight` times each decision's occupancy is added to `average`. Adding and subtracting a
    `rounder` of 1 rounds a probability to a multiple of 2^-52. Sums of those are exact in any
    order, so `reach` is then the same bit for bit however the work is shared. 0 does nothing.
    """
    side, reach, earned = work.swarm, work.reach, 0.0
    for unit in range(task.first, task.end):
        memory, first_node, end_node = _unit(side, work.memory, work.node, unit)
        subtotal = 0.0
        for node in range(first_node, end_node):
            here = reach[side.node_shift[memory] + node]
            if here == 0:
                continue
            _mark(reach, memory)
            shift, slots = side.decision_shift[memory], side.slot_shift[memory] + task.slot_shift
            targets = side.target_shift[memory] + task.shift
            first, end = side.first_decision[node], side.first_decision[node + ONE]
            total = _total(policy, shift + first, end - first)
            even = 0.0 if total > 0 else here / (end - first)
            scale = here / total if total > 0 else 0.0
            for d in range(first, end):
                flow = (np.float64(policy[shift + d]) * scale + even + rounder) - rounder
                if flow == 0:
                    continue
                if weight:
                    average[shift + d] += weight * flow
                subtotal += flow * _with_margin(side.reward[d], -MARGIN)
                _add(reach, slots + side.slot[d], flow)
                _add(reach, targets + side.target[d], (flow * side.chance[d] + rounder) - rounder)
                for k in range(side.first_other[d], side.first_other[d + ONE]):
                    share = (flow * side.other_chance[k] + rounder) - rounder
                    _add(reach, targets + side.other_target[k], share)
        earned += subtotal
    return earned


@inlined
def _action_values(
    side: SwarmArrays,
    memory: Index,
    first: Index,
    end: Index,
    value: Floats,
    q: Floats,
    margin: float,
) -> Index:
    """The values of some decisions of a memory's pattern. Decision d's is at q[result + d]."""
    slots, targets = side.slot_shift[memory], side.target_shift[memory]
    at = _room(side.decision_shift[memory] + first) - first
    for d in range(first, end):
        ahead = side.chance[d] * value[targets + side.target[d]]
        q[at + d] = _with_margin(side.reward[d], margin) + value[slots + side.slot[d]] + ahead
    if side.first_other[first] != side.first_other[end]:
        for d in range(first, end):
            for k in range(side.first_other[d], side.first_other[d + ONE]):
                q[at + d] += side.other_chance[k] * value[targets + side.other_target[k]]
    return at


@inlined
def _match_regrets(
    q: Floats,
    at: Index,
    count: Index,
    regret: Floats,
    policy: Floats,
    to: Index,
    step: Coefficients,
) -> float:
    """One step of regret matching for `count` actions, whose values start at q[at].

    Their regrets and policy start at `to`. Returns the expected value under the new policy.
    """
    total = expected = np.float64(0)
    for i in range(count):
        total += policy[to + i]
        expected += policy[to + i] * q[at + i]
    before = expected / total
    total = expected = np.float64(0)
    for i in range(count):
        gain, old = (q[at + i] - before) * step.scale, np.float64(regret[to + i])
        gain = min(max(gain, -_WORST_LOSS), step.most_gain)
        new = old * (step.keep_positive if old > 0 else step.keep_negative) + gain
        regret[to + i] = new
        policy[to + i] = max(max(new, new * step.keep_negative) + step.optimism * gain, 0.0)
        total += policy[to + i]
        expected += policy[to + i] * q[at + i]
    if total > 0:
        return expected / total
    best = _greatest(q, at, count)  # with no regret, play the best actions evenly
    for i in range(count):
        policy[to + i] = 1.0 if q[at + i] == best else 0.0
    return best


@inlined
def _greatest(q: Floats, at: Index, count: Index) -> float:
    best: float = q[at]
    for i in range(count):
        best = max(best, q[at + i])
    return best


@inlined
def _total(weights: Floats, first: Index, count: Index) -> float:
    total = np.float64(0)
    for i in range(count):
        total += weights[first + i]
    return total


@inlined
def compensated(total: float, lost: float, term: float) -> tuple[float, float]:
    """A step of Kahan's sum, for where there are millions of terms."""
    term -= lost
    return total + term, (total + term - total) - term


@inlined
def _store_argmax(
    q: Floats, at: Index, count: Index, best: float, response: Floats, to: Index
) -> None:
    """Store the pure policy that plays the first action whose value is `best`."""
    left = 1.0
    for i in range(count):
        response[to + i] = left if q[at + i] == best else 0.0
        left -= response[to + i]


@inlined
def _guess_values(
    side: ObserverArrays, infoset: Index, reach: Floats, q: Floats, margin: float
) -> tuple[Index, Index]:
    """The guesses' counterfactual values to the observer: where they start in q, and how many."""
    support, at = side.support[infoset], _room(side.first_choice[infoset])
    first, states = side.first_guess[support], side.first_state[support]
    count: Index = side.first_guess[support + ONE] - first
    for i in range(count):
        q[at + i] = 0.0
    for s in range(states, side.first_state[support + ONE]):
        here, row = reach[side.first_slot[infoset] + s - states], side.row[s]
        if here != 0:
            for i in range(count):
                q[at + i] -= here * _with_margin(side.payoff[row + side.guess[first + i]], margin)
    return at, count


@inlined
def _evaluate_infoset(
    side: ObserverArrays, infoset: Index, policy: Floats, value: Floats, margin: float
) -> None:
    """Set the values of an information set's slots to what the policy pays in each state."""
    support, to = side.support[infoset], side.first_choice[infoset]
    first, states = side.first_guess[support], side.first_state[support]
    count, end = side.first_guess[support + ONE] - first, side.first_state[support + ONE]
    slots, total = side.first_slot[infoset] - states, _total(policy, to, count)
    for s in range(states, end):
        value[slots + s] = 0.0
    for i in range(count):
        if policy[to + i] > 0 or total == 0:
            share = policy[to + i] / total if total > 0 else 1 / count
            for s in range(states, end):
                paid = side.payoff[side.row[s] + side.guess[first + i]]
                value[slots + s] += share * _with_margin(paid, margin)


@inlined
def _update_average(
    side: ObserverArrays, infoset: Index, regrets: ObserverRegrets, weight: float
) -> Index:
    """Add the policy to the average, with the weight of all iterations since it last changed."""
    support, to = side.support[infoset], side.first_choice[infoset]
    count: Index = side.first_guess[support + ONE] - side.first_guess[support]
    scale = (weight - regrets.averaged_to[infoset]) / _total(regrets.policy, to, count)
    regrets.averaged_to[infoset] = weight
    for i in range(count):
        regrets.average[to + i] += scale * regrets.policy[to + i]
    return count


@inlined
def _trim(weights: Floats, first: Index, count: Index, least: float) -> None:
    """Drop the actions with under `least` of the top weight."""
    bar = least * _greatest(weights, first, count)
    for i in range(count):
        weights[first + i] = 0.0 if weights[first + i] < bar else weights[first + i]


@pasted
def _update_swarm(
    work: Workspace, task: Task, q: Floats, regrets: SwarmRegrets, step: Coefficients
) -> None:
    """One step of regret matching at each swarm node, on its action values."""
    side, start = work.swarm, work.swarm.first_decision
    for unit in range(task.first, task.end):
        memory, first_node, end_node = _unit(side, work.memory, work.node, unit)
        if not (step.everywhere or _is_reached(work, memory, first_node, end_node)):
            continue
        at = _action_values(side, memory, start[first_node], start[end_node], work.value, q, 0.0)
        for node in range(first_node, end_node):
            first, count = start[node], start[node + ONE] - start[node]
            expected, to = q[at + first], side.decision_shift[memory] + first
            if count > ONE:
                expected = _match_regrets(
                    q, at + first, count, regrets.regret, regrets.policy, to, step
                )
            work.value[side.node_shift[memory] + node] = expected


@inlined
def _update_observer(
    work: Workspace, task: Task, q: Floats, regrets: ObserverRegrets, step: Coefficients
) -> None:
    """One step of regret matching at each information set, and the new values of its slots.

    An unreached one has no regret to add. It is updated once more, to drop its optimistic term.
    """
    side = work.observer
    for infoset in range(task.first, task.end):
        if task.kind == OBSERVER:
            support, to = side.support[infoset], side.first_choice[infoset]
            states = side.first_state[support + ONE] - side.first_state[support]
            reached = _total(work.reach, side.first_slot[infoset], states) > 0
            if not (reached or regrets.was_reached[infoset]):
                continue
            regrets.was_reached[infoset] = reached
            _update_average(side, infoset, regrets, step.weight_before)
            at, count = _guess_values(side, infoset, work.reach, q, 0.0)
            _match_regrets(q, at, count, regrets.regret, regrets.policy, to, step)
        _evaluate_infoset(side, infoset, regrets.policy, work.value, 0.0)


@inlined
def _settle(
    work: Workspace, task: Task, average: Floats, regrets: ObserverRegrets, step: Coefficients
) -> None:
    """Bring a player's average up to date with a step, and trim it."""
    side, start, weight = work.swarm, work.swarm.first_decision, step.weight_before + step.weight
    for item in range(task.first, task.end):
        if task.kind == SETTLE_OBSERVER:
            count = _update_average(work.observer, item, regrets, weight)
            _trim(regrets.average, work.observer.first_choice[item], count, step.least)
            continue
        memory, first_node, end_node = _unit(side, work.memory, work.node, item)
        for node in range(first_node, end_node):
            to = side.decision_shift[memory] + start[node]
            _trim(average, to, start[node + ONE] - start[node], step.least)


@pasted
def regret_task(
    work: Workspace,
    task: Task,
    q: Floats,
    swarm: SwarmRegrets,
    observer: ObserverRegrets,
    steps: Floats,
    i: int,
) -> None:
    """Do a task of regret matching. Row i of `steps` has the iteration's coefficients."""
    s = steps[i]
    step = Coefficients(s[0], s[1], s[2], s[3], s[4], s[5], s[6], s[7], s[8])
    if task.kind in (CLEAR, MERGE):
        _clear_or_merge(task, work.reach, work.prior, np.float64(1))
    elif task.kind == FORWARD:
        _forward(work, task, swarm.policy, 1.0, swarm.average, step.weight)
    elif task.kind in (EVALUATE, OBSERVER):
        _update_observer(work, task, q, observer, step)
    elif task.kind == BACKWARD:
        _update_swarm(work, task, q, swarm, step)
    else:
        _settle(work, task, swarm.average, observer, step)


@pasted
def _swarm_best_response(
    work: Workspace, task: Task, q: Floats, response: Floats, store: bool
) -> None:
    """By backward induction."""
    side, start = work.swarm, work.swarm.first_decision
    for unit in range(task.first, task.end):
        memory, first_node, end_node = _unit(side, work.memory, work.node, unit)
        at = _action_values(side, memory, start[first_node], start[end_node], work.value, q, MARGIN)
        for node in range(first_node, end_node):
            first, count = start[node], start[node + ONE] - start[node]
            work.value[side.node_shift[memory] + node] = best = _greatest(q, at + first, count)
            if store:
                to = side.decision_shift[memory] + first
                _store_argmax(q, at + first, count, best, response, to)


@inlined
def _observer_best_response(
    work: Workspace, task: Task, q: Floats, response: Floats, store: bool
) -> float:
    """What it pays."""
    side, paid, lost = work.observer, 0.0, 0.0
    for infoset in range(task.first, task.end):
        at, count = _guess_values(side, infoset, work.reach, q, -MARGIN)
        best = _greatest(q, at, count)
        if store:
            _store_argmax(q, at, count, best, response, side.first_choice[infoset])
        paid, lost = compensated(paid, lost, -best)
    return paid


@pasted
def response_task(
    work: Workspace, task: Task, q: Floats, policy: Floats, output: Floats, how: Response
) -> float:
    """Do a task of a best response to a float64 policy, and return its terms of a lower bound."""
    if task.kind == FORWARD:
        return _forward(work, task, policy, how.rounder, output, how.weight)
    if task.kind == OBSERVER:
        return _observer_best_response(work, task, q, output, how.store)
    if task.kind == BACKWARD:
        _swarm_best_response(work, task, q, output, how.store)
    elif task.kind in (CLEAR, MERGE):
        _clear_or_merge(task, work.reach, work.prior, how.rounder)
    elif task.kind == EVALUATE:
        for infoset in range(task.first, task.end):
            _evaluate_infoset(work.observer, infoset, policy, work.value, how.margin)
    else:
        for i in range(task.first, task.end):
            output[i] = how.weight * output[i] + policy[i]
    return 0.0


@inlined
def _task(tasks: Ints, i: int) -> Task:
    row = tasks[i]
    return Task(row[0], row[1], row[2], row[3], row[4], row[5], row[6])


@team_kernel
def match_regrets(
    q: Floats,
    counters: Ints,
    tasks: Ints,
    after: Ints,
    work: Workspace,
    swarm: SwarmRegrets,
    observer: ObserverRegrets,
    steps: Floats,
) -> None:
    """One thread's part in doing all the tasks once for each step."""
    while True:
        number = claim(counters, after, len(steps))
        if number < 0:
            return
        task = _task(tasks, number % len(tasks))
        regret_task(work, task, q, swarm, observer, steps, number // len(tasks))
        finish(counters)


@team_kernel
def respond(
    q: Floats,
    counters: Ints,
    tasks: Ints,
    after: Ints,
    work: Workspace,
    policy: Floats,
    output: Floats,
    how: Response,
    terms: Floats,
) -> None:
    """One thread's part in doing all the tasks, whose results go in `terms`."""
    while True:
        number = claim(counters, after, 1)
        if number < 0:
            return
        terms[number] = response_task(work, _task(tasks, number), q, policy, output, how)
        finish(counters)
