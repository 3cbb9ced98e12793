"""The backup T at each state, compiled. It is a small concave program over the opponent's mix y:

    maximise    f(y) = -log Σ_a exp(z_a),   where z_a = log π_avg(a) - Σ_b y_b q[b, a]
    subject to  y ≥ 0 and Σ_b y_b = 1

Here q[b, a] is the expected change of value after the action a and the reply b. There are n actions
and m replies. The player's best response to y is x = softmax(z). The gradient of f is g = q x, and
its Hessian is minus the covariance under x of the rows of q. The program is solved by an active-set
Newton method, until no reply in use has a gradient more than `tolerance` below the highest.
"""

import math

import numpy as np

from feint.solver.core.arrays import Floats, Ints, inlined, kernel

LEAST = 1e-300  # no allowed action's probability underflows to 0, so play can always end
_WORK = 2e8  # about the most multiplications in one call of `backup`, and in one Newton step
_FEW = 32  # the number of replies up to which a Newton step is cheap


@inlined
def _softmax(z: Floats, direction: Floats, step: float, x: Floats, n: int) -> float:
    """Set x ∝ exp(z - step * direction), and return the logarithm of the sum."""
    top = 0
    for a in range(n):
        x[a] = z[a] - step * direction[a]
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
    q: Floats, x: Floats, g: Floats, active: Ints, k: int, n: int, h: Floats, d: Floats
) -> None:
    """The Newton step d[:k] that moves weight from the reply active[k] to active[:k]."""
    last = active[k]
    for i in range(k):
        d[i] = g[active[i]] - g[last]
    for i in range(k):
        for j in range(i + 1):
            total = 0.0
            for a in range(n):  # the Hessian is minus the covariance of the replies' payoffs
                total += (
                    x[a]
                    * (q[active[i], a] - q[last, a] - d[i])
                    * (q[active[j], a] - q[last, a] - d[j])
                )
            h[i, j] = h[j, i] = total
        h[i, i] += 1e-12 * (h[i, i] + abs(d[i])) + 1e-150
    for i in range(k):  # Gaussian elimination, then back substitution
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
def _line_search(
    z: Floats, direction: Floats, x: Floats, n: int, slope: float, most: float
) -> float:
    """The step, at most `most`, where the concave objective has nearly stopped rising."""
    low, high, step = 0.0, most, min(1.0, most)
    for attempt in range(200):
        _softmax(z, direction, step, x, n)
        mean = spread = 0.0
        for a in range(n):
            mean += x[a] * direction[a]
        if abs(mean) <= 0.01 * slope or (mean > 0 and step == most):
            break
        for a in range(n):
            spread += x[a] * (direction[a] - mean) ** 2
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
    """Set the gradient g. Returns how far a reply in use is behind the best, less rounding."""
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


@inlined
def _extremes_first(active: Ints, k: int, g: Floats, count: int) -> None:
    """Bring the replies of active[:k] with the highest and the lowest g to active[:count]."""
    for i in range(count):
        sign, pick = 1 - 2 * (i % 2), i
        for j in range(i + 1, k):
            if sign * g[active[j]] > sign * g[active[pick]]:
                pick = j
        active[i], active[pick] = active[pick], active[i]


@kernel
def _active_set_step(
    q: Floats, z: Floats, x: Floats, g: Floats, n: int, m: int, y: Floats, widest: int
) -> int:
    """One Newton step on the replies in use and the best one, up to the edge of the simplex.

    It trades weight between the likeliest reply and at most `widest` others, and returns how many.
    It updates z directly: where q is large, z computed from y would be too coarse for x.
    """
    active, d, direction = np.empty(m, np.int64), np.empty(m), np.empty(n)
    best = likeliest = k = blocked = int(np.int64(0))  # not a literal, as in `backup`
    for b in range(m):
        if g[b] > g[best]:
            best = b
        if y[b] > y[likeliest]:
            likeliest = b
    worst = likeliest
    for b in range(m):
        if y[b] > 0 and g[b] < g[worst]:
            worst = b
        if b != likeliest and (b == best or y[b] > 0):
            active[k] = b
            k += 1
    if k > widest:
        _extremes_first(active, k, g, widest)
    moved = k = min(k, widest)
    active[k] = likeliest
    _newton_direction(q, x, g, active, k, n, np.empty((k, k)), d)
    d[k], slope, most = 0.0, 0.0, np.inf
    for i in range(k):
        d[k] -= d[i]
        slope += d[i] * (g[active[i]] - g[likeliest])
    for i in range(k + 1):
        if d[i] < 0 and y[active[i]] < -d[i] * most:
            most, blocked = y[active[i]] / -d[i], i
    if not (slope > 0 and 0 < most < np.inf):  # then trade the worst reply for the best
        k, blocked, slope, most = 1, 1, g[best] - g[worst], y[worst]
        active[0], active[1], d[0], d[1] = best, worst, 1.0, -1.0
    for a in range(n):
        direction[a] = 0.0
        for i in range(k):
            direction[a] += d[i] * (q[active[i], a] - q[active[k], a])
    step, total = _line_search(z, direction, x, n, slope, most), 0.0
    for a in range(n):
        z[a] -= step * direction[a]
    for i in range(k + 1):
        y[active[i]] = max(y[active[i]] + step * d[i], 0.0)
    if step == most:
        y[active[blocked]] = 0.0
    for b in range(m):
        total += y[b]
    for b in range(m):
        y[b] /= total
    return moved


