"""The belief method against the explicit tree, reference values and simulated play."""

import collections
import itertools
import json
import math
import random
import statistics

import highspy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import GAMES, assert_holds
from hypothesis import given, settings
from hypothesis import strategies as st
from oracles import observer as oracle
from oracles.extremes import with_closed_options

import feint
from feint.solver.core.hosts import ThreadHost
from feint.solver.core.teams import TeamHost
from feint.solver.observer.methods.belief import crew, search, sparse
from feint.solver.observer.methods.belief.crossing import state_parts
from feint.solver.observer.methods.belief.solver import Aims, BeliefSolver
from feint.solver.observer.methods.belief.value_bounds import ValueBounds

EXPECTED = json.loads((GAMES / "expected.json").read_text())
seeds = st.integers(0, 10**6)


@settings(max_examples=60)
@given(seeds)
def test_agrees_with_the_oracle(seed):
    plain = oracle.random_game(seed)
    solution = feint.solve(plain.game(), method="belief", gap=1e-7, seed=seed)
    assert solution.status == "converged"
    assert_holds(solution, oracle.value(plain))
    solution.verify()


@settings(max_examples=15)
@given(seeds, st.integers(0, 3))
def test_bounds_hold_and_never_worsen_on_longer_games(seed, sweeps):
    game = oracle.random_game(seed, horizon=6).game()
    value = feint.solve(game, window="full", method="lp").lower
    early = feint.solve(game, method="belief", gap=0, max_iterations=sweeps)
    assert_holds(early, value)
    early.verify()
    final = feint.solve(game, method="belief", gap=1e-6)
    assert final.status == "converged"
    assert_holds(final, value)
    for before, after in itertools.pairwise(final.history):
        assert before.lower <= after.lower <= after.upper <= before.upper


@pytest.mark.slow
@pytest.mark.parametrize("file", sorted(set(EXPECTED) - {"terrain-h20-n4.yaml"}))
def test_reference_values(file):
    solution = feint.solve(feint.load(GAMES / file), method="belief")
    low, high = EXPECTED[file]["recall"]
    assert solution.status == "converged"
    assert solution.lower <= high and low <= solution.upper
    solution.verify()


def test_losses_costs_and_sensors():
    edges = [{"from": a, "to": b, "loss": 0.15, "cost": 0.1 * (a == b)} for a in "xy" for b in "xy"]
    game = feint.swarm_game(
        agents=2, edges=edges, horizon=3, start="x", sensors=[["x", "y"], ["y", "y"]]
    )
    value = feint.solve(game, window="full", method="lp").lower
    assert_holds(feint.solve(game, method="belief", gap=1e-7), value)


def test_a_stop_in_mid_sweep_keeps_provable_bounds():
    game = feint.load(GAMES / "terrain-h20-n4.yaml")
    solution = feint.solve(game, method="belief", time_limit=1, gap=0)
    assert solution.status == "time_limit"
    assert_holds(solution, 28.4)
    solution.verify()


def test_pruning_drops_nodes_but_no_bound(monkeypatch):
    prune, dropped = ValueBounds.prune, []

    def nodes(bounds):
        return np.sum([(len(s.observer.point), len(s.swarm.point)) for s in bounds.stages], axis=0)

    def counted_prune(bounds, kept):
        before, proven = nodes(bounds), bounds.at_prior()
        prune(bounds, kept)
        assert bounds.at_prior() == proven
        dropped.append(before - nodes(bounds))

    monkeypatch.setattr(ValueBounds, "prune", counted_prune)
    monkeypatch.setattr(search, "_LEAST_PRUNED", 2**16)
    solution = feint.solve(feint.example("mesh", horizon=10), method="belief")
    in_mid_search = dropped[:-1]
    assert in_mid_search and np.sum(in_mid_search, axis=0).all()  # both players lost nodes
    assert solution.status == "converged"
    assert_holds(solution, 11.875)
    solution.verify()


