"""Placing sensors, against solving every set."""

import json
import math
import random
import signal
from itertools import combinations
from pathlib import Path

import networkx as nx
import pytest
from conftest import assert_holds, feint_json, mlflow_client

import feint
from feint.experiments.runs.display import Progress
from feint.solver.core.loop import Bounds
from feint.solver.core.settings import Settings
from feint.solver.observer.placing.ledger import Ledger
from feint.solver.observer.placing.trial import SensorTrial, run_trial, settings_for
from feint.solver.observer.swarm.sensors import Sensor

# One of three lanes leads to the heavy nodes. Only two sensors together tell those apart, so a
# greedy choice prefers the light forks.
FORKS = {
    "agents": 1,
    "hide": 0,
    "edges": [*(["s", x] for x in "abc"), *([x, "m"] for x in "abc")]
    + [edge for x, y, z in ("mde", "nfg") for edge in ([x, y], [x, z], [y, x + "1"], [z, x + "1"])]
    + [["m1", "n"]],
    "weights": {"a": 6, "b": 6, "c": 6, "f": 2, "g": 2, "d": 1.5, "e": 1.5},
    "prior": {"s": 1},
}


def small(seed):
    """Two layers of two nodes, with any costs, losses and hiding."""
    rng = random.Random(seed)
    edges = [
        {"from": x, "to": y, "hide": rng.choice([0, 0, 1]), "cost": rng.choice([0, 0.1, 0.4])}
        for x, y in ("sa", "sb", "ac", "ad", "bc", "bd")
    ]
    edges[2]["loss"] = 0.3 * (seed % 2)
    keys = {"agents": 2, "edges": edges, "weights": {x: rng.randint(1, 4) for x in "abcd"}}
    return keys | ({"prior": {"s": 2}} if seed < 2 else {})


def values(keys, edges, most):
    """By the linear program, on games that are read afresh."""
    return {
        frozenset(map("->".join, some)): feint.solve(
            feint.swarm_game(**keys, sensors=list(some)), method="lp", gap=1e-9
        ).upper
        for size in range(most + 1)
        for some in combinations(edges, size)
    }


@pytest.mark.parametrize("seed, method", [(0, "auto"), (1, "auto"), (2, "flow"), (3, "belief")])
def test_every_interval_holds_and_an_exact_plan_is_the_best(seed, method):
    keys = small(seed)
    value = values(keys, [(edge["from"], edge["to"]) for edge in keys["edges"]], 2)
    plan = feint.place(feint.swarm_game(**keys, sensors=[]), 2, method=method)
    names = [sensor.name for sensor in plan.sensors]
    for k, row in enumerate(plan.steps.to_pylist()):
        assert_holds(Bounds(row["lower"], row["upper"]), value[frozenset(names[:k])])
        assert row["floor"] <= min(v for some, v in value.items() if len(some) == k) + 1e-7
    for row in plan.ranking.to_pylist():
        chosen = frozenset([*names[: row["step"] - 1], row["candidate"]])
        assert_holds(Bounds(row["lower"], row["upper"]), value[chosen])
    if method != "flow":
        assert value[frozenset(names)] == pytest.approx(min(value.values()), rel=2e-4)
        assert any("does better than this plan" in line for line in plan.verdict)
    assert_holds(plan.solution.verify(), value[frozenset(names)])


def test_sensors_that_pay_only_together_are_found():
    edges = [("s", "a"), ("s", "b"), ("m", "d"), ("n", "f")]
    game, value = feint.swarm_game(**FORKS, sensors=[]), values(FORKS, edges, 2)
    greedy = feint.place(game, 2, candidates=edges, tries=0)
    best = feint.place(game, 2, candidates=edges)
    assert {sensor.name for sensor in best.sensors} == min(value, key=value.get) == {"s->a", "s->b"}
    assert greedy.bounds.lower > best.bounds.upper
    assert greedy.steps["floor"][-1].as_py() <= best.bounds.upper
    assert any("none beats this plan by more than" in line for line in greedy.verdict)


def test_a_road_that_the_swarm_avoids_is_ranked_without_a_solve():
    edges = [["s", "a"], ["s", "b"], {"from": "s", "to": "c", "cost": 9}]
    game = feint.swarm_game(agents=1, hide=0, edges=edges, prior={"s": 1}, sensors=[])
    last = feint.place(game, 1, method="lp").ranking.to_pylist()[-1]
    assert (last["candidate"], last["solved"], last["best_rank"]) == ("s->c", False, 3)
    assert (last["lower"], last["upper"]) == pytest.approx((1, 1))


@pytest.mark.parametrize("method", ["flow", "lp"])
def test_a_policy_loses_no_more_to_new_sensors_than_is_stated(method):
    keys = small(0) | {"agents": 3, "prior": {"s": 3}}
    game = feint.swarm_game(**keys, sensors=[])
    found = run_trial(game, SensorTrial(frozenset()), Settings(method=method), lambda: False)
    ends = {game.network.name(edge): edge[:2] for edge in game.network.edges}
    value = values(keys, [name.split("->") for name in ends], 2)
    assert min(value.values()) < found.bounds.lower - 0.1
    for some, exact in value.items():
        assert found.bounds.lower - sum(found.losses.get(ends[x], 0) for x in some) <= exact + 1e-7