@inlined
def _exponents(q: Floats, y: Floats, log_weight: Floats, n: int, m: int, z: Floats) -> None:
    for a in range(n):
        z[a] = log_weight[a]
    for b in range(m):
        if y[b] > 0:
            for a in range(n):
                z[a] -= y[b] * q[b, a]


@inlined
def _reset_support(y: Floats, g: Floats, n: int, m: int) -> bool:
    """Some optimal y has at most n replies. If this one has far more, start from the best."""
    used = best = 0
    for b in range(m):
        used += y[b] > 0
        if g[b] > g[best]:
            best = b
    if used <= 2 * n + _FEW:
        return False
    for b in range(m):
        y[b] = b == best
    return True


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
    widest: tuple[int, int, int],  # the most actions, replies and cells at a state
    player: Floats,  # filled in
    opponent: Floats,  # improved from where it is
    change: Floats,  # [state], filled in with T(value) - value
    done: int,  # how many of the states an earlier call finished
    steps: int,  # how many it took at the next one
) -> tuple[int, int]:
    """Solve the program at each of the states.

    It breaks off after a fraction of a second, and returns the `done` and `steps` to go on from.
    """
    actions, replies, most_cells = widest
    room, g, y = np.empty(most_cells), np.empty(replies), np.empty(replies)
    z, x, flat = np.empty(actions), np.empty(actions), np.zeros(actions)
    allowed, log_w, work = np.empty(actions, np.int64), np.empty(actions), 0.0
    for position in range(done, len(states)):
        s = states[position]
        first, m = reply_start[s], reply_start[s + 1] - reply_start[s]
        n = int(np.int64(0))  # with a literal 0, Numba would compile each helper twice
        for action in range(action_start[s], action_start[s + 1]):
            if log_weight[action] > -np.inf:
                allowed[n], log_w[n] = action, log_weight[action]
                n += 1
        q = room[: m * n].reshape((m, n))
        for b in range(m):
            y[b], cells = opponent[first + b], reply_cells[first + b] - action_start[s]
            for a in range(n if y[b] > 0 or tolerance < np.inf else 0):
                draw = np.uint32(cell_draw[np.uint64(cells + allowed[a])])
                q[b, a] = (expected[draw, 0] - value[s]) + expected[draw, 1]
        _exponents(q, y, log_w, n, m, z)
        log_sum, begun, out_of_work = _softmax(z, flat, 0.0, x, n), steps, False
        while m > 1 and tolerance < np.inf and steps < 40 + 10 * m:
            if not _regret(q, x, y, n, m, g) > tolerance:
                break
            if work > _WORK:
                out_of_work = True
                break
            if steps == 0 and _reset_support(y, g, n, m):
                _exponents(q, y, log_w, n, m, z)
            else:
                for a in range(n):  # centred, so that small steps are not lost in rounding
                    z[a] -= log_sum
                # Among many replies, most steps only drop one, so most move only a few.
                many = int(min(math.sqrt(_WORK / n), _WORK ** (1 / 3)))
                width = many if steps % _FEW == _FEW - 1 else min(_FEW, many)
                moved = _active_set_step(q, z, x, g, n, m, y, max(width, 2))
                work += (n + moved) * moved**2 + m * (2 * n + moved) + 100 * n
            log_sum, steps = _softmax(z, flat, 0.0, x, n), steps + 1
        for b in range(m):
            opponent[first + b] = y[b]
        if out_of_work:
            return position, steps
        for a in range(n):
            player[allowed[a]] = max(x[a], LEAST)
        if steps > begun:
            _exponents(q, y, log_w, n, m, z)
            log_sum = _softmax(z, flat, 0.0, x, n)
        change[s], steps = -log_sum, 0
    return len(states), 0