def started(game, host, room=2**29):
    return BeliefSolver(game.model, Aims(gap=0, seed=0, room=room), math.inf, host)


def swept(solver, sweeps):
    while solver.iterations < sweeps and not solver.stalled:
        solver.step()
    return solver


def test_nodes_stay_near_their_room_and_say_when_that_stops_the_search():
    game, host = feint.example("mesh", agents=5, horizon=12), TeamHost()
    solver = swept(started(game, host, room=2**22), 200)
    assert "--max-ram" in solver.stalled
    assert host.run(lambda shard: shard.search.bounds.bytes)[0] < 2 * 2**22  # as `size` forecasts


def test_the_memory_that_size_asks_for_is_enough():
    game = feint.example("mesh", horizon=6)  # which also needs the cells that the paths took
    least = feint.size(game, method="belief")["bytes"]
    assert feint.solve(game, method="belief", max_ram=least).status == "converged"


@pytest.mark.parametrize("tableau", [0, 12])
def test_highs_takes_the_programs_that_outgrow_the_tableau(monkeypatch, tableau):
    monkeypatch.setattr(crew, "TABLEAU", tableau)
    solution = feint.solve(feint.example("mesh", horizon=3), method="belief", gap=1e-7)
    assert solution.status == "converged"
    assert_holds(solution, feint.solve(solution.game, window="full", method="lp").lower)


@pytest.mark.parametrize("second_try_fails_too", [False, True])
def test_failed_programs_cost_no_bound(monkeypatch, second_try_fails_too):
    """HiGHS really fails here: it is allowed too few iterations."""
    monkeypatch.setattr(crew, "TABLEAU", 0)
    monkeypatch.setitem(sparse.OPTIONS[0], "simplex_iteration_limit", 1)
    if second_try_fails_too:
        monkeypatch.setitem(sparse.OPTIONS[1], "simplex_iteration_limit", 1)
    game = feint.example("mesh", horizon=2)
    solution = feint.solve(game, method="belief", max_iterations=10)
    assert_holds(solution, feint.solve(game, window="full", method="lp").lower)
    assert (solution.status == "converged") != second_try_fails_too
    solution.verify()


def test_a_finished_solve_lets_go_of_its_programs(monkeypatch):
    monkeypatch.setattr(crew, "TABLEAU", 0)
    monkeypatch.setattr(crew, "_PYTHON", 0.08)  # so the calling thread solves some too
    before = set(sparse._PROGRAMS)
    feint.solve(feint.example("mesh", horizon=2), method="belief")
    assert {*sparse._PROGRAMS, *sparse._SOLVERS} <= before


@pytest.mark.parametrize("seed", [1016, 1026])
def test_a_ruinous_guess_does_not_make_rounding_dear(seed):
    plain = oracle.random_game(seed)
    solution = feint.solve(with_closed_options(plain, 1e99).game(), method="belief")
    assert solution.status == "converged"
    assert_holds(solution, oracle.value(plain))
    solution.verify()


def late_reports(seed, horizon, reports=2):
    """A hidden type, and a report of the last move that the next stage shows."""
    rng, kinds = random.Random(seed), list(itertools.product("ab", range(reports)))
    moves, payoffs = [], []
    for (kind, report), move in itertools.product(kinds, range(reports)):
        noise = 0.2 * (seed % 2)
        for told, p in ((move, 1 - noise), ((move + 1) % reports, noise)):
            row = {"from": f"{kind}{report}", "move": f"m{move}", "shows": f"r{report}"}
            moves += [row | {"to": f"{kind}{told}", "p": p}] if p else []
    for (kind, report), guess in itertools.product(kinds, "xy"):
        value = rng.uniform(1, 3) * (1 if (report % 2) == (guess == "x") else -1)
        payoffs.append({"state": f"{kind}{report}", "guess": guess, "value": value})
    prior = {"a0": 0.5, "b0": 0.5}
    return feint.observer_game(horizon=horizon, prior=prior, moves=moves, payoffs=payoffs)


