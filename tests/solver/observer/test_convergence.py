"""What counts as converged, what happens when a method stalls, and games of extreme payoffs."""

import itertools
import json
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import GAMES, assert_holds
from oracles import observer as oracle
from oracles.extremes import rescaled, with_closed_options

import feint
from feint.solver.core import highs
from feint.solver.core.loop import Bounds
from feint.solver.observer.methods.belief import crew, sparse
from feint.solver.observer.methods.explicit import linear


def assert_converged(solution):
    assert solution.status == "converged"
    assert 0 <= solution.bounds.relative_gap <= 1e-4
    solution.verify()


def cripple_highs(monkeypatch):
    """HiGHS really fails from here on: it is allowed no iterations."""
    real, none = highs.new_solver, {"simplex_iteration_limit": 0, "ipm_iteration_limit": 0}
    monkeypatch.setattr(
        highs, "new_solver", lambda **options: real(**options | none | {"presolve": "off"})
    )


@pytest.mark.parametrize("cost", [1e6, 1e20, 1e100])
@pytest.mark.parametrize("seed", range(4))
def test_what_play_avoids_loosens_nothing(seed, cost):
    plain = oracle.random_game(seed, horizon=2)
    solution = feint.solve(with_closed_options(plain, cost).game())
    assert_converged(solution)
    assert_holds(solution, oracle.value(plain))
    exact = feint.solve(solution.game, gap=1e-11)
    assert exact.status == "converged" and exact.bounds.relative_gap <= 1e-11


@pytest.mark.parametrize("method", ["regret", "lp", "belief"])
@pytest.mark.parametrize("cost", [1e6, 1e20])
def test_every_method_gets_past_closed_edges(method, cost):
    edges = [{"from": "a", "to": "b", "hide": hide, "cost": cost} for hide in (0, 2)]
    game = feint.swarm_game(agents=4, edges=[*edges, {"from": "a", "to": "b", "hide": 1}])
    solution = feint.solve(game, method=method)
    assert_converged(solution)
    assert_holds(solution, 0.8)


@pytest.mark.parametrize("settings", [{"method": "belief"}, {"method": "lp", "window": 2}])
def test_nodes_whose_every_exit_is_closed_change_nothing(settings):
    def mesh(cost):
        rng, edges = random.Random(1), []
        for t, i, j in itertools.product(range(5), range(3), range(3)):
            closed = (t > 0 and i == 2) or (i != j and rng.random() < 0.4)
            ends = {"from": f"{t}.{i}", "to": f"{t + 1}.{j}"}
            edges.append(ends | {"hide": rng.choice([0, 1, 1]), "cost": cost * closed})
        return feint.swarm_game(agents=2, edges=edges, prior=[{"at": {"0.0": 2}, "p": 1}])

    dear, closed = (
        feint.solve(mesh(c), max_iterations=2 if "window" in settings else 30, **settings)
        for c in (100, 1e20)
    )
    assert_converged(closed)
    assert closed.bounds == pytest.approx(dear.bounds, rel=2e-4)


def test_the_rule_needs_only_the_game_the_gap_and_the_bounds():
    plain = oracle.random_game(1, horizon=2)
    for game in (plain.game(), with_closed_options(plain, 1e12).game()):
        closed = game.stopping(1e-4).closed
        assert closed(Bounds(1, 1.00009)) == closed(Bounds(-1e-12, 1e-12)) == "converged"
        assert closed(Bounds(1, 1.0002)) is closed(Bounds(-1e-6, 1e-6)) is None
        assert closed(Bounds(1e-12, 2e-12)) is None


@pytest.mark.parametrize("seed", range(40))
def test_a_tiny_game_converges_whatever_its_sizes(seed):
    rng, plain = random.Random(seed), oracle.random_game(seed, horizon=seed % 3)
    top, share = rng.choice([9, 15, 30, 99]), rng.choice([0.1, 0.4, 0.9])
    plain = rescaled(plain, lambda x: x * 10.0 ** (rng.randint(-top, top) * (rng.random() < share)))
    prior = {state: p * rng.choice([1, 1, 1e-15]) for state, p in plain.prior.items()}
    plain.prior = {state: p / sum(prior.values()) for state, p in prior.items()}
    assert_converged(feint.solve(plain.game(), window=[None, 1, 2, None][seed % 4]))


@pytest.mark.parametrize("scale", [1e-60, 1, 1e60])
def test_a_value_of_zero_converges_at_any_scale(scale):
    payoff = [[-scale, 2 * scale], [scale, -2 * scale]]
    game = feint.observer_game_from_arrays(
        horizon=1,
        prior=[0.5, 0.5],
        transition=[[[1, 0], [0, 1]]] * 2,
        shows=[[0, 0]] * 2,
        payoff=payoff,
    )
    solution = feint.solve(game)
    assert solution.status == "converged"
    assert -1e-7 * scale <= solution.lower <= 0 <= solution.upper <= 1e-7 * scale


@pytest.mark.parametrize("window", [None, 1, 2])
@pytest.mark.parametrize("seed", range(5))
def test_decimals_agree_with_the_oracle(monkeypatch, seed, window):
    cripple_highs(monkeypatch)
    plain = oracle.random_game(seed, horizon=3)
    solution = feint.solve(plain.game(), method="lp", window=window, gap=1e-10)
    assert (solution.status, solution.iterations) == ("converged", 3)
    assert_holds(solution, oracle.value(plain, oracle.window(window)))


