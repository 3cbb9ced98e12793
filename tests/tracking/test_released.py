"""What users stored with a release opens, verifies, shows and resumes in this version."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import feint

RELEASED = Path(__file__).parents[1] / "released"
RUNS = sorted(path.parent for path in RELEASED.glob("format-*/*/manifest.json"))
STOPPED = [run for run in RUNS if run.name.endswith("-stopped")]
FORMATS = sorted(RELEASED.glob("format-*"))


def each(paths):
    return pytest.mark.parametrize("stored", paths, ids=lambda p: str(p.relative_to(RELEASED)))


def copied(stored):
    return Path(shutil.copytree(stored, stored.name))


@each(RUNS)
def test_a_run_opens_whole_and_verifies(stored):
    manifest = json.loads((stored / "manifest.json").read_text())
    solution = feint.open_run(copied(stored))
    stated = {key: value for key, value in manifest["result"].items() if key != "run"}
    assert {key: solution.summary()[key] for key in stated} == stated
    assert set(solution.tables) == set(manifest["tables"])
    for name, table in solution.tables.items():
        assert table.to_pylist() == pq.read_table(stored / f"{name}.parquet").to_pylist()
    assert solution.verify() == pytest.approx(solution.bounds, rel=1e-9, abs=1e-9)
    assert solution.explain()[0] in str(feint.show(solution))


@each([run for run in RUNS if "infeasible" not in run.name])
def test_a_run_plays_within_its_bounds(stored):
    solution = feint.open_run(copied(stored))
    played = feint.simulate(solution, episodes=2000).summary()
    assert solution.lower - 2 * played["ci95"] - 1e-9 <= played["mean"]
    assert played["mean"] <= solution.upper + 2 * played["ci95"] + 1e-9


@each(STOPPED)
def test_a_stopped_run_goes_on_from_its_checkpoint(stored):
    before = feint.open_run(stored)
    after = feint.resume(copied(stored), gap=1e-2, time_limit=120)
    assert after.status == "converged"
    assert after.history[: len(before.history)] == before.history  # its seconds too
    assert before.lower - 1e-9 <= after.lower <= after.upper <= before.upper + 1e-9
    feint.open_run(after.run).verify()


@each(RUNS)
def test_a_run_resumes_without_losing_its_bounds(stored):
    before = feint.open_run(stored)
    after = feint.resume(copied(stored), max_iterations=before.iterations + 1, time_limit=120)
    assert before.lower - 1e-9 <= after.lower and after.upper <= before.upper + 1e-9


@each(FORMATS)
def test_a_learned_policy_earns_what_it_did(stored):
    summary = json.loads((stored / "learned" / "summary.json").read_text())
    report = feint.evaluate(feint.example("cyber"), player=stored / "learned", opponent="uniform")
    met = [row for row in report["results"] if row["player"] == str(stored / "learned")]
    assert [row["kl"] for row in met] == [pytest.approx(summary["kl"])]


@each(FORMATS)
def test_a_sweep_shows_and_finds_its_trials_finished(stored):
    sweep = copied(stored / "sweep")
    before = pq.read_table(sweep / "sweep.parquet").select(["trial", "lower", "upper", "seconds"])
    assert all(trial in str(feint.show(sweep)) for trial in ("window 1", "window 2", "true game"))
    again = feint.sweep(
        "example:line", window=[1, 2], vary={"agents": [2], "horizon": [2]}, out=sweep
    )
    assert again.table.select(before.column_names).to_pylist() == before.to_pylist()
    for trial in (sweep / "trials").iterdir():
        feint.open_run(trial).verify()
