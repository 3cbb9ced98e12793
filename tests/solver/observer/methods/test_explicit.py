"""Every explicit method against the brute-force oracle, on random general games."""

import itertools
from collections import defaultdict

import numpy as np
import pytest
from conftest import assert_holds
from hypothesis import example, given, settings
from hypothesis import strategies as st
from oracles import observer as oracle

import feint
from feint.solver.core import highs
from feint.solver.core.arrays import Ragged, offsets
from feint.solver.core.hosts import ThreadHost
from feint.solver.core.result import Tables
from feint.solver.core.settings import Settings
from feint.solver.families import make_method
from feint.solver.observer.guesses import undominated
from feint.solver.observer.methods.explicit.fictitious import FictitiousPlay
from feint.solver.observer.methods.explicit.regret import RegretMatching
from feint.solver.observer.methods.explicit.solver import Problem
from feint.solver.observer.sequence_form.programs import SequenceForm, game_program
from feint.solver.observer.sequence_form.verify import verify_explicit

seeds = st.integers(0, 10**6)
METHODS = [
    {"method": "regret", "gap": 1e-5},
    {"method": "lp", "gap": 1e-8},
    {"method": "fictitious-play", "gap": 2e-2},
    {"method": "fictitious-play", "best_response": "lp", "gap": 2e-2},
]


def memories(seed):
    """feint's settings and the oracle's arguments for the same memory."""
    update = oracle.random_memory(seed)
    return [
        ({"window": "full"}, ()),
        ({"window": 1}, (oracle.window(1),)),
        ({"window": 2}, (oracle.window(2),)),
        ({"window": 3}, (oracle.window(3),)),
        ({"memory": feint.Memory("random", 0, update)}, (update, 0)),
    ]


@settings(max_examples=60)
@given(seeds, st.integers(0, 4))
@example(500_000, 0)  # fictitious play needs over a thousand iterations
def test_all_methods_agree_with_the_oracle(seed, which):
    plain, (memory, arguments) = oracle.random_game(seed), memories(seed)[which]
    game, value = plain.game(), oracle.value(plain, *arguments)
    for method in METHODS:
        solution = feint.solve(game, **memory, **method)
        assert_holds(solution, value)
        solution.verify()
        assert solution.status == "converged"


@settings(max_examples=30)
@given(seeds)
def test_value_never_rises_with_the_window(seed):
    game = oracle.random_game(seed, horizon=4).game()
    found = [feint.solve(game, window=k, method="lp") for k in (1, 2, 3, 4, 5, "full")]
    for shorter, longer in itertools.pairwise(found):
        assert longer.upper <= shorter.lower + 1e-7
    assert found[-2].lower == pytest.approx(found[-1].lower, abs=1e-7)


def problem(game, **given):
    method = make_method(game, Settings.model_validate({"method": "regret", "gap": 0} | given))
    sizing = method.sizing
    return Problem(game.model, sizing.recall, sizing.graph, method.settings)


@settings(max_examples=40)
@given(seeds, st.integers(0, 4), st.sampled_from([RegretMatching, FictitiousPlay]))
def test_iterates_are_the_same_bit_for_bit_on_any_number_of_shards(seed, which, kind):
    """Bounds are summed by shard, so they can differ by rounding, and so can which is best."""
    posed = problem(oracle.random_game(seed, horizon=5).game(), **memories(seed)[which][0])

    def run(shards):
        solver = kind(posed, ThreadHost(shards))
        solver.certify()
        while solver.iterations < 30:
            if solver.step():
                bounds = solver.certify()
        return bounds, {key: part.tobytes() for key, part in solver.save() if ".best" not in key}

    (bounds, iterates), *more = map(run, (1, 2, 3))
    assert "swarm.average.0" in iterates
    for other_bounds, other_iterates in more:
        assert other_iterates == iterates
        assert other_bounds == pytest.approx(bounds, abs=1e-13, rel=1e-13)


@settings(max_examples=15)
@given(seeds, st.integers(0, 4), st.integers(2, 3))
def test_policies_gathered_from_several_shards_prove_their_bounds(seed, which, threads):
    game, (memory, _) = oracle.random_game(seed, horizon=5).game(), memories(seed)[which]
    feint.solve(game, **memory, method="regret", max_iterations=10, threads=threads).verify()


