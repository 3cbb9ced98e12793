"""The equilibrium of concealment games, and its proofs."""

import itertools
import json
import math
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import GAMES, assert_holds, feint_command, feint_json
from oracles.concealment import nested, random_toy
from scipy import sparse
from scipy.sparse import linalg

import feint
from feint.solver.families import family

FILES = GAMES / "concealment"


def certified(game, gap=1e-8):
    solution = feint.solve(game, gap=gap)
    assert solution.status == "converged"
    assert solution.verify() == solution.bounds
    return solution


def where(table, column):
    return {row["state"] for row in table.to_pylist() if row[column]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "value"), json.loads((FILES / "expected.json").read_text()).items()
)
def test_reference_values(name, value):
    feint.solve(feint.load(FILES / name), gap=1e-9, out="run")
    stored = feint.open_run("run")
    assert stored.verify() == stored.bounds
    if value is None:
        assert (stored.status, stored.lower) == ("infeasible", math.inf)
    else:
        assert stored.status == "converged"
        assert stored.lower <= value[1] and stored.upper >= value[0]


@pytest.mark.parametrize(
    ("distance", "value", "digits"), [(6, 3.281209302, 9), (30, 15.097803, 6), (100, 48.940324, 6)]
)
def test_pursuit_values(distance, value, digits):
    game = feint.example("pursuit", distance=distance)
    solution = feint.solve(game, gap=1e-6 if distance > 30 else 1e-10)
    assert solution.status == "converged"
    assert solution.size["states"] == 8 * distance * (distance - 1) + 2
    assert solution.lower - 10**-digits <= value <= solution.upper + 10**-digits


def test_the_evader_against_the_papers_table():
    policy = nested(certified(feint.example("pursuit")).player_policy)
    assert policy["(1,0,O,C)"] == pytest.approx({"x": 0.62, "y": 0.19, "-y": 0.19}, abs=0.005)
    assert policy["(1,0,O,O)"] == pytest.approx(
        {"stay": 0.58, "x": 0.26, "y": 0.08, "-y": 0.08}, abs=0.005
    )


def test_shared_draws_survive_the_run_folder():
    game = feint.example("pursuit", distance=14, can_stop=True)
    solution = feint.solve(game, out="run")
    stored = feint.open_run("run")
    assert Path("run/game/draws.parquet").exists() and stored.verify() == solution.bounds
    assert stored.occupancy.to_pylist() == solution.occupancy.to_pylist()
    assert stored.kl == pytest.approx(solution.upper, rel=1e-4)


@pytest.mark.parametrize("alpha", [None, 3])
@pytest.mark.parametrize("seed", range(20))
def test_random_games_agree_with_the_oracle(seed, alpha):
    toy = random_toy(seed, alpha=alpha)
    solution, (free, sure) = feint.solve(toy.game(), gap=1e-9), toy.regions()
    assert where(solution.states, "almost_sure") == sure
    assert where(solution.states, "trap") - {"lose"} == set(toy.moves) - free
    safe = {(row["state"], row["action"]) for row in solution.actions.to_pylist() if row["safe"]}
    assert safe == {(s, a) for s in sure - {"win"} for a in toy.within(s, sure)}
    assert solution.verify() == solution.bounds
    if alpha is None and "s0" not in sure:
        assert solution.status == "infeasible"
        return
    assert solution.status == "converged"
    values = toy.values()
    for row in solution.values.to_pylist():
        assert [row["lower"], row["upper"]] == pytest.approx([values[row["state"]]] * 2, abs=1e-6)
    player = nested(solution.player_policy)
    kl, win = toy.meet(player, nested(solution.opponent_policy))
    assert (solution.kl, solution.win_probability) == pytest.approx((kl, win), abs=1e-8)
    outcomes = (toy.meet(player, opponent) for opponent in toy.pure_opponents())
    assert_holds(solution, max(kl + (alpha or 1e3) * (1 - win) for kl, win in outcomes), 1e-9)


