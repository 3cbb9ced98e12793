"""Checkpoints, resuming, and what is left when things break."""

import itertools
import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil
import pytest
from conftest import (
    GAMES,
    assert_holds,
    feint_command,
    feint_json,
    mlflow_client,
    started,
    wait_for,
)
from oracles import observer as oracle

import feint
from feint.solver.observer.methods.explicit import transfer
from feint.solver.observer.sequence_form import memory_graph
from feint.tracking.folder import checkpoints

PLAIN = oracle.random_game(7, horizon=5)
UPDATE = oracle.random_memory(7)
MEMORIES = [{"window": "full"}, {"window": 2}, {"memory": feint.Memory("random", 0, UPDATE)}]


@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("method", ["regret", "fictitious-play"])
def test_resuming_twice_on_other_shards_loses_nothing(method, memory, monkeypatch):
    for module in (memory_graph, transfer):  # many pieces, as a large game has
        monkeypatch.setattr(module, "_PIECE", 16)
    settings = {"method": method, "gap": 0, **memory}
    unbroken = feint.solve(PLAIN.game(), max_iterations=30, **settings)
    first = feint.solve(PLAIN.game(), max_iterations=10, threads=2, out="run", **settings)
    second = feint.resume("run", max_iterations=20, threads=3)
    resumed = feint.resume("run", max_iterations=30, threads=1)
    assert resumed.iterations == 30
    assert resumed.bounds == pytest.approx(unbroken.bounds, abs=1e-11)
    for before, after in ((first, second), (second, resumed)):
        assert after.history[: len(before.history)] == before.history  # its seconds too
        assert after.history[len(before.history)].iteration >= before.iterations
    resumed.verify()


@pytest.mark.parametrize(
    ("game", "settings", "value"),
    [
        (feint.example("mesh", horizon=7), {"method": "belief"}, 8.5),
        (feint.example("mesh"), {"method": "lp", "window": 2}, 5.6),
        (feint.example("mesh"), {"window": 2}, 5.6),
        (feint.example("pursuit"), {}, 3.281209302),
    ],
)
def test_every_method_goes_on_to_a_tighter_gap(game, settings, value):
    runs = [feint.solve(game, gap=0.3, out="run", **settings)]
    runs += [
        feint.resume("run", max_iterations=runs[0].iterations + 1, gap=1e-6),
        feint.resume("run"),
    ]
    assert runs[-1].status == "converged"
    assert runs[-1].gap <= 1e-6 * runs[-1].upper
    assert_holds(runs[-1], value)
    assert runs[-1].history[: len(runs[0].history)] == runs[0].history
    for before, after in itertools.pairwise(runs):
        assert before.lower - 1e-9 <= after.lower and after.upper <= before.upper + 1e-9
    feint.open_run("run").verify()


def test_the_same_command_starts_continues_or_finds_the_run_finished():
    def command(game=None, **changes):
        keys = {"window": 2, "out": "run", "resume": True} | changes
        return feint.solve(game or feint.example("mesh"), **keys)

    assert command(time_limit=0).status == "time_limit"
    finished = command()
    written = Path("run/swarm_policy.parquet").stat().st_mtime_ns
    assert finished.status == "converged"
    assert command().history == finished.history
    assert Path("run/swarm_policy.parquet").stat().st_mtime_ns == written
    with pytest.raises(feint.InputError, match="another game"):
        command(feint.example("mesh", agents=2))
    with pytest.raises(feint.InputError, match="has --window 2"):
        command(window=3)
    mine = {"window": None, "out": "other"}
    command(**mine, memory=feint.Memory("m", 0, lambda t, z, o: sum(o.values())))
    with pytest.raises(feint.InputError, match="memory has changed"):
        command(**mine, memory=feint.Memory("m", 0, lambda t, z, o: max(o.values())))


def test_the_first_checkpoint_does_not_wait_on_what_a_run_may_grow_to(monkeypatch):
    monkeypatch.setattr(checkpoints, "_LEAST_SECONDS", 0)
    game = feint.example("mesh", horizon=7)
    run = feint.solve(game, method="belief", gap=0, max_iterations=1, out="run")
    assert run.size["bytes"] > 10**8
    with np.load("run/checkpoints/previous.npz") as first:
        assert first["iterations"] == 0


def truncate(path):
    Path(path).write_bytes(Path(path).read_bytes()[:5000])


def test_a_truncated_checkpoint_falls_back_on_the_one_before():
    feint.solve(feint.example("mesh"), window=2, max_iterations=10, out="run")
    feint.resume("run", max_iterations=20)
    truncate("run/checkpoints/latest.npz")
    with pytest.warns(UserWarning, match=r"latest\.npz is truncated"):
        assert_holds(feint.resume("run", max_iterations=30), 5.6)
    truncate("run/checkpoints/latest.npz")
    truncate("run/checkpoints/previous.npz")
    with pytest.raises(feint.SolverError, match=r"previous\.npz is truncated"), pytest.warns():
        feint.resume("run")
    feint.open_run("run").verify()


