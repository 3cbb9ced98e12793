"""The compiled loops over a model's arrays: attractors, backups, sweeps and sampled runs."""

import math
from typing import Any

import numpy as np

from feint.solver.arrays import Flags, Floats, Ints, inlined, kernel

LEAST = 1e-300  # no allowed action's probability underflows to 0, so play can always end


@kernel
def attract(
    backwards: tuple[Ints, Ints, Ints, Ints],
    live: Flags,  # [cell]
    cell_option: Ints,
    option_state: Ints,
    need: Ints,  # [state], counted down
    hit: Flags,  # [option], filled in
    queue: Ints,  # [state], the first `count` filled, with a need of 0
    count: int,
    depth: Ints,  # [state], filled in with the steps from those first states
) -> int:
    """Add each state once `need` of its options have a live cell that can enter the queue."""
    draw_start, draws, cell_start, cells = backwards
    seen = np.zeros(len(cell_start), np.bool_)
    head = 0
    while head < count:
        for i in range(draw_start[queue[head]], draw_start[queue[head] + 1]):
            if seen[draws[i]]:
                continue
            seen[draws[i]] = True
            for j in range(cell_start[draws[i]], cell_start[draws[i] + 1]):
                option = cell_option[cells[j]]
                if live[cells[j]] and not hit[option]:
                    hit[option] = True
                    need[option_state[option]] -= 1
                    if need[option_state[option]] == 0:
                        queue[count] = option_state[option]
                        depth[queue[count]] = depth[queue[head]] + 1
                        count += 1
        head += 1
    return count


@kernel
def expect(start: Ints, to: Ints, p: Floats, likeliest: Ints, value: Floats, out: Floats) -> None:
    """Each draw's expected value as out[draw] = (base, offset, the size of the offset's terms).

    The base is the value of its likeliest state. Differences from it stay exact where a state is
    left with a chance of 1e-300.
    """
    for draw in range(len(likeliest)):
        base, offset, size = value[likeliest[draw]], 0.0, 0.0
        for i in range(start[draw], start[draw + 1]):
            term = p[i] * (value[to[i]] - base)
            offset += term
            size += abs(term)
        out[draw, 0], out[draw, 1], out[draw, 2] = base, offset, size


@kernel
def gains(
    cell_draw: Ints,
    cell_own: Ints,
    cell_other: Ints,
    other_policy: Floats,
    own_value: Floats,  # [own option], the value of its state
    expected: Floats,
    gain: Floats,
    size: Floats,
) -> None:
    """Add up each option's expected change of value, and the size of that sum's terms."""
    for cell in range(len(cell_draw)):
        weight = other_policy[cell_other[cell]]
        if weight > 0:
            draw, own = cell_draw[cell], cell_own[cell]
            jump = expected[draw, 0] - own_value[own]
            gain[own] += weight * (jump + expected[draw, 1])
            size[own] += weight * (abs(jump) + expected[draw, 2])


@inlined
def _tilt(z: Floats, along: Floats, step: float, x: Floats, n: int) -> float:
    """Set x ∝ exp(z - step * along), and return the logarithm of the sum."""
    top = 0
    for a in range(n):
        x[a] = z[a] - step * along[a]
        if x[a] > x[top]:
            top = a
    peak, rest = x[top], 0.0
    for a in range(n):
        if a != top:
            x[a] = math.exp(x[a] - peak)
            rest += x[a]
    x[top], scale = 1.0, 1 / (1 + rest)
    for a in range(n):
        x[a] *= scale
    return float(peak + math.log1p(rest))


@inlined
def _newton_direction(
    q: Floats, x: Floats, g: Floats, face: Ints, k: int, n: int, h: Floats, d: Floats
) -> None:
    """The Newton step d[:k] that moves weight from the reply face[k] to the replies face[:k]."""
    last = face[k]
    for i in range(k):
        d[i] = g[face[i]] - g[last]
    for i in range(k):
        for j in range(k):
            total = 0.0
            for a in range(n):  # the Hessian is minus the covariance of the replies' payoffs
                total += (
                    x[a] * (q[face[i], a] - q[last, a] - d[i]) * (q[face[j], a] - q[last, a] - d[j])
                )
            h[i, j] = total
        h[i, i] += 1e-12 * (h[i, i] + abs(d[i])) + 1e-150
    for i in range(k):
        for j in range(i + 1, k):
            factor = h[j, i] / h[i, i]
            d[j] -= factor * d[i]
            for column in range(i, k):
                h[j, column] -= factor * h[i, column]
    for i in range(k - 1, -1, -1):
        for j in range(i + 1, k):
            d[i] -= h[i, j] * d[j]
        d[i] /= h[i, i]


