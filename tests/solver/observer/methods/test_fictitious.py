"""Fictitious play against the swarm paper's Algorithm 1, written out over all histories.

A state is a reading and a side, and every move shows the reading. So play reaches every history,
no guess is dominated, and with random numbers each best response is unique.
"""

import itertools

import numpy as np
import pytest

import feint

HORIZON, ITERATIONS = 3, 30
HISTORIES = [h for t in range(HORIZON + 1) for h in itertools.product((0, 1), repeat=t)]
INFOSETS = list(itertools.product(HISTORIES, (0, 1)))
SHOWS = np.array([0, 0, 1, 1])  # [state]
PRIOR = np.array([0.2, 0.3, 0.26, 0.24])
PAYOFF = np.array([[0, 1], [1.3, 0], [0, 0.9], [1.1, 0]])  # [state, guess]
_rng = np.random.default_rng(3)
TRANSITION = _rng.dirichlet(np.ones(4), (4, 2))  # [state, move, next state]
REWARD = 0.1 * _rng.normal(size=(4, 2))  # [state, move]


def occupancy(policy):
    reach, y = {(): PRIOR}, {}
    for h in HISTORIES:
        y[h] = reach[h][:, None] * policy[h]
        for o in (0, 1):
            reach[*h, o] = np.einsum("x,xm,xmz->z", o == SHOWS, y[h], TRANSITION)
    return y


def observer_response(y):
    """Program (P2): the best guesses, and what the swarm then earns."""
    paid = {(h, o): (y[h].sum(1) * (o == SHOWS)) @ PAYOFF for h, o in INFOSETS}
    earned = sum(map(min, paid.values())) + sum((y[h] * REWARD).sum() for h in HISTORIES)
    return {infoset: np.eye(2)[q.argmin()] for infoset, q in paid.items()}, earned


def swarm_response(guesses):
    """Program (P1): the best occupancy measure, and what it earns."""
    value, policy = {}, {}
    for h in reversed(HISTORIES):
        q = REWARD.copy()
        for x, o in enumerate(SHOWS):
            q[x] += PAYOFF[x] @ guesses[h, o] + TRANSITION[x] @ value.get((*h, o), np.zeros(4))
        value[h], policy[h] = q.max(1), np.eye(2)[q.argmax(1)]
    return occupancy(policy), PRIOR @ value[()]


@pytest.mark.parametrize("best_response", ["dp", "lp"])
def test_each_iteration_gives_the_bounds_of_algorithm_1(best_response):
    game = feint.observer_game_from_functions(
        horizon=HORIZON,
        prior=dict(enumerate(PRIOR)),
        moves=lambda t, x: [0, 1],
        shows=lambda t, x, move: x // 2,
        transition=lambda t, x, move: dict(enumerate(TRANSITION[x, move])),
        reward=lambda t, x, move: REWARD[x, move],
        guesses=[0, 1],
        payoff=lambda t, x, guess: PAYOFF[x, guess],
    )
    solution = feint.solve(
        game, method="fictitious-play", best_response=best_response, max_iterations=ITERATIONS
    )
    assert len(solution.history) == 1 + ITERATIONS
    # The last stage's moves differ only in reward, so feint keeps just the best of them.
    evenly, greedily = np.full((4, 2), 0.5), np.eye(2)[REWARD.argmax(1)]
    y = occupancy({h: evenly if len(h) < HORIZON else greedily for h in HISTORIES})
    guesses = dict.fromkeys(INFOSETS, np.full(2, 0.5))
    lower, upper = -np.inf, np.inf
    for k, point in enumerate(solution.history):
        (best_y, conceded), (best_guesses, earned) = swarm_response(guesses), observer_response(y)
        lower, upper = max(lower, earned), min(upper, conceded)
        assert (point.lower, point.upper) == pytest.approx((lower, upper), abs=1e-11)
        y = {h: y[h] + (best_y[h] - y[h]) / (k + 1) for h in HISTORIES}
        guesses = {i: guesses[i] + (best_guesses[i] - guesses[i]) / (k + 1) for i in INFOSETS}