@pytest.mark.parametrize("method", ["auto", "lp", "belief"])
def test_a_method_that_can_do_no_more_says_why(method):
    solution = feint.solve(oracle.random_game(5, horizon=1).game(), method=method, gap=0, out="run")
    stored = json.loads(Path("run/manifest.json").read_text())["result"]
    assert solution.status == stored["status"] == "stalled"
    assert solution.reason == stored["reason"] == solution.summary()["reason"]
    assert solution.reason and solution.reason in str(feint.open_run("run"))
    assert feint.resume("run").status == "stalled"
    again = feint.resume("run", gap=1e-4)
    assert (again.status, again.reason) == ("converged", None)


def test_regret_stalls_on_a_value_that_is_lost_in_rounding():
    game = feint.observer_game_from_arrays(
        horizon=0,
        prior=[0.5, 0.5],
        transition=[[[1, 0]]] * 2,
        shows=[[0]] * 2,
        payoff=[[1e12 + 1], [-1e12]],
    )
    solution = feint.solve(game, method="regret")
    assert solution.status == "stalled" and "has not fallen" in solution.reason
    assert solution.lower <= 0.5 <= solution.upper


def test_fictitious_play_stalls_at_a_saddle_point_that_rounding_blurs():
    game = feint.observer_game_from_arrays(
        horizon=0, prior=[1], transition=[[[1]]], shows=[[0]], payoff=[[1, 2]]
    )
    solution = feint.solve(game, method="fictitious-play", gap=0)
    assert solution.status == "stalled" and "float64" in solution.reason


def test_a_sweep_returns_to_a_stalled_trial_only_if_that_can_help():
    def sweep(gap):
        vary = {"agents": [2], "horizon": [2]}
        done = feint.sweep("example:line", vary=vary, method="lp", gap=gap, workers=0, out="sweep")
        return done.table.select(["status", "seconds"]).to_pylist()[0]

    assert (first := sweep(0))["status"] == "stalled"
    assert sweep(0) == first
    assert sweep(1e-4)["status"] == "converged"


def assert_never_worse(solution):
    lower, upper = zip(*((point.lower, point.upper) for point in solution.history), strict=True)
    assert list(lower) == sorted(lower) and list(upper) == sorted(upper, reverse=True)


def test_auto_goes_on_when_highs_fails(monkeypatch):
    cripple_highs(monkeypatch)
    monkeypatch.setattr(linear, "_MOST_FOR_DECIMALS", 0)
    monkeypatch.setattr(crew, "TABLEAU", 0)
    plain = oracle.random_game(5, horizon=3)
    told = feint.solve(plain.game(), method="lp", gap=1e-7)
    assert told.status == "stalled" and "HiGHS ended with" in told.reason
    for iterations in (3, 5, 30):  # in belief, which fails too, and then in regret
        early = feint.solve(plain.game(), gap=1e-7, max_iterations=iterations, out=f"{iterations}")
        assert (early.status, early.iterations) == ("iteration_limit", iterations)
        assert early.lower >= told.lower and early.upper <= told.upper
        early.verify()
        feint.resume(early.run, max_iterations=iterations + 1)
        solution = feint.resume(early.run)
        assert (solution.status, solution.method) == ("converged", "regret")
        assert_holds(solution, oracle.value(plain))
        solution.verify()


def test_auto_keeps_the_bounds_that_the_program_left(monkeypatch):
    monkeypatch.setattr(linear, "_MOST_FOR_DECIMALS", 0)
    rare = 2.0**-30  # under HiGHS's tolerance, and yet it leads to a loss that matters
    moves = {
        "s": {"a": ("a", -(2.0**28), {"s": 0.25, "t": 0.75})},
        "t": {"a": ("b", 0, {"s": rare, "t": 1 - rare}), "b": ("a", 0, {"s": 1})},
    }
    payoffs = {"s": {"x": -1, "y": -6}, "t": {"x": -8, "y": 6}}
    game = oracle.Plain({"s": rare, "t": 1 - rare}, [moves] * 3, [payoffs] * 3).game()
    told = feint.solve(game, window=2, method="lp", gap=1e-7)
    solution = feint.solve(game, window=2, gap=1e-7, max_iterations=told.iterations + 1)
    assert (told.status, solution.method) == ("stalled", "lp+regret")
    assert solution.lower >= told.lower and solution.upper <= told.upper
    assert_never_worse(solution)
    solution.verify()


def test_auto_leaves_beliefs_whose_programs_fail(monkeypatch):
    monkeypatch.setattr(crew, "TABLEAU", 0)
    for options in sparse.OPTIONS:
        monkeypatch.setitem(options, "simplex_iteration_limit", 0)
        monkeypatch.setitem(options, "presolve", "off")
    game = feint.load(GAMES / "patrol.yaml", horizon=9)
    solution = feint.solve(game, out="run")
    assert solution.settings["method"] == "belief" != solution.method
    assert_converged(feint.open_run("run"))


def test_programs_are_solved_on_several_threads_at_once():
    game = feint.example("mesh", horizon=6)
    with ThreadPoolExecutor(4) as pool:
        solutions = list(pool.map(lambda _: feint.solve(game, window=2, method="lp"), range(8)))
    assert {(s.status, s.bounds) for s in solutions} == {("converged", solutions[0].bounds)}


def test_highs_keeps_to_one_thread_and_copes_with_the_callers_own_pool():
    assert highs.new_solver().getOptionValue("threads")[1] == 1
    script = """
import feint, highspy
def own():
    solver = highspy.Highs()
    solver.silent()
    solver.setOptionValue("threads", 3)
    assert solver.run() == highspy.HighsStatus.kOk
own()
assert feint.solve(feint.example("mesh"), method="lp", window=2).status == "converged"
"""
    subprocess.run([sys.executable, "-P", "-c", script], check=True)