@inlined
def _line_search(z: Floats, along: Floats, x: Floats, n: int, slope: float, most: float) -> float:
    """The step, at most `most`, where the concave objective has nearly stopped rising."""
    low, high, step = 0.0, most, min(1.0, most)
    for attempt in range(200):
        _tilt(z, along, step, x, n)
        mean = spread = 0.0
        for a in range(n):
            mean += x[a] * along[a]
        if abs(mean) <= 0.01 * slope or (mean > 0 and step == most):
            break
        for a in range(n):
            spread += x[a] * (along[a] - mean) ** 2
        low, high = (step, high) if mean > 0 else (low, step)
        step += mean / spread
        if step >= high and high == most and attempt == 0 and mean > 0:
            step = most
        elif not low < step < high:
            step = (low + high) / 2
        if high - low <= 1e-15 * high:
            break
    return step


@inlined
def _regret(q: Floats, x: Floats, y: Floats, n: int, m: int, g: Floats) -> float:
    """Set g to each reply's gain. Returns how far a reply in use is behind, rounding aside."""
    best, worst, size = -np.inf, np.inf, 0.0
    for b in range(m):
        gain = terms = 0.0
        for a in range(n):
            gain += x[a] * q[b, a]
            terms += x[a] * abs(q[b, a])
        g[b], best = gain, max(best, gain)
        if y[b] > 0:
            worst, size = min(worst, gain), max(size, terms)
    return best - worst - 1e-15 * size


@kernel
def _climb(q: Floats, z: Floats, x: Floats, g: Floats, n: int, m: int, y: Floats) -> None:
    """One Newton step on the replies in use and the best one, up to the edge of the simplex."""
    face, d, along = np.empty(m, np.int64), np.empty(m), np.empty(n)
    best = heaviest = k = blocked = int(np.int64(0))  # not a literal, as in `backup`
    for b in range(m):
        if g[b] > g[best]:
            best = b
        if y[b] > y[heaviest]:
            heaviest = b
    worst = heaviest
    for b in range(m):
        if y[b] > 0 and g[b] < g[worst]:
            worst = b
        if b != heaviest and (b == best or y[b] > 0):
            face[k] = b
            k += 1
    face[k] = heaviest
    _newton_direction(q, x, g, face, k, n, np.empty((k, k)), d)
    d[k], slope, most = 0.0, 0.0, np.inf
    for i in range(k):
        d[k] -= d[i]
        slope += d[i] * (g[face[i]] - g[heaviest])
    for i in range(k + 1):
        if d[i] < 0 and y[face[i]] < -d[i] * most:
            most, blocked = y[face[i]] / -d[i], i
    if not (slope > 0 and 0 < most < np.inf):  # then trade the worst reply for the best
        k, blocked, slope, most = 1, 1, g[best] - g[worst], y[worst]
        face[0], face[1], d[0], d[1] = best, worst, 1.0, -1.0
    for a in range(n):
        along[a] = 0.0
        for i in range(k):
            along[a] += d[i] * (q[face[i], a] - q[face[k], a])
    step, total = _line_search(z, along, x, n, slope, most), 0.0
    for i in range(k + 1):
        y[face[i]] = max(y[face[i]] + step * d[i], 0.0)
    if step == most:
        y[face[blocked]] = 0.0
    for b in range(m):
        total += y[b]
    for b in range(m):
        y[b] /= total


@kernel
def backup(
    states: Ints,
    action_start: Ints,
    reply_start: Ints,
    reply_cells: Ints,
    cell_draw: Ints,
    log_weight: Floats,  # [action], -inf where it is not allowed
    expected: Floats,
    value: Floats,
    tolerance: float,  # infinite to hold the opponent's policy fixed
    widest: tuple[int, int],  # the most actions and the most replies at a state
    player: Floats,  # filled in
    opponent: Floats,  # improved from where it is
    change: Floats,  # [state], filled in with T(value) - value
) -> None:
    """At each state, maximise -log Σ_a w_a exp(-Σ_b y_b q[b, a]) over the opponent's mix y."""
    actions, replies = widest
    q, g, y = np.empty((replies, actions)), np.empty(replies), np.empty(replies)
    z, x, flat = np.empty(actions), np.empty(actions), np.zeros(actions)
    allowed = np.empty(actions, np.int64)
    for s in states:
        first, m = reply_start[s], reply_start[s + 1] - reply_start[s]
        n = int(np.int64(0))  # a literal would have each helper compiled for it too
        for action in range(action_start[s], action_start[s + 1]):
            if log_weight[action] > -np.inf:
                allowed[n] = action
                n += 1
        for b in range(m):
            y[b], cells = opponent[first + b], reply_cells[first + b] - action_start[s]
            for a in range(n if y[b] > 0 or tolerance < np.inf else 0):
                draw = np.uint32(cell_draw[np.uint64(cells + allowed[a])])
                q[b, a] = (expected[draw, 0] - value[s]) + expected[draw, 1]
        for left in range(40 + 10 * m, -1, -1):
            for a in range(n):
                z[a] = log_weight[allowed[a]]
            for b in range(m):
                if y[b] > 0:
                    for a in range(n):
                        z[a] -= y[b] * q[b, a]
            change[s] = -_tilt(z, flat, 0.0, x, n)
            if m == 1 or left == 0 or tolerance == np.inf:
                break
            if not _regret(q, x, y, n, m, g) > tolerance:
                break
            _climb(q, z, x, g, n, m, y)
        for b in range(m):
            opponent[first + b] = y[b]
        for a in range(n):
            player[allowed[a]] = max(x[a], LEAST)


