"""The backup T at each state: a small concave program over the opponent's mix, compiled."""

import math

import numpy as np

from feint.solver.arrays import Floats, Ints, inlined, kernel

LEAST = 1e-300  # no allowed action's probability underflows to 0, so play can always end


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