@contextmanager
def no_room():
    """The operating system refuses to write more than a manifest."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (3000, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_leaves_the_last_checkpoint_and_result():
    feint.solve(feint.example("mesh"), window=2, max_iterations=10, out="run")
    first = feint.resume("run", max_iterations=20)
    with (
        pytest.raises(feint.SolverError, match="cannot write"),
        pytest.warns(UserWarning, match="last good checkpoint is kept"),
        no_room(),
    ):
        feint.resume("run")
    assert feint.open_run("run").verify() == pytest.approx(first.bounds)
    assert feint.resume("run").history[: len(first.history)] == first.history


@pytest.mark.ray
@pytest.mark.mlflow
@pytest.mark.slow
def test_a_killed_driver_leaves_no_ray_and_resumes_into_the_same_mlflow_run():
    game = [GAMES / "terrain-h20-n4.yaml", "--window", 2, "--checkpoint-every", 0.5]
    with started("solve", *game, "--workers", 2, "--out", "run") as driver:
        wait_for(Path("run/checkpoints/latest.npz").exists)
        with pytest.raises(feint.InputError, match="another process is writing"):
            feint.resume("run")
        family = psutil.Process(driver.pid).children(recursive=True)
        driver.kill()

    def gone(process):
        try:
            return process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    assert len(family) > 4
    wait_for(lambda: all(map(gone, family)), 45)
    result = feint_json("resume", "run", "--workers", 0, "--checkpoint-every", 60)
    assert result["status"] == "converged"
    assert result["lower"] <= 34.497465 <= result["upper"]
    client = mlflow_client()
    (run,) = client.search_runs([client.get_experiment_by_name("feint").experiment_id])
    assert (run.info.run_id, run.info.status) == (result["mlflow_run_id"], "FINISHED")
    assert run.data.metrics["lower"] == result["lower"]
    assert "checkpoints" not in [file.path for file in client.list_artifacts(run.info.run_id)]


@pytest.mark.mlflow
def test_a_server_that_is_down_costs_a_warning_and_the_run_is_sent_later():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.warns(match="`feint log`"):
        uri = f"http://name:secret@127.0.0.1:{silent.getsockname()[1]}"
        solution = feint.solve(feint.example("line"), out="run", tracking_uri=uri)
    assert solution.mlflow_run_id is None
    assert "secret" not in Path("run/manifest.json").read_text()
    with pytest.raises(feint.InputError, match="--tracking-uri again"):
        feint.resume("run")
    Path("run/notes.txt").write_text("mine")
    sent = feint_command("log", "run", "--tracking-uri", "sqlite:///later.db").stdout
    run_id = feint.open_run("run").mlflow_run_id
    assert run_id in sent
    uploaded = [file.path for file in mlflow_client("later.db").list_artifacts(run_id)]
    assert "manifest.json" in uploaded and "notes.txt" not in uploaded
    series = mlflow_client("later.db").get_metric_history(run_id, "lower")
    assert [metric.value for metric in series] == [point.lower for point in solution.history]


@pytest.mark.mlflow
@pytest.mark.slow
def test_eight_processes_share_a_fresh_store():
    """Each run logs from a process of its own."""
    runs = [feint.solve(feint.example("line", agents=n), out=f"run{n}").run for n in range(1, 9)]
    with ThreadPoolExecutor(8) as pool:
        ids = list(pool.map(lambda run: feint.log(run, tracking_uri="sqlite:///new.db"), runs))
    client = mlflow_client("new.db")
    assert [client.get_run(run_id).info.status for run_id in set(ids)] == ["FINISHED"] * 8


def test_a_better_stored_result_outlasts_any_number_of_poor_resumes():
    best = feint.solve(feint.example("mesh"), window=2, gap=1e-3).save("run")  # no checkpoints
    for iterations in (3, 6):
        with pytest.warns(UserWarning, match="is kept"):
            assert feint.resume("run", gap=1e-6, max_iterations=iterations).bounds == best.bounds


def test_a_truncated_result_is_written_again():
    first = feint.solve(feint.example("mesh"), window=1, out="run")
    Path("run/swarm_policy.parquet").write_bytes(b"PAR1")
    assert feint.resume("run").verify() == pytest.approx(first.bounds)


def test_a_solution_never_reads_the_policies_of_a_later_one():
    early = feint.solve(feint.example("mesh"), window=2, max_iterations=3, out="run")
    feint.resume("run")
    with pytest.raises(feint.InputError, match="open it again"):
        early.save("copy")
    assert not Path("copy").exists()