@settings(max_examples=20)
@given(seeds, st.integers(0, 4))
def test_the_sequence_form_has_the_value_and_its_optimum_is_a_saddle_point(seed, which):
    plain, (memory, arguments) = oracle.random_game(seed), memories(seed)[which]
    posed, value = problem(plain.game(), **memory), oracle.value(plain, *arguments)
    form = SequenceForm.of_game(posed.model, posed.graph)

    def solved(program):
        highs.load(solver := highs.new_solver(), program)
        columns, duals = highs.solve(solver)
        return program.gain @ columns, columns, duals

    found, columns, duals = solved(game_program(posed.model, posed.graph))
    x, y = columns[: len(form.r)], duals[len(form.e) :]
    assert found == pytest.approx(value, abs=1e-6)
    assert solved(form.swarm_response(y))[0] == pytest.approx(value, abs=1e-6)
    if len(y):  # else every guess is forced
        assert form.r @ x - solved(form.observer_response(x))[0] == pytest.approx(value, abs=1e-6)


@pytest.mark.parametrize("which", range(5))
def test_each_side_is_verified_without_the_tables_of_the_other(which):
    game, (memory, _) = oracle.random_game(5, horizon=3).game(), memories(5)[which]
    solution = feint.solve(game, **memory, method="regret", max_iterations=10)

    def proven(names, **sides):
        tables = Tables({name: lambda name=name: iter([solution.tables[name]]) for name in names})
        return verify_explicit(game.model, problem(game, **memory).graph, tables, **sides)[0]

    lower, upper = proven(["swarm_policy", "occupancy"], observer=False)
    assert (lower, upper) == (pytest.approx(solution.lower, abs=1e-11), np.inf)
    lower, upper = proven(["observer_policy"], swarm=False)
    assert (lower, upper) == (-np.inf, pytest.approx(solution.upper, abs=1e-11))
    with pytest.raises(feint.VerificationError, match="observer_policy is missing"):
        proven(["swarm_policy", "occupancy"])


@settings(max_examples=15)
@given(seeds, st.integers(0, 4), st.integers(1, 3))
def test_block_programs_find_exact_best_responses(seed, which, threads):
    """After one iteration the swarm plays its response to uniform guesses, whose value is known."""
    plain, (memory, _) = oracle.random_game(seed, horizon=4), memories(seed)[which]
    rng = oracle.random.Random(seed)
    for options in (options for stage in plain.moves for options in stage.values()):
        for move, (shows, reward, successors) in options.items():  # no ties, so one best response
            options[move] = shows, reward + rng.uniform(0, 0.1), successors
    by_induction, by_lp = (
        feint.solve(
            plain.game(),
            **memory,
            method="fictitious-play",
            best_response=how,
            max_iterations=5,
            threads=threads,
        )
        for how in ("dp", "lp")
    )
    assert by_lp.history[1].lower == pytest.approx(by_induction.history[1].lower, abs=1e-7)


@settings(max_examples=30)
@given(seeds, st.integers(0, 4), st.integers(0, 25))
def test_bounds_hold_whenever_the_run_stops(seed, which, iterations):
    plain, (memory, arguments) = oracle.random_game(seed), memories(seed)[which]
    solution = feint.solve(plain.game(), **memory, method="regret", max_iterations=iterations)
    assert solution.iterations <= iterations
    assert_holds(solution, oracle.value(plain, *arguments))
    solution.verify()
    for before, after in itertools.pairwise(solution.history):
        assert before.lower <= after.lower <= after.upper <= before.upper


@pytest.mark.parametrize("seed", range(6))
def test_against_recall_matches_the_exact_filter(seed):
    plain = oracle.random_game(seed, horizon=4)
    solution = feint.solve(plain.game(), window=2, seed=seed)
    table = defaultdict(dict)
    for row in solution.swarm_policy.to_pylist():
        table[row["stage"], row["memory"], row["state"]][row["move"]] = row["probability"]
    exact = oracle.earned_against_recall(
        plain, lambda t, z, s: table[t, z, s], lambda t, z, o: o, "none"
    )
    sampled = solution.against_recall
    assert abs(sampled["mean"] - exact) <= 2 * sampled["ci95"] + 1e-9
    assert sampled["ci95"] < 0.1


@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, -50), (1e-60, 0), (1e60, 0)])
@pytest.mark.parametrize("method", ["regret", "lp"])
def test_scaled_and_shifted_payoffs(scale, shift, method):
    plain = oracle.random_game(5, horizon=3)
    value = scale * oracle.value(plain) + 4 * shift
    for t in range(4):
        for state, options in plain.moves[t].items():
            plain.moves[t][state] = {a: (o, scale * r, to) for a, (o, r, to) in options.items()}
            plain.payoffs[t][state] = {
                g: scale * v + shift for g, v in plain.payoffs[t][state].items()
            }
    solution = feint.solve(plain.game(), window="full", method=method)
    assert solution.status == "converged"
    assert solution.bounds == pytest.approx((value, value), rel=1e-4, abs=0)


