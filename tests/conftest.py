import gc
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from feint.tracking.mlflow.process import OFFLINE

os.environ.update(OFFLINE)  # before any test imports MLflow
os.environ.pop("MLFLOW_TRACKING_URI", None)
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process that we start compiles feint
os.environ.setdefault("NUMBA_ENABLE_CUDASIM", "1")  # set it to 0 to test a real GPU
gc.set_threshold(50_000)  # or collections take a tenth of the time

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

GAMES = Path(__file__).parent / "games"
COMMAND = [sys.executable, "-P", "-m", "feint.experiments.cli"]


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_setupnodes():
    """Fill numba's cache first, or workers that want a kernel at the same time each compile it."""

    def solve(arguments):
        with tempfile.TemporaryDirectory() as folder:
            command = [*COMMAND, "solve", *arguments.split(), "--max-iterations=3", "--no-track"]
            subprocess.run(command, cwd=folder, capture_output=True)  # a failure is for the tests

    mesh = ["--method belief", "--method regret --window 2", "--method flow"]
    with ThreadPoolExecutor(2) as pool:
        pool.map(solve, [*(f"example:mesh {flags}" for flags in mesh), "example:cyber"])


def pytest_collection_modifyitems(items):
    """The solver's tests are short and wait for nothing, so they fill the cores at the end."""
    items.sort(key=lambda item: item.nodeid.startswith("tests/solver"))


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def feint_command(*arguments, status=0):
    """Run the real command line in a process of its own, and check its exit status."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def feint_json(*arguments):
    return json.loads(feint_command(*arguments, "--json").stdout, parse_constant=pytest.fail)


def assert_holds(solution, value, tolerance=1e-7):
    """The bounds hold a value that another solver found to within its own tolerance."""
    slack = tolerance * max(1, abs(value))
    assert solution.lower - slack <= value <= solution.upper + slack


@contextmanager
def started(*arguments):
    """The command line, running in the background."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, *map(str, arguments)], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for(condition, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def mlflow_client(store="feint-runs/mlflow.db"):
    from mlflow import MlflowClient

    return MlflowClient(f"sqlite:///{Path(store).resolve()}")


@pytest.fixture
def gpu(monkeypatch):
    """numba's simulator made strict, and the kernels launched on it; or else a real GPU."""
    pytest.importorskip("numba_cuda")
    from oracles.strict_gpu import make_strict

    from feint.solver.observer.sequence_form import gpu

    warnings.filterwarnings("ignore", "overflow encountered in scalar")  # shifts wrap around
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)  # the simulator spins while its threads wait for the GIL
    yield make_strict(gpu, monkeypatch) if gpu.cuda.config.ENABLE_CUDASIM else None
    sys.setswitchinterval(interval)