@pytest.mark.parametrize(("seed", "reports"), [(0, 2), (1, 2), (2, 3), (3, 4)])
def test_crossed_nodes_agree_with_the_tree(seed, reports):
    game = late_reports(seed, horizon=5, reports=reports)
    assert state_parts(game.model.stages[-1]).max() == min(reports, 3) - 1
    solution = feint.solve(game, method="belief", gap=1e-6)
    assert solution.status == "converged"
    assert_holds(solution, feint.solve(game, window="full", method="lp").lower)
    assert solution.verify() == pytest.approx(solution.bounds, rel=1e-12)


def test_zamirs_game_has_its_closed_form():
    solution = feint.solve(
        feint.load(GAMES / "zamir-n30.yaml", horizon=14), method="belief", gap=0.01
    )
    assert solution.status == "converged"
    assert_holds(solution, 14 * math.comb(13, 6) / 2**14)
    solution.verify()


def test_a_long_repetition_is_nearly_solved_in_two_sweeps():
    solution = feint.solve(feint.example("mesh", horizon=90), method="belief", max_iterations=2)
    assert solution.lower > 0.99 * solution.upper
    solution.verify()


def test_beliefs_that_drift_are_not_handed_to_every_stage():
    """They never recur, and backing them all up kept the first bounds waiting."""
    host = TeamHost()
    swept(started(feint.load(GAMES / "drift-s8.yaml", horizon=90), host), 1)
    [nodes] = host.run(lambda shard: [len(s.swarm.point) for s in shard.search.bounds.stages])
    assert max(nodes) < 60


@pytest.mark.parametrize(
    "game", [feint.example("terrain", horizon=7), feint.load(GAMES / "zamir-n30.yaml", horizon=8)]
)
def test_threads_and_shards_do_not_change_the_search(game, monkeypatch):
    monkeypatch.setattr(crew, "_PYTHON", 1e-6)
    monkeypatch.setattr(search, "_LEAST_PRUNED", 2**16)
    one, *others = (
        swept(started(game, host), 4) for host in (TeamHost(), TeamHost(3), ThreadHost(3))
    )
    assert 0 < one.certify().gap < swept(started(game, TeamHost()), 2).certify().gap
    assert [other.certify() for other in others] == [one.certify()] * 2


def test_shards_share_the_lotteries_and_a_checkpoint_fits_any_number():
    game, three, two = feint.example("terrain", horizon=7), ThreadHost(3), ThreadHost(2)

    def held(shard):
        stages = shard.search.bounds.stages[:-1]
        return np.sum([(len(s.own_observer.number), len(s.observer.point)) for s in stages], axis=0)

    first, second = swept(started(game, three), 3), started(game, two)
    second.restore(dict(first.save()), first.iterations)
    assert second.certify() == first.certify()
    for host in (three, two):
        own, known = np.transpose(host.run(held))
        assert own.sum() == known[0] and own.max() < 1.5 * known[0] / host.size
    assert swept(second, 6).certify().gap < first.certify().gap


def mean_payoff(rules, swarm, observer, episodes=2500):
    """The mean and its standard error. Players are factories of step functions."""
    rng, totals = random.Random(0), []

    def draw(odds):
        return rng.choices(list(odds), list(odds.values()))[0]

    for _ in range(episodes):
        state, total, move_in, guess_on = draw(rules.prior), 0, swarm(), observer()
        for t in range(rules.horizon + 1):
            move = rules.moves(t, state)[move_in(t, state)]
            total += move.reward + rules.payoffs(t, state)[guess_on(t, move.observation)]
            state = move.next_states and draw(move.next_states)
        totals.append(total)
    return statistics.mean(totals), statistics.stdev(totals) / episodes**0.5


def stepped(player, pick=lambda step: step):
    def start():
        player.reset()
        return lambda t, label: pick(player.step(label))

    return start