@kernel
def mix(
    carry: Floats,  # [state], a factor on its row
    action_start: Ints,
    reply_start: Ints,
    reply_cells: Ints,
    cell_draw: Ints,
    player: Floats,
    opponent: Floats,
    start: Ints,
    draws: Ints,
    weights: Floats,
) -> None:
    """Fill in the sparse matrix [state, draw] of the chances that two policies give."""
    count = 0
    for s in range(len(carry)):
        if carry[s] > 0:
            for reply in range(reply_start[s], reply_start[s + 1]):
                if opponent[reply] > 0:
                    cells = reply_cells[reply] - action_start[s]
                    for action in range(action_start[s], action_start[s + 1]):
                        if player[action] > 0:
                            draws[count] = cell_draw[cells + action]
                            weights[count] = carry[s] * player[action] * opponent[reply]
                            count += 1
        start[s + 1] = count


@kernel
def split_loops(start: Ints, to: Ints, p: Floats, leave: Floats) -> None:
    """Zero a chain's self-loops, and add the other chances in each row to `leave`."""
    for i in range(len(leave)):
        for j in range(start[i], start[i + 1]):
            if to[j] == i:
                p[j] = 0.0
            leave[i] += p[j]


@kernel
def sweep(start: Ints, to: Ints, p: Floats, rhs: Floats, x: Floats) -> None:
    """One Gauss-Seidel sweep on x = rhs + P x. Unsigned indices spare it the wraparound."""
    for i in range(len(x)):
        total = rhs[i]
        for j in range(start[i], start[i + 1]):
            total += p[j] * x[to[j]]
        x[i] = total


@kernel
def jumps(
    start: Ints,
    to: Ints,
    p: Floats,
    leave: Floats,
    order: Ints,
    rank: Ints,
    out: tuple[Ints, Ints, Floats],
) -> None:
    """Fill in the chain of moves to another state, with its states renumbered in this order."""
    count = 0
    for row in range(len(order)):
        scale = 1 / leave[order[row]]
        for j in range(start[order[row]], start[order[row] + 1]):
            if p[j] > 0:
                out[1][count], out[2][count] = rank[to[j]], scale * p[j]
                count += 1
        out[0][row + 1] = count


@inlined
def _pick(p: Floats, first: Any, end: Any) -> int:
    """An index drawn with the chances p. It has no branch that depends on the draw."""
    left, picked = np.random.random(), first
    for i in range(np.uint64(first), np.uint64(end)):
        picked = np.int64(i) if (p[i] > 0) & (left >= 0) else picked
        left -= p[i]
    return int(picked)


@kernel
def sample(
    seed: int,
    initial: int,
    stop: Flags,  # [state]
    action_start: Ints,
    reply_start: Ints,
    reply_cells: Ints,
    cell_draw: Ints,
    draws: tuple[Ints, Ints, Floats],
    player: Floats,
    opponent: Floats,
    evidence: Floats,  # [action]
    kept: int,
    score: Floats,  # [run], filled in with the sum of its evidence
    end: Ints,  # [run], filled in with its last state
    visits: Ints,  # [state], added to
    replies: Ints,  # [reply], added to on the first `kept` visits to its state
) -> None:
    """Play runs from the initial state until they stop, or their score is infinite.

    They take their steps side by side, so that one need not wait for another's memory.
    """
    np.random.seed(seed)
    start, to, p = draws
    going, drawn = np.empty(len(score), np.int64), np.empty(len(score), np.int64)
    count = 0 if stop[initial] else len(score)
    for run in range(len(score)):
        going[run], score[run], end[run] = run, 0.0, initial
    while count:
        for i in range(count):
            s = end[going[i]]
            action = _pick(player, action_start[s], action_start[s + 1])
            reply = _pick(opponent, reply_start[s], reply_start[s + 1])
            score[going[i]] += evidence[action]
            replies[reply] += visits[s] < kept
            visits[s] += 1
            drawn[i] = reply_cells[reply] + action - action_start[s]
        for i in range(count):
            drawn[i] = cell_draw[drawn[i]]
        left = 0
        for i in range(count):
            run, draw = going[i], drawn[i]
            end[run] = to[_pick(p, np.int64(start[draw]), np.int64(start[draw + 1]))]
            going[left] = run
            left += (not stop[end[run]]) & (abs(score[run]) < np.inf)
        count = left