@pytest.mark.parametrize(
    ("games", "shape"),
    [
        (60, {"states": 12, "widest": 5, "exits": 0.3, "sharpness": 2}),
        (60, {"states": 8, "exits": 0.2, "sharpness": 3}),
        (50, {"states": 8, "exits": 0.3, "sharpness": 6, "alpha": 1000}),
        (3, {"states": 400, "exits": 0.05, "alpha": 20}),
    ],
)
def test_every_harder_random_game_is_certified(games, shape):
    drawn = (random_toy(seed, **shape).game() for seed in itertools.count())
    for game in itertools.islice((game for game in drawn if game.feasible), games):
        solution = feint.solve(game, gap=1e-6)
        assert solution.status == "converged" or solution.gap < 1e-12  # all that float64 can prove
        assert solution.verify() == solution.bounds


@pytest.mark.parametrize("alpha", [None, 2])
def test_bounds_hold_whenever_the_run_stops(alpha):
    game = feint.load(FILES / "rand-22.yaml", alpha=alpha)
    best = certified(game)
    for limit in range(best.iterations):
        solution = feint.solve(game, gap=1e-8, max_iterations=limit)
        assert solution.lower <= best.upper and best.lower <= solution.upper
        assert solution.verify() == solution.bounds
        json.dumps(solution.summary(), allow_nan=False)


def test_a_gap_of_zero_ends_at_the_limit_of_precision():
    solution = feint.solve(feint.example("cyber"), gap=0)
    assert solution.status == "stalled" and solution.gap < 1e-10
    solution.verify()


def test_the_weighted_objective():
    solution = certified(feint.load(FILES / "tiny-safe-actions.yaml", alpha=1))
    assert_holds(solution, -math.log(0.9 / math.e + 0.1), 0)
    assert solution.upper == pytest.approx(0.8414349, abs=1e-7)
    assert solution.win_probability == pytest.approx(0.1 / (0.9 / math.e + 0.1))
    assert solution.kl + 1 - solution.win_probability == pytest.approx(solution.upper)
    trapped = certified(feint.load(FILES / "cyber-literal.yaml", alpha=7))
    assert (trapped.bounds, trapped.kl, trapped.win_probability) == ((7, 7), 0, 0)
    assert_holds(certified(feint.example("cyber", alpha=1e6)), 1.933228)


def corridor(length, go, **keys):
    rows = [{"from": i, "player": "go", "to": i + 1} for i in range(length)]
    rows += [{"from": i, "player": "quit", "to": "out"} for i in range(length)]
    average = {i: {"go": go, "quit": 1 - go} for i in range(length)}
    return feint.concealment_game(
        initial=0, winning=length, average=average, transitions=rows, **keys
    )


@pytest.mark.parametrize(("length", "go"), [(3, 1e-300), (1200, 0.5)])
def test_values_past_the_range_of_exp(length, go):
    solution = certified(corridor(length, go))
    assert_holds(solution, -length * math.log(go), 0)
    assert solution.lower > 750 and solution.kl == pytest.approx(solution.upper)
    assert_holds(certified(corridor(length, go, alpha=800)), 800)
    json.dumps(solution.summary(), allow_nan=False)


@pytest.mark.parametrize("chance", [1e-12, 1e-300])
def test_a_tiny_chance_is_not_zero(chance):
    def gamble(rare, usual):
        rows = [
            {"from": "s", "player": "try", "to": rare, "p": chance},
            {"from": "s", "player": "try", "to": usual, "p": 1 - chance},
            {"from": "s", "player": "try", "to": "lose", "p": 0},
            {"from": "s", "player": "quit", "to": "lose"},
        ]
        average = {"s": {"try": 0.5, "quit": 0.5}}
        return feint.concealment_game(initial="s", winning="win", average=average, transitions=rows)

    assert feint.solve(gamble("lose", "win")).status == "infeasible"
    solution = certified(gamble("win", "s"))
    assert_holds(solution, math.log(2) / chance, 1e-14)
    assert (solution.kl, solution.win_probability) == pytest.approx((solution.upper, 1))


def lingering(average, rows):
    rows = [dict(zip(("from", "player", "to", "p"), row, strict=False)) for row in rows]
    return feint.concealment_game(initial="s", winning="win", average=average, transitions=rows)


