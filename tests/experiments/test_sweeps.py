"""Sweeps: the grid, its table, its MLflow runs, and running one again."""

from pathlib import Path

import pyarrow.parquet as pq
import pytest
from conftest import feint_json, mlflow_client

import feint


@pytest.mark.ray
@pytest.mark.mlflow
@pytest.mark.slow
def test_a_sweep_on_ray_compares_windows_with_the_true_game():
    grid = ["--window", "1,2,full", "--set", "horizon=3,9", "--max-ram", "1GB", "--gap", 1e-3]
    done = feint_json("sweep", "example:mesh", *grid)
    rows = {row["trial"]: row for row in done["trials"]}
    assert pq.read_table(Path(done["sweep"], "sweep.parquet")).to_pylist() == done["trials"]
    assert Path(done["sweep"], "sweep.png").read_bytes().startswith(b"\x89PNG")
    failed = rows.pop("horizon=9 window full")
    assert failed["status"] == "too_large" and "would fit" in failed["error"]
    assert {row["status"] for row in rows.values()} == {"converged"}
    assert len(rows) == 6 and rows["horizon=9 true game"]["method"] == "belief"
    for trial, value, true in [("horizon=3 window 1", 4.625, 4), ("horizon=3 window 2", 4.5, 4)]:
        row = rows[trial]
        assert row["lower"] <= value <= row["upper"]
        assert row["true_lower"] <= true <= row["true_upper"]
        assert row["against_recall"] <= true + 2 * row["against_recall_ci95"]
        assert row["memories"] >= 4 and row["ram_bytes"] > 10**7

    client = mlflow_client()
    parent = client.get_run(done["mlflow_run_id"])
    runs = client.search_runs([parent.info.experiment_id])
    children = [r for r in runs if r.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    assert sorted(run.info.status for run in children) == ["FAILED"] + ["FINISHED"] * 6
    assert {run.info.run_name for run in children} == {*rows, failed["trial"]}
    solved = [run for run in children if run.info.status == "FINISHED"]
    assert all({"lower", "upper", "gap", "seconds"} <= set(run.data.metrics) for run in solved)
    assert "sweep.png" in [file.path for file in client.list_artifacts(parent.info.run_id)]

    assert feint_json("sweep", "example:mesh", *grid) == done
    assert len(client.search_runs([parent.info.experiment_id])) == len(runs)


def test_running_again_finishes_only_what_was_cut_short():
    last = feint.Memory("last", (), lambda t, z, o: tuple(o.values()))
    grid = {"window": 1, "memory": last, "method": ["regret", "lp"], "out": "sweep"}
    first = feint.sweep("example:mesh", **grid, max_iterations=5).table.to_pylist()
    second = feint.sweep("example:mesh", **grid).table.to_pylist()
    assert {row["status"] for row in first} == {"converged", "iteration_limit"}
    assert {row["status"] for row in second} == {"converged"}
    for before, after in zip(first, second, strict=True):
        assert (before["seconds"] == after["seconds"]) == (before["status"] == "converged")
    for row in second[:4]:
        assert row["lower"] <= 71 / 12 <= row["upper"]


def test_concealment_games_and_values_that_make_no_game():
    done = feint.sweep("example:pursuit", vary={"distance": [6, "far"]})
    good, bad = done.table.to_pylist()
    assert good["lower"] <= 3.281209302 <= good["upper"]
    assert bad["status"] == "failed" and "'far' is not valid" in bad["error"]
    assert "distance=6" in str(done)
    with pytest.raises(feint.InputError, match="did you mean 'distance'"):
        feint.sweep("example:pursuit", vary={"distanse": [6]})


def test_a_folder_that_is_not_a_sweeps_is_left_alone():
    Path("mine").mkdir()
    Path("mine/sweep.json").write_text('{"my": "settings"}')
    with pytest.raises(feint.InputError, match="never overwrites"):
        feint.sweep("example:line", out="mine")
    assert [file.read_text() for file in Path("mine").iterdir()] == ['{"my": "settings"}']
