"""Logging to a real MLflow, through a proxy that can make it busy, slow or dead."""

import http.client
import http.server
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import threading
from base64 import b64encode
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import quote, unquote

import numpy as np
import pytest
from conftest import GAMES, feint_command, mlflow_client, started, wait_for
from hypothesis import given
from hypothesis import strategies as st

import feint
from feint.tracking.mlflow.names import as_keys
from feint.tracking.mlflow.stores import without_secrets
from feint.tracking.mlflow.tracker import Destination, Tracker

pytestmark = pytest.mark.mlflow

ENDLESS = "example:mesh", "--window", 2, "--method", "fictitious-play", "--gap", 1e-12


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The port of an MLflow server."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    flags = f"--backend-store-uri sqlite:///mlflow.db --host 127.0.0.1 --port {port} --workers 1"
    with subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *flags.split()],
        cwd=tmp_path_factory.mktemp("server"),
        env=os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"},
        start_new_session=True,
    ) as process:

        def listening():
            assert process.poll() is None
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                return True

        try:
            wait_for(listening)
            yield port
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def client(server):
    from mlflow import MlflowClient

    return MlflowClient(f"http://127.0.0.1:{server}")


@pytest.fixture
def proxy(server):
    """`proxy.fault(request)` may wait, and may return a status to answer with, or "drop"."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def relay(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = front.fault(self), f"refused {self.path}".encode()
            if status == "drop":
                return
            if not status:
                with closing(http.client.HTTPConnection("127.0.0.1", server)) as back:
                    back.request(self.command, self.path, self.body, dict(self.headers))
                    response = back.getresponse()
                    status, content = response.status, response.read()
            self.send_response(status)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        do_GET = do_POST = do_PUT = relay

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as front:
        front.fault, front.uri = lambda request: None, f"http://127.0.0.1:{front.server_port}"
        front.released = threading.Event()
        threading.Thread(target=front.serve_forever, daemon=True).start()
        yield front
        front.released.set()
        front.shutdown()


def find(client, run):
    key = json.loads(Path(run, "manifest.json").read_text())["id"].replace("-", "")
    everywhere = [experiment.experiment_id for experiment in client.search_experiments()]
    return client.search_runs(everywhere, f"tags.`feint.key` = '{key}'")


def assert_logged(client, run, status="FINISHED"):
    """The store has the run once, with every point and every file."""
    wait_for(lambda: [found.info.status for found in find(client, run)] == [status])
    (found,), stored = find(client, run), feint.open_run(run)
    series = client.get_metric_history(found.info.run_id, "lower")
    assert sorted((m.step, m.value) for m in series) == [
        (point.iteration, point.lower) for point in stored.history
    ]
    Path(copy := f"copy-{len(list(Path().iterdir()))}").mkdir()
    uploaded = feint.open_run(client.download_artifacts(found.info.run_id, "", copy))
    assert uploaded.verify() == pytest.approx(stored.bounds)
    return found


def test_a_busy_and_slow_server_gets_everything(proxy, client):
    faults = {"get-by-name": [429] * 4, "runs/create": [502], "history.parquet": [429, "drop"]}

    def fault(request):
        if request.path.endswith("game.json"):
            proxy.released.wait(6)
        return next((left.pop() for k, left in faults.items() if k in request.path and left), None)

    proxy.fault = fault
    with pytest.warns(UserWarning, match="429.*keeps trying"):
        solution = feint.solve(feint.example("line"), out="run", tracking_uri=proxy.uri)
    assert not any(faults.values())
    assert client.get_run(solution.mlflow_run_id).info.status == "FINISHED"
    assert_logged(client, "run")


@pytest.mark.slow
def test_a_dead_server_is_reported_during_the_solve_and_gets_the_run_on_its_return(proxy, client):
    proxy.fault = lambda request: "drop"
    with started("solve", *ENDLESS, "--out", "run", "--tracking-uri", proxy.uri) as process:
        assert "keeps trying" in next(line for line in process.stderr if "MLflow" in line)
        assert json.loads(Path("run/manifest.json").read_text())["result"] is None
        proxy.fault = lambda request: None
        wait_for(lambda: any(run.data.metrics for run in find(client, "run")))
        client.delete_run(find(client, "run")[0].info.run_id)
        proxy.fault = lambda request: request.command == "PUT" and not proxy.released.wait()
        process.terminate()
        assert "goes on in the background" in process.communicate()[1]
    proxy.released.set()
    assert_logged(client, "run", "KILLED")


@pytest.mark.slow
def test_an_upload_that_outlasts_the_time_limit_is_finished_in_the_background(proxy, client):
    proxy.fault = lambda request: request.command == "PUT" and not proxy.released.wait()
    arguments = "example:line", "--out", "run", "--time-limit", 1, "--tracking-uri", proxy.uri
    assert "goes on in the background" in feint_command("solve", *arguments).stderr
    proxy.released.set()
    assert_logged(client, "run")


def test_a_sweep_does_not_wait_for_the_server(proxy, client):
    proxy.fault = lambda request: wait_for(Path("sweep/sweep.png").exists)
    grid = "example:line", "--set", "agents=1,2", "--workers", 0, "--out", "sweep", "--json"
    done = json.loads(feint_command("sweep", *grid, "--tracking-uri", proxy.uri).stdout)
    for agents, trial in enumerate(done["trials"], start=1):
        logged = assert_logged(client, trial["run"]).data
        assert logged.tags["mlflow.parentRunId"] == done["mlflow_run_id"]
        assert logged.params["set_agents"] == str(agents)


@pytest.mark.parametrize(
    "where",
    [
        *({"tags": {key: "x"}} for key in ("loss%", "", "a//b", "../a", "k" * 251, "feint.key")),
        *({"tags": {"key": value}} for value in ("v" * 8001, "\udcff")),
        *({"experiment": name} for name in (" ", "e" * 501)),
    ],
)
def test_what_mlflow_would_refuse_is_refused_before_the_solve(where):
    with pytest.raises(feint.InputError, match=r"tag|experiment"):
        feint.solve(feint.example("line"), out="run", **where)
    assert not list(Path().iterdir())


@given(st.lists(st.text("a./%_\n é", max_size=5) | st.text().map(lambda s: "a/" * 124 + s)))
def test_any_names_become_keys_that_mlflow_takes(names):
    from mlflow.utils.validation import _validate_tag

    keys = as_keys(dict.fromkeys(names))
    assert len(keys) == len(set(names))
    for key in keys:
        _validate_tag(key, "")


def test_what_a_server_refuses_costs_nothing_else(proxy, client):
    proxy.fault = lambda request: 400 * (b"forbidden" in request.body or "large" in request.path)
    files = [Path("large"), Path("small")]
    for file in files:
        file.write_text("content")
    told, to = [], Destination(proxy.uri, "refusals", tags={"forbidden": "1", "team": "red"})
    with Tracker(to, told.append) as tracker, pytest.raises(feint.FeintError, match="large"):
        tracker.begin("key", "name", {"a=b": "\udcff", "long": "x" * 7000})
        tracker.log_series("f(x)", [1.0, np.nan, np.float32(3)])
        tracker.end("finished", files)
    (run,) = client.search_runs([client.get_experiment_by_name("refusals").experiment_id])
    assert (run.info.status, run.data.metrics) == ("FINISHED", {"f_x_": 3})
    assert run.data.tags["team"] == "red" and set(run.data.params) == {"a_b", "long"}
    assert [file.path for file in client.list_artifacts(run.info.run_id)] == ["small"]
    assert len(told) == 1 and "'forbidden'" in told[0]


def test_a_run_with_a_bad_tag_and_a_deleted_experiment_is_logged_with_its_overrides(proxy, client):
    client.delete_experiment(client.create_experiment("gone"))
    game = feint.load(GAMES / "terrain-h4-n3.yaml", agents=np.int64(2), weights={"L0N0": 2})
    feint.solve(game, window=1).save("run")
    manifest = json.loads(Path("run/manifest.json").read_text())
    manifest["mlflow"] = {"tracking_uri": proxy.uri, "experiment": "gone", "tags": {"loss%": "5"}}
    Path("run/manifest.json").write_text(json.dumps(manifest))
    assert "'gone' was deleted, so 'gone (2)' is used" in feint_command("log", "run").stderr
    logged = assert_logged(client, "run").data
    assert logged.tags["loss_"] == "5"
    assert (logged.params["set_agents"], logged.params["set_weights"]) == ("2", '{"L0N0": 2}')
    assert client.get_experiment_by_name("gone").lifecycle_stage == "deleted"


def test_a_copied_project_keeps_to_its_own_store_and_artifacts():
    uri = "sqlite:///old é/store/runs.db"
    first = feint.solve(feint.example("line", agents=2), out="old é/first", tracking_uri=uri)
    shutil.copytree("old é", "new")
    feint.solve(feint.example("line"), out="new/second")
    assert feint.resume("new/first").mlflow_run_id == first.mlflow_run_id
    shutil.rmtree("old é")
    client = mlflow_client("new/store/runs.db")
    assert assert_logged(client, "new/first").data.params["set_agents"] == "2"

    Path("new").rename("moved")
    feint.log("moved/second", tracking_uri="sqlite:///moved/store/runs.db")
    for run in ("moved/first", "moved/second"):
        assert_logged(mlflow_client("moved/store/runs.db"), run)
    assert not Path("old é").exists() and not Path("new").exists()


@pytest.mark.parametrize("uri", ["http://me:hush/hush?#@ [e@{}", "http://{}/?token=hush%2Fhush"])
def test_a_secret_is_neither_printed_nor_stored(proxy, uri):
    seen = []
    proxy.fault = lambda request: seen.append(request.headers["Authorization"]) or 401
    address = proxy.uri.removeprefix("http://")
    uri = uri.format(address)
    done = feint_command("solve", "example:line", "--out", "run", "--tracking-uri", uri)
    assert "401" in done.stderr and "`feint log`" in done.stderr
    assert "hush" not in done.stdout + done.stderr + Path("run/manifest.json").read_text()
    assert "@" not in uri or seen[0] == f"Basic {b64encode(b'me:hush/hush?#@ [e').decode()}"


@given(st.lists(st.sampled_from(["hush", "%2F", *"/@:?#&= '\\é\n_"]), min_size=1).map("".join))
def test_no_form_of_a_secret_is_shown(secret):
    for uri in (f"postgresql://me:{secret}@host/db", f"https://host/?token={secret}"):
        for shown in (uri, repr(uri), unquote(uri), quote(uri, "%:/?=@"), *uri.split("@")):
            assert "hush" not in without_secrets(f"cannot use {shown}; check it", uri)