@pytest.mark.parametrize("chance", [1e-12, 1e-17, 1e-300])
def test_shunning_a_rare_action_for_long_has_its_cost(chance):
    rows = [("s", "go", "s", 1 - chance), ("s", "go", "win", chance), ("s", "quit", "lose")]
    solution = certified(lingering({"s": {"go": 1 - chance, "quit": chance}}, rows))
    assert_holds(solution, 1, 1e-11)
    assert solution.kl == pytest.approx(1)


@pytest.mark.parametrize(
    "player",
    [{"stay": 1}, {"stay": 1, "go": 1e-300}],
    ids=["never goes", "its chance of the toll underflows"],
)
def test_rounding_does_not_prove_that_a_toll_is_free(player):
    rows = [("s", "stay", "s"), ("s", "go", "s"), ("s", "go", "toll", 1e-300)]
    rows += [("toll", "pay", "win"), ("toll", "quit", "lose")]
    game = lingering({"s": {"stay": 1, "go": 1e-300}, "toll": {"pay": 0.1, "quit": 0.9}}, rows)
    policy = [{"state": "s", "action": action, "p": float(p)} for action, p in player.items()]
    values = {"state": ["s", "toll", "win", "lose"], "lower": [0.0] * 4, "upper": [0, 2.31, 0, 0]}
    tables = dict(feint.solve(game, max_iterations=1).tables)
    tables["player_policy"] = pa.Table.from_pylist(
        [*policy, {"state": "toll", "action": "pay", "p": 1.0}]
    )
    tables["values"] = pa.table(values)
    with pytest.raises(feint.VerificationError, match="does not prove the upper bound at s"):
        family(game).verify(game, {}, tables)


def test_underflow_does_not_prove_a_lower_bound():
    game = lingering({}, [("s", "go", "s"), ("s", "go", "win", 5e-324)])
    tables = dict(feint.solve(game).tables)
    tables["values"] = pa.table({"state": ["s", "win"], "lower": [0.25, 0], "upper": [0.25, 0]})
    with pytest.raises(feint.VerificationError, match="does not prove the lower bound at s"):
        family(game).verify(game, {}, tables)


def test_occupancy_conserves_flow():
    toy = random_toy(3, states=6, alpha=4)
    flow = dict.fromkeys([*toy.moves, "win", "lose"], 0.0) | {"s0": 1.0}
    solution = certified(toy.game())
    for row in solution.occupancy.to_pylist():
        flow[row["state"]] -= row["occupancy"]
        for to, p in toy.moves[row["state"]][row["player"]][row["opponent"]].items():
            flow[to] += p * row["occupancy"]
    assert flow.pop("win") == pytest.approx(solution.win_probability)
    assert flow.pop("lose") == pytest.approx(1 - solution.win_probability)
    assert list(flow.values()) == pytest.approx([0] * 6, abs=1e-12)


def test_arrays_functions_and_rows_give_one_game():
    toy = random_toy(5, alpha=2)
    states = [*toy.moves, "win", "lose"]
    moves, average = np.zeros((6, 3, 3, 6)), np.zeros((6, 3))
    for i, s in enumerate(toy.moves):
        for (a, action), (b, reply) in itertools.product(
            enumerate(toy.moves[s]), enumerate(toy.replies(s))
        ):
            average[i, a] = toy.average[s][action]
            moves[i, a, b] = [toy.moves[s][action][reply].get(q, 0) for q in states]
    labels = {"states": states, "player": ["a0", "a1", "a2"], "opponent": ["b0", "b1", "b2"]}
    games = [
        feint.concealment_game_from_arrays(
            transition=given, average=average, initial=0, winning=[4], labels=labels, alpha=2
        )
        for given in (moves, sparse.csr_array(moves.reshape(-1, 6)))
    ]
    games.append(
        feint.concealment_game_from_functions(
            initial="s0",
            winning={"win"},
            average=toy.average.get,
            opponent_actions=toy.replies,
            transition=lambda s, a, b: toy.moves[s][a][b],
            alpha=2,
        )
    )
    assert {game.fingerprint for game in games} == {toy.game().fingerprint}
    assert replace(toy, alpha=3).game().fingerprint != toy.game().fingerprint
    assert feint.example("cyber").fingerprint == feint.load(FILES / "cyber.yaml").fingerprint