@pytest.mark.parametrize("seed", range(5))
def test_branch_and_bound_finds_the_least_lower_bound(seed):
    rng, edges = random.Random(seed), [(x, x) for x in range(8)]
    ledger = Ledger([Sensor(None, frozenset([edge])) for edge in edges])
    for _ in range(12):
        losses = {edge: rng.uniform(0, 4) for edge in rng.sample(edges, 3)}
        ledger.record(frozenset(), Bounds(rng.uniform(-2, 9), math.inf), losses)
    least = sorted(ledger.lower(frozenset(x)) for x in combinations(range(8), 3))
    found, floor = ledger.least(3, math.inf, count=4)
    assert [floor, *map(ledger.lower, found)] == pytest.approx([least[0], *least[:4]])


def streets(**keys):
    """Two streets from 1 to 4, each of two blocks and both directions."""
    graph = nx.DiGraph()
    for name, path in ("Elm", "124"), ("Oak", "134"):
        nx.add_path(graph, path, name=name, hide=0)
        nx.add_path(graph, path[::-1], name=name, hide=0)
    trip = {"agents": 1, "horizon": 2, "start": 1, "goal": 4, "prior": {1: 1}, "sensors": []}
    return feint.swarm_game(graph=graph, **trip | keys)


def candidates(**settings):
    return sorted(feint.place(streets(), 1, **settings).ranking["candidate"].to_pylist())


@pytest.mark.parametrize("horizon, method", [(6, "auto"), (12, "flow")])
def test_a_tree_that_would_slow_every_trial_is_left_to_flow(horizon, method):
    """With so few sensors `auto` takes regret at both horizons."""
    edges = [(a, b) for a in "abcd" for b in "abcd" if a != b]
    game = feint.swarm_game(agents=2, edges=edges, horizon=horizon, start="a", sensors=[("a", "b")])
    assert settings_for(game, Settings(), thorough=False).method == method


def test_what_one_sensor_is():
    assert candidates(each="street") == ["Elm", "Oak"]
    assert candidates()[:2] == ["Elm between 2 and Oak", "Elm between Oak and 2"]
    assert candidates(each="edge")[:2] == ["Elm from 2 to Oak (2->4)", "Elm from Oak to 2 (1->2)"]
    plan = feint.place(streets(), 1)
    assert len(plan.game.network.sensors) == 2
    assert "4 candidates tie" in plan.verdict[0]


def test_candidates_come_from_tables_and_lists():
    Path("a.csv").write_text("Sensor;From;To;Caption\ngate;1;2;\ngate;2;1;\n;;;oak\n;4;2;\n")
    with pytest.warns(UserWarning, match="watch nothing new .*: Elm from Oak to 2$"):
        assert candidates(candidates="a.csv") == ["gate", "oak"]
    Path("a.yaml").write_text("- Oak\n- OAK\n- [1, 2]\n")
    assert candidates(candidates="a.yaml") == ["Elm from Oak to 2", "Oak"]


@pytest.mark.parametrize(
    "game, budget, settings, message",
    [
        (streets(sensors=None), 1, {}, "every edge is watched already"),
        (feint.example("cyber"), 1, {}, "has no sensors"),
        (streets(), 5, {}, "budget: 5 is more than the 4 candidates"),
        (streets(), 0, {}, "budget: 0 is not valid"),
        (streets(), 1, {"window": 1}, "for perfect recall"),
        (streets(), 1, {"candidates": ["Elms"]}, r"candidates\[0\]: .* did you mean 'Elm'"),
        (streets(), 1, {"candidates": "none.csv"}, "does not exist"),
        (streets(), 1, {"candidates": ["Elm"], "each": "edge"}, "keep one"),
    ],
)
def test_refusals_leave_no_folder(game, budget, settings, message):
    with pytest.raises(feint.InputError, match=message):
        feint.place(game, budget, out="plan", **settings)
    assert not Path("plan").exists()


def test_a_plans_folder_points_to_its_run():
    feint.place(streets(), 1, out="plan")
    with pytest.raises(feint.InputError, match="sensor plan's folder; give its run, plan/run"):
        feint.show("plan")


def test_ctrl_c_keeps_the_steps_so_far(monkeypatch):
    def tell(self, lines):
        if any("  + " in line for line in lines):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Progress, "tell", tell)
    plan = feint.place(feint.swarm_game(**FORKS, sensors=[]), 3, out="plan", progress=True)
    assert (plan.status, len(plan.sensors)) == ("interrupted", 1)
    assert json.loads(Path("plan/plan.json").read_text())["steps"] == plan.steps.to_pylist()
    feint.open_run("plan/run").verify()


@pytest.mark.ray
@pytest.mark.mlflow
@pytest.mark.slow
def test_the_command_on_ray_gives_the_same_plan_and_games_to_solve_again():
    Path("forks.json").write_text(json.dumps({"kind": "swarm", "sensors": [["s", "c"]]} | FORKS))
    done = feint_json("place", "forks.json", "--budget", 2, "--workers", 2, "--out", "plan")
    here = feint.place(feint.load("forks.json"), 2)
    assert (done["sensors"], done["solves"]) == ([x.name for x in here.sensors], here.solves)
    for row in done["steps"]:
        game = feint.load("forks.json", sensors=f"plan/sensors-{row['step']}.csv")
        assert_holds(Bounds(row["lower"], row["upper"]), feint.solve(game, method="lp").upper)
    assert feint.open_run(done["run"]).game.fingerprint == game.fingerprint
    client, run_id = mlflow_client(), done["mlflow_run_id"]
    uppers = [metric.value for metric in client.get_metric_history(run_id, "upper")]
    assert uppers == [row["upper"] for row in done["steps"]]
    assert {"curve.png", "map.png", "ranking.csv"} <= {
        x.path for x in client.list_artifacts(run_id)
    }
    child = client.get_run(feint.open_run(done["run"]).mlflow_run_id)
    assert child.data.tags["mlflow.parentRunId"] == run_id