@pytest.mark.parametrize(
    "game", [oracle.random_game(11, horizon=5).game(), feint.example("ridge", horizon=5, agents=2)]
)
def test_simulated_play_never_beats_a_bound(game):
    solution = feint.open_run(feint.solve(game, method="belief", out="run").run)
    tree, rules, rng = feint.solve(game, window="full"), solution.rules, random.Random(1)
    count = feint.Memory("count", 0, lambda t, z, o: (z + len(str(o))) % 3)
    limited = [feint.solve(game, window=2), feint.solve(game, memory=count)]

    def swarm(of):
        return stepped(of.swarm_player(seed=2), lambda step: step.move)

    def erratic():  # shows what no equilibrium does
        return lambda t, state: rng.choice(list(rules.moves(t, state)))

    for rival in (tree, *limited):
        mean, error = mean_payoff(rules, swarm(solution), stepped(rival.observer_player(seed=3)))
        assert solution.lower - 4 * error <= mean <= rival.upper + 4 * error
    for rival in (erratic, swarm(tree), *map(swarm, limited)):
        mean, error = mean_payoff(rules, rival, stepped(solution.observer_player(seed=4)))
        assert mean <= solution.upper + 4 * error
    mean, error = mean_payoff(rules, swarm(solution), stepped(solution.observer_player(seed=5)))
    assert abs(mean - solution.lower) <= 4 * error + solution.gap


def test_players_cope_with_any_state_and_name_a_wrong_one():
    solution = feint.solve(feint.example("mesh", horizon=2), method="belief")
    swarm, rules = solution.swarm_player(seed=0), solution.rules
    for t, state in enumerate(["empty", "L1N0: 2, L1N1: 1", "L2N1: 1"]):  # an impossible path
        assert swarm.step(state).move in rules.moves(t, state)
    with pytest.raises(feint.InputError, match="reset"):
        swarm.step("empty")
    with pytest.raises(feint.InputError, match="did you mean 'nothing'"):
        solution.observer_player().step("nothin")


def redirect(column):
    return lambda rows: [row | {column: 0} for row in rows]


def skew(*keys):
    """Still lotteries, but others: later rows gain weight."""

    def change(rows):
        weights = [row["probability"] * 2 ** (i % 3) for i, row in enumerate(rows)]
        totals = collections.Counter()
        for row, weight in zip(rows, weights, strict=True):
            totals[*map(row.get, keys)] += weight
        return [
            r | {"probability": w / totals[*map(r.get, keys)]}
            for r, w in zip(rows, weights, strict=True)
        ]

    return change


@pytest.mark.parametrize(
    ("table", "change"),
    [
        ("swarm_beliefs", skew("stage", "node")),
        ("swarm_transitions", lambda rows: [row | {"probability": 0.3} for row in rows]),
        ("swarm_transitions", redirect("next_node")),
        ("swarm_transitions", lambda rows: rows[1:]),
        ("swarm_policy", lambda rows: rows[:-1]),
        ("occupancy", lambda rows: rows[:-1]),
        ("observer_policy", skew("stage", "node", "observation")),
        ("observer_transitions", redirect("next_node")),
        ("observer_transitions", lambda rows: [row for row in rows if row["stage"] != 1]),
        ("observer_nodes", lambda rows: [row | {"fallback": row["node"]} for row in rows]),
    ],
)
def test_verify_needs_no_program_and_fails_on_a_tampered_controller(table, change, monkeypatch):
    feint.solve(feint.load(GAMES / "terrain-h4-n3.yaml"), method="belief", out="run")
    monkeypatch.delattr(highspy, "Highs")
    file = f"run/{table}.parquet"
    rows = pq.read_table(file).to_pylist()
    pq.write_table(pa.Table.from_pylist(rows[::-1]), file)
    feint.open_run("run").verify()
    pq.write_table(pa.Table.from_pylist(change(rows)), file)
    with pytest.raises(feint.VerificationError) as error:
        feint.open_run("run").verify()
    assert "edited" not in str(error.value)  # the proof failed, not only the checksum