def test_an_endless_exploration_is_refused():
    with pytest.raises(feint.InputError, match="more than 50 states"):
        feint.concealment_game_from_functions(
            initial=0,
            winning=[-1],
            average=lambda s: {"on": 1},
            opponent_actions=lambda s: [],
            transition=lambda s, a, b: s + 1,
            max_states=50,
        )


def courier(**changes):
    keys = {
        "initial": "gate",
        "winning": ["town"],
        "average": {"gate": {"short": 0.9, "long": 0.1}}.get,
        "opponent_actions": lambda s: ["guard"],
        "transition": lambda s, a, b: "caught" if (a, b) == ("short", "guard") else "town",
    }
    return feint.concealment_game_from_functions(**keys | changes)


def test_a_lone_name_is_not_split_into_letters():
    lone = courier(winning="town", opponent_actions=lambda s: "guard")
    assert lone.fingerprint == courier().fingerprint


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"winning": ["twon"]}, "none of 'twon' can be reached.*'town'"),
        ({"average": lambda s: np.array([0.9, 0.1])}, r"average\('gate'\) gives"),
        ({"transition": lambda s, a, b: [("town", 1)]}, "is not hashable"),
    ],
)
def test_bad_functions_are_refused(changes, message):
    with pytest.raises(feint.InputError, match=message):
        courier(**changes)


@pytest.mark.parametrize(
    ("initial", "winning", "message"),
    [([0, 1, 0], [1], "is not one state"), (0, [0, 1, 0], "repeats an index")],
)
def test_a_row_of_zeros_and_ones_is_not_taken_for_indices(initial, winning, message):
    transition = np.zeros((3, 2, 1, 3))
    transition[0, :, 0, 1:] = np.eye(2)
    with pytest.raises(feint.InputError, match=message):
        feint.concealment_game_from_arrays(
            transition=transition, average=np.full((3, 2), 0.5), initial=initial, winning=winning
        )


def edited(table, change):
    return pa.Table.from_pylist([row | change(row) for row in table.to_pylist()])


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("player_policy", lambda row: {"p": 0.5}, "does not prove the upper"),
        ("player_policy", lambda row: {"action": row["action"].replace("wait", "leave")}, "upper"),
        ("player_policy", lambda row: {"p": row["p"] / 2}, "sum to 0.5"),
        ("opponent_policy", lambda row: {"action": "accept"} if row["p"] == 1 else {}, "lower"),
        ("values", lambda row: {"lower": row["lower"] * 1.001}, "does not prove the lower"),
        ("values", lambda row: {"upper": row["upper"] * 0.999}, "does not prove the upper"),
        ("values", lambda row: {"upper": row["upper"] - 0.1}, "does not prove the upper"),
        ("values", lambda row: {"lower": row["lower"] + 0.1}, "does not prove the lower"),
        (
            "values",
            lambda row: {"upper": math.nan if row["state"] == "s3" else row["upper"]},
            "upper",
        ),
    ],
)
def test_the_proof_itself_rejects_an_edit(name, change, message):
    game = feint.example("cyber")
    tables = dict(feint.solve(game).tables)
    tables[name] = edited(tables[name], change)
    with pytest.raises(feint.VerificationError, match=message):
        family(game).verify(game, {}, tables)


def test_an_opponent_must_keep_the_player_trapped():
    game = feint.load(FILES / "cyber-literal.yaml", alpha=7)
    tables = dict(feint.solve(game).tables)
    states = [f"s{i}" for i in range(1, 9)]
    tables["opponent_policy"] = pa.table({"state": states, "action": ["accept"] * 8})
    with pytest.raises(feint.VerificationError, match="does not prove the lower"):
        family(game).verify(game, {}, tables)


