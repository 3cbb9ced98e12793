"""Concealment games at the limits: a large alpha, rare replies, and very wide states."""

import math
import tracemalloc

import numpy as np
import pytest
from conftest import assert_holds
from oracles.concealment import random_toy
from scipy import sparse
from scipy.optimize import brentq
from scipy.special import logsumexp

import feint
from feint.solver.concealment.newton.solver import PerturbedNewton, converge
from feint.solver.concealment.newton.subgame import UndecidedSubgame
from feint.solver.concealment.results.answer import Equilibrium


def certified(game):
    solution = feint.solve(game)
    assert solution.status == "converged" and solution.verify() == solution.bounds
    return solution


def one_move(losing, average, alpha):
    """The player loses with the chance losing[action, reply], and else wins."""
    p, cell = losing.ravel(), np.arange(losing.size)
    entries = np.append(1 - p, p), (np.tile(cell, 2), np.repeat([1, 2], len(p)))
    return feint.concealment_game_from_arrays(
        transition=sparse.coo_array(entries, shape=(3 * len(p), 3)),
        average=np.tile(average, (3, 1)),
        initial=0,
        winning=[1],
        alpha=alpha,
    )


@pytest.mark.parametrize("alpha", [1e6, 1e9])
def test_a_rare_reply_that_deters_an_action(alpha):
    """Running wins unless the opponent throws, and hiding wins if it does."""
    moves = [("run", "wait", "win"), ("run", "throw", "lose")]
    moves += [("hide", "wait", "s"), ("hide", "throw", "win")]
    rows = [{"from": "s", "player": a, "opponent": b, "to": to} for a, b, to in moves]
    average = {"s": {"run": 0.5, "hide": 0.5}}
    game = feint.concealment_game(
        initial="s", winning="win", average=average, transitions=rows, alpha=alpha
    )

    def excess(v):  # of a backup over v, for the player who makes both replies equally good
        run = v / (alpha + v)
        return math.log(2) + run * math.log(run) + (1 - run) * math.log1p(-run) - run * v

    assert_holds(certified(game), brentq(excess, 1, alpha), 1e-9)


@pytest.mark.parametrize("alpha", [1e6, 1e9])
def test_tiny_games_converge_up_to_the_largest_alpha(alpha):
    for seed in range(20):
        certified(random_toy(seed, states=6, sharpness=3, exits=0.3, alpha=alpha).game())


def test_the_players_mix_is_finer_than_the_last_digit_of_the_opponents():
    losing, average = np.array([[1, 0], [0, 0.5]]), np.array([0.9, 0.1])
    bounds = converge(UndecidedSubgame.of(one_move(losing, average, 1e12)), 1e-10).certify()
    value = 1e12 / 3 + math.log(1 / 2.7) / 3 + 2 * math.log(2 / 0.3) / 3
    assert bounds.lower <= value <= bounds.upper < bounds.lower + 100


def test_an_alpha_beyond_double_precision_is_refused():
    with pytest.raises(feint.InputError, match=r"alpha is 1e\+10.*lower it"):
        feint.solve(feint.example("cyber", alpha=1e10))


def test_a_stall_names_its_cause():
    method = converge(UndecidedSubgame.of(feint.example("cyber")), 0)
    assert "double precision" in method.stalled and "larger gap" in method.stalled


@pytest.mark.parametrize("shape", [(2, 20_000), (20_000, 2), (30, 3000)])
def test_a_state_with_many_options_takes_little_memory(shape):
    rng = np.random.default_rng(0)
    losing, average = rng.random(shape), rng.dirichlet(np.full(shape[0], 5))
    game = one_move(losing, average, 50)
    certified(one_move(losing[:2, :2], np.full(2, 0.5), 50))  # which compiles the kernels
    tracemalloc.start()
    try:
        method = converge(UndecidedSubgame.of(game), 1e-4)
        assert tracemalloc.get_traced_memory()[1] < feint.size(game)["bytes"]
    finally:
        tracemalloc.stop()
    forced = -logsumexp(np.log(average) - 50 * losing @ method.lower.policy)
    assert method.certify() == pytest.approx((forced, forced), rel=1e-4)
    assert (
        len(Equilibrium(game, method.lower, method.upper).facts()["average_players"]["replies"])
        <= 1000
    )


def test_a_run_can_stop_within_a_large_state():
    """Hide and seek, where the best player hides evenly."""
    count = 700
    average = np.random.default_rng(0).dirichlet(np.full(count, 5))
    game = one_move(np.eye(count), average, 1e4)
    value = 1e4 / count - np.log(count * average).mean()
    method = PerturbedNewton(UndecidedSubgame.of(game), 1e-4)
    method.step()
    assert method.certify().lower == 0  # the first backup is not over
    assert_holds(feint.solve(game, max_iterations=1), value)
    assert_holds(certified(game), value, 1e-12)


def test_a_wide_draw_that_all_states_share_takes_little_memory():
    """Each state wins, moves on, or starts again anywhere. Quitting is shunned at every step."""
    count = 3000
    rows = [
        {"from": s, "player": action, "to": to, "p": p, "draw": draw}
        for s in range(count)
        for action, to, p, draw in (
            ("go", "win", 0.5, None),
            ("go", (s + 1) % count, 0.5, None),
            ("again", None, None, "anywhere"),
            ("quit", "lose", None, None),
        )
    ]
    game = feint.concealment_game(
        initial=0,
        winning="win",
        average={s: {"go": 0.5, "again": 0.4, "quit": 0.1} for s in range(count)},
        transitions=rows,
        draws=[{"draw": "anywhere", "to": s, "p": 1 / count} for s in range(count)],
    )
    solution = certified(game)
    assert_holds(solution, 2 * math.log(0.6 / 0.5))
    assert solution.kl == pytest.approx(solution.upper, rel=1e-4)
    tracemalloc.start()
    try:
        converge(UndecidedSubgame.of(game), 1e-4)
        assert tracemalloc.get_traced_memory()[1] < feint.size(game)["bytes"]
    finally:
        tracemalloc.stop()
