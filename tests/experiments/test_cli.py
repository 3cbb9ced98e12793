"""The command line, in processes of its own, with a real MLflow store."""

import json
import os
import signal
import socket
import subprocess
import sys
import time
import urllib.request
from pathlib import Path

import pytest
from conftest import COMMAND, GAMES, feint_command, feint_json

import feint


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.mark.ray
@pytest.mark.mlflow
@pytest.mark.slow
def test_a_run_on_ray_is_stored_logged_and_served():
    from mlflow import MlflowClient

    arguments = ["example:mesh", "--set", "horizon=3", "--window", 2, "--workers", 2, "--gap", 1e-2]
    arguments += ["--method", "regret"]  # the default would finish before the workers start
    result = feint_json("solve", *arguments, "--experiment", "meshes", "--tag", "team=a=b")
    assert (result["status"], result["observer"]) == ("converged", "window 2")
    assert result["lower"] <= 4.5 <= result["upper"]
    assert result["against_recall"]["mean"] <= 4 + 2 * result["against_recall"]["ci95"]
    assert feint_json("verify", result["run"])["lower"] == pytest.approx(result["lower"])
    assert [path.name for path in Path().iterdir()] == ["feint-runs"]

    client = MlflowClient(f"sqlite:///{Path('feint-runs/mlflow.db').resolve()}")
    run, stored = client.get_run(result["mlflow_run_id"]), feint.open_run(result["run"])
    assert run.info.status == "FINISHED"
    assert client.get_experiment(run.info.experiment_id).name == "meshes"
    assert run.data.tags["team"] == "a=b"
    assert run.data.params["game_hash"] == stored.game.fingerprint
    assert run.data.params["workers"] == "2"
    for key in ("lower", "upper", "gap", "seconds"):
        series = client.get_metric_history(run.info.run_id, key)
        assert [(m.step, m.value) for m in series] == [
            (point.iteration, getattr(point, key)) for point in stored.history
        ]
    Path("copy").mkdir()
    copy = feint.open_run(client.download_artifacts(run.info.run_id, "", "copy"))
    assert copy.mlflow_run_id == run.info.run_id
    copy.verify()

    port = free_port()
    url = f"http://127.0.0.1:{port}/api/2.0/mlflow/runs/get?run_id={run.info.run_id}"
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen([*COMMAND, "ui", "--port", str(port)], start_new_session=True) as server:
        try:
            for _ in range(120):
                try:
                    served = json.load(direct.open(url))
                    break
                except OSError:
                    time.sleep(0.5)
        finally:
            os.killpg(server.pid, signal.SIGKILL)
    assert served["run"]["info"]["run_name"] == "mesh window 2 regret"


@pytest.mark.mlflow
def test_a_store_that_fails_costs_only_a_warning():
    Path("broken.db").write_text("not a database" * 100)
    done = feint_command(
        "solve", "example:line", "--out", "run", "--tracking-uri", "sqlite:///broken.db"
    )
    assert "MLflow logging failed" in done.stderr
    feint.open_run("run").verify()


def test_a_memory_from_a_file_verifies_without_it():
    code = "import feint\nprint('hi')\nlast = feint.Memory('last', None, lambda t, z, o: o)"
    Path("mine.py").write_text(code)
    result = feint_json("solve", GAMES / "patrol.yaml", "--memory", "mine.py:last", "--no-track")
    Path("mine.py").unlink()
    assert result["observer"] == "memory last"
    assert result["lower"] <= 931 / 660 <= result["upper"]
    assert "only an upper bound" in feint_command("verify", result["run"]).stdout
    Path(result["run"], "swarm_policy.parquet").write_bytes(b"PAR1")
    assert "damaged" in feint_command("verify", result["run"], status=1).stderr


@pytest.mark.slow
@pytest.mark.parametrize(("number", "method"), [(signal.SIGINT, "regret"), (signal.SIGTERM, "lp")])
def test_a_signal_saves_the_best_so_far(number, method):
    arguments = ["solve", GAMES / "terrain-h20-n4.yaml", "--window", "3", "--gap", "0", "--json"]
    with subprocess.Popen(
        [*COMMAND, *arguments, "--method", method, "--no-track"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    ) as process:
        next(line for line in process.stderr if "iteration" in line)
        time.sleep(0.5)
        process.send_signal(number)
        result = json.loads(process.communicate(timeout=120)[0])
    assert (process.returncode, result["status"]) == (128 + number, "interrupted")
    assert result["lower"] <= 31.008 and result["upper"] >= 30.93
    feint.open_run(result["run"]).verify()


def test_time_limit():
    solution = feint.solve(
        feint.load(GAMES / "terrain-h20-n4.yaml"), window=2, gap=0, time_limit=0.3
    )
    assert solution.status == "time_limit"
    solution.verify()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["solve", "missing.yaml"], "does not exist"),
        (["solve", "example:mesh", "--set", "horizn=3"], "did you mean 'horizon'"),
        (["solve", "example:mesh", "--max-ram", "lots"], "--max-ram: 'lots' is not valid"),
        (["solve", "example:mesh", "--set", "horizon=30", "--window", "full"], "would fit"),
        (["verify", "."], "not a run folder"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(arguments, message):
    done = feint_command(*arguments, status=2)
    assert message in done.stderr and done.stderr.count("\n") == 1
    assert not done.stdout and not list(Path().iterdir())


def test_size():
    size = feint_json("size", GAMES / "terrain-h20-n4.yaml", "--window", 2)
    assert (size["decisions"], size["stages"], size["states"]) == (83_705, 21, 35)


def test_help_loads_no_heavy_library():
    code = (
        "import sys, feint, feint.experiments.cli as cli\n"
        "cli.app(['--help'], standalone_mode=False)\n"
        "assert not {'numba', 'numpy', 'ray', 'mlflow', 'matplotlib'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