@pytest.mark.mlflow
def test_a_run_is_stored_logged_and_guarded():
    from mlflow import MlflowClient

    result = feint_json("solve", "example:cyber", "--out", "run")
    assert result["lower"] <= 1.933228 <= result["upper"] and result["losing_sinks"] == ["s11"]
    client = MlflowClient(f"sqlite:///{Path('feint-runs/mlflow.db').resolve()}")
    logged = client.get_run(result["mlflow_run_id"]).data
    assert (logged.metrics["kl"], logged.params["objective"]) == (result["kl"], "KL")
    assert feint_json("verify", "run")["upper"] == result["upper"]
    table = pq.read_table("run/occupancy.parquet")
    pq.write_table(edited(table, lambda row: {"occupancy": 1.0}), "run/occupancy.parquet")
    with pytest.raises(feint.VerificationError, match="occupancy has been edited"):
        feint.open_run("run").verify()


def test_an_unwinnable_game_says_why():
    text = feint_command("solve", FILES / "tiny-limit-sure.yaml", "--no-track").stdout
    assert "'run' can lead to 'lose' (lost) against 'throw'" in text
    assert "the opponent's 'wait' keeps 'hide' from winning" in text and "`alpha`" in text


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": 2}, "--window: 2 applies only to swarm"),
        ({"method": "regret"}, "--method: regret applies only"),
        ({"max_ram": "10kB"}, "10.0 kB is allowed"),
    ],
)
def test_settings_that_cannot_be_met_are_refused(settings, message):
    with pytest.raises(feint.InputError, match=message):
        feint.solve(feint.example("cyber"), out="run", **settings)
    assert not Path("run").exists()


def test_workers_that_cannot_help_change_nothing():
    game = feint.example("cyber")
    assert feint.solve(game, workers=2).bounds == feint.solve(game).bounds


def test_a_huge_example_is_refused_before_it_is_built():
    with pytest.raises(feint.TooLargeError):
        feint.example("pursuit", distance=100_000)


def test_observer_games_do_not_load_this_family():
    code = (
        "import sys, feint\n"
        "feint.solve, feint.example('line')\n"
        "assert not {'scipy.sparse', 'feint.solver.concealment'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_large_game_with_no_small_separator():
    count, rng = 6000, np.random.default_rng(0)
    cell = np.tile(np.arange(2 * count), 3)
    ends = np.tile([count, count + 1], count)  # the first action may win, and the second may lose
    to = np.append(rng.integers(count, size=4 * count), ends)
    p = np.repeat([0.49995, 0.49995, 1e-4], 2 * count)
    game = feint.concealment_game_from_arrays(
        transition=sparse.coo_array((p, (cell, to)), shape=(2 * count + 4, count + 2)),
        average=np.tile([0.99, 0.01], (count + 2, 1)),
        initial=0,
        winning=[count],
    )
    solution = certified(game, gap=1e-6)
    assert_holds(solution, -math.log(0.99) / 1e-4, 1e-10)
    assert solution.kl == pytest.approx(-math.log(0.99) / 1e-4)


@pytest.mark.parametrize("slip", ["win", "start"])
def test_a_long_walk_with_one_state_next_to_all(slip):
    """The first action walks, and the second loses. So each step costs the same."""
    count, here = 5000, np.arange(5000)
    to = [here + 1, np.maximum(here - 1, 0), np.full(count, count if slip == "win" else 0)]
    p = np.repeat([0.51, 0.49 - 1e-6, 1e-6], count)
    walk = sparse.coo_array((p, (np.tile(here, 3), np.concatenate(to))), (count + 2, count + 2))
    lose = sparse.coo_array((np.ones(count), (here, np.full(count, count + 1))), walk.shape)
    game = feint.concealment_game_from_arrays(
        transition=sparse.hstack([walk, lose]).reshape((-1, count + 2)),
        average=np.tile([0.99, 0.01], (count + 2, 1)),
        initial=0,
        winning=[count],
    )
    system = sparse.eye_array(count) - walk.tocsc()[:count, :count]
    value = -math.log(0.99) * linalg.spsolve(system, np.ones(count))[0]
    solution = certified(game)
    assert_holds(solution, value, 1e-6)
    assert solution.kl == pytest.approx(value)