def test_regret_closes_gaps_finer_than_its_float32():
    plain = oracle.random_game(5, horizon=3)
    solution = feint.solve(plain.game(), window="full", method="regret", gap=1e-9)
    assert solution.status == "converged"
    assert_holds(solution, oracle.value(plain))


@given(seeds)
def test_the_guesses_kept_are_the_undominated_ones(seed):
    rng = np.random.default_rng(seed)
    payoff = rng.integers(4, size=(5, 12)).astype(float)
    game = feint.observer_game_from_arrays(
        horizon=0, prior=[0.2] * 5, transition=[[[0.2] * 5]] * 5, shows=[[0]] * 5, payoff=payoff
    )
    sets = [c for size in range(1, 6) for c in itertools.combinations(range(5), size)]
    possible = Ragged(offsets(list(map(len, sets))), np.concatenate(sets))
    kept = undominated(game.model.stages[0], possible)
    for row, states in enumerate(sets):
        paid = payoff[list(states)].T
        beaten = [
            any(
                (paid[r] <= paid[g]).all() and (r < g or (paid[r] < paid[g]).any())
                for r in range(12)
            )
            for g in range(12)
        ]
        assert kept.row(row).tolist() == [g for g in range(12) if not beaten[g]]


def test_a_game_worth_zero_converges():
    game = feint.observer_game_from_arrays(
        horizon=2,
        prior=[0.75, 0.25],
        transition=[[[1, 0], [0, 1]]] * 2,
        shows=[[0, 0], [0, 0]],
        reward=[[0.25, 0.25], [0.25, 0.25]],
        payoff=[[-1, 1], [1, -1]],
    )
    plain_value = -0.5 + 3 * 0.25  # the first guess gains from the prior; later ones cannot
    assert_holds(feint.solve(game, window=1), plain_value)
    zero = feint.observer_game_from_arrays(
        horizon=2,
        prior=[0.5, 0.5],
        transition=[[[1, 0], [0.3, 0.7]]] * 2,
        shows=[[0, 0], [0, 0]],
        payoff=[[-1, 1], [1, -1]],
    )
    solution = feint.solve(zero, window=1)
    assert solution.status == "converged"
    assert solution.bounds == pytest.approx((0, 0), abs=1e-6)


@pytest.mark.parametrize("method", ["regret", "lp", "belief"])
def test_a_prohibitive_cost_changes_nothing(method):
    edges = [
        {"from": "camp", "to": "forest", "cost": 0.1, "loss": 0.3},
        {"from": "road", "to": "outpost", "hide": 0},
        {"from": "forest", "to": "outpost"},
    ]
    keys = {"agents": 2, "horizon": 3, "start": "camp", "goal": "outpost"}
    dear, forbidden = (
        feint.swarm_game(**keys, edges=[*edges, {"from": "camp", "to": "road", "cost": cost}])
        for cost in (100, 1e9)
    )
    solution = feint.solve(forbidden, method=method, max_iterations=3000)
    assert solution.status == "converged"
    assert_holds(solution, feint.solve(dear, method="lp").lower)
    solution.verify()


@pytest.mark.parametrize("window", [None, 2])
def test_the_default_method_copes_with_a_prohibitive_guess(window):
    rng = np.random.default_rng(0)
    odds, payoff = rng.dirichlet(np.ones(4), (4, 3)), rng.random((4, 4))
    odds[odds <= 0.2], payoff[0, 1] = 0, 1e9
    game = feint.observer_game_from_arrays(
        horizon=4,
        prior=[0.25] * 4,
        transition=odds / odds.sum(axis=2, keepdims=True),
        shows=rng.integers(3, size=(4, 3)),
        payoff=payoff,
    )
    solution = feint.solve(game, window=window, max_iterations=1000)
    assert solution.status == "converged"
    solution.verify()


@pytest.mark.parametrize("large", [1e6, 1e9, 1e12])
def test_bounds_hold_when_large_payoffs_cancel(large):
    prior, payoff = [1 / 3, 1 / 6, 1 / 4, 1 / 4], [large + 1.1, 0.3 - 2 * large, 1, 1]
    game = feint.observer_game_from_arrays(
        horizon=0,
        prior=prior,
        transition=[[[1, 0, 0, 0]]] * 4,
        shows=[[0]] * 4,
        payoff=[[value] for value in payoff],
    )
    solution = feint.solve(game, max_iterations=1)
    assert solution.lower <= 11 / 12 <= solution.upper
