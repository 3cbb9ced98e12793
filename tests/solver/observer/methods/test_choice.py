"""The default method: what it begins with, and when it turns from regret to another."""

import json
import shutil
from pathlib import Path

import pytest
from conftest import GAMES, assert_holds, feint_json, mlflow_client

import feint
from feint.tracking.folder.run import RunFolder

STREETS = ("cheap", 0.01), ("dear", 0.01001)


def patrol(horizon):
    """Regret needs thousands of iterations on it, however short it is."""
    return feint.load(GAMES / "patrol.yaml", horizon=horizon)


def test_the_true_game_is_answered_at_any_horizon():
    short, long = (feint.solve(feint.example("line", horizon=h)) for h in (4, 700))
    assert (short.settings["method"], long.settings["method"]) == ("regret", "belief")
    assert (long.method, long.status) == ("flow", "converged")  # which ran first, and sufficed
    assert short.observer == long.observer == "perfect recall"
    assert_holds(long, 701 / 2)


@pytest.mark.parametrize(
    ("horizon", "window", "method"),
    [(4, None, "lp"), (12, None, "belief"), (6, "full", "lp"), (20, 3, "lp")],
)
def test_slow_regret_gives_way_to_a_method_for_the_same_game(horizon, window, method):
    solution = feint.solve(patrol(horizon), window=window, out="run")
    assert (solution.method, solution.status) == (method, "converged")
    other = feint.solve(patrol(horizon), window=window, method="regret", gap=0.02)
    assert other.lower <= solution.lower <= solution.upper <= other.upper
    assert solution.observer == other.observer
    feint.open_run("run").verify()
    assert feint.resume("run", gap=1e-5).method == method


def test_regret_that_stays_goes_on_from_where_it_was():
    game = feint.example("terrain", horizon=12, seed=24)
    tried, told = (feint.solve(game, window=2, method=method) for method in ("auto", "regret"))
    assert tried.method == "regret" and tried.iterations > 30
    assert [(p.iteration, p.lower, p.upper) for p in tried.history] == [
        (p.iteration, p.lower, p.upper) for p in told.history
    ]


@pytest.mark.parametrize("limit", [{"max_iterations": 200}, {"time_limit": 0.5}])
def test_a_tight_limit_keeps_the_method_with_early_bounds(limit):
    solution = feint.solve(patrol(12), **limit)
    assert solution.method == "regret"
    solution.verify()


def test_no_workers_are_started_for_a_run_that_ends_in_its_try():
    solution = feint.solve(patrol(12), workers=2, time_limit=1e-6)
    assert (solution.status, solution.settings["workers"]) == ("time_limit", 0)


@pytest.mark.mlflow
def test_a_killed_run_that_changes_method_is_logged_apart():
    first = feint.solve(patrol(12), max_iterations=50, out="run", track=True)
    shutil.rmtree("run/checkpoints")
    RunFolder.open(Path("run")).update(status="running", result=None)
    second = feint.solve(patrol(12), out="run", resume=True, track=True)
    logged = [mlflow_client().get_run(run.mlflow_run_id).data.params for run in (first, second)]
    assert [params["method"] for params in logged] == ["regret", "belief"]


@pytest.mark.mlflow
def test_the_folder_and_mlflow_name_the_method_that_solved():
    done = feint_json("solve", GAMES / "patrol.yaml")
    manifest = json.loads(Path(done["run"], "manifest.json").read_text())
    logged = mlflow_client().get_run(done["mlflow_run_id"]).data.params
    assert done["method"] == manifest["settings"]["method"] == logged["method"] == "lp"


def test_each_trial_of_a_sweep_chooses_for_itself():
    done = feint.sweep(GAMES / "patrol.yaml", vary={"horizon": [4, 12]}, workers=0, out="sweep")
    assert done.table["method"].to_pylist() == ["lp", "belief"]
    stored = [feint.open_run(path) for path in Path("sweep/trials").iterdir()]
    assert {run.settings["method"] for run in stored} == {"lp", "belief"}


@pytest.mark.parametrize("window", [None, 2])
def test_a_small_game_is_finished_exactly(window):
    """Two streets are alike but for a cost that is under the default gap."""
    edges = [{"from": "a", "to": street, "hide": 0, "cost": cost} for street, cost in STREETS]
    edges += [{"from": street, "to": "b", "hide": 0} for street, _ in STREETS]
    edges += [{"from": x, "to": y} for x in "bc" for y in "bc"]
    game = feint.swarm_game(agents=2, edges=edges, horizon=5, start="a")

    def on_the_dearer(solution):
        rows = solution.occupancy.to_pylist()
        return sum(row["occupancy"] for row in rows if "dear" in row["state"])

    solution = feint.solve(game, window=window, out="run")
    assert on_the_dearer(feint.solve(game, window=window, method="regret")) > 0.01
    assert on_the_dearer(solution) == 0 and solution.bounds.relative_gap <= 1e-9
    assert feint.open_run("run").verify() == pytest.approx(solution.bounds)
    assert feint.resume("run", gap=1e-10).status == "converged"
