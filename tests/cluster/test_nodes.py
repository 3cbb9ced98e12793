"""Runs on a real two-node cluster, which loses an actor and then a node."""

import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest
import ray
from conftest import GAMES, feint_command, feint_json, started, wait_for

import feint
from feint.cluster.embedded import OFFLINE
from feint.cluster.internals import forget_token
from feint.cluster.joining import joined_ray
from feint.solver.core import arrays

pytestmark = pytest.mark.ray


@contextmanager
def running(monkeypatch, script, *arguments):
    """A script that starts a cluster: its process, and the words of its first line."""
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")  # no cloud metadata lookups
        monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        with subprocess.Popen(
            [sys.executable, Path(__file__).with_name(script), *arguments],
            env=dict(os.environ) | OFFLINE | {"HOME": home, "RAY_TMPDIR": home},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        ) as process:
            words = process.stdout.readline().split()
            family = psutil.Process(process.pid).children(recursive=True)
            try:
                yield process, words
            finally:
                family += psutil.Process(process.pid).children(recursive=True)
                for member in family:  # a killed node leaves its agents behind
                    with suppress(psutil.NoSuchProcess):
                        member.kill()


@pytest.fixture
def cluster(monkeypatch):
    """The cluster's process, its address, and its two raylets."""
    with running(monkeypatch, "two_nodes.py") as (process, (address, *raylets)):
        yield process, address, [psutil.Process(int(pid)) for pid in raylets]


def actors(raylet):
    found = []
    for child in raylet.children():
        with suppress(psutil.Error):
            found += [child] * "".join(child.cmdline()).startswith("ray::WorkerActor")
    return found


@pytest.mark.slow
def test_a_run_outlives_an_actor_and_a_node(cluster, monkeypatch):
    process, address, raylets = cluster
    on_cluster = ["--address", address, "--no-track"]
    refusal = feint_command("solve", "example:line", *on_cluster, "--workers", 3, status=2)
    assert "room for 2" in refusal.stderr
    with monkeypatch.context() as patch:
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
        assert "token" in feint_command("solve", "example:line", *on_cluster, status=2).stderr

    game = [GAMES / "terrain-h20-n4.yaml", "--window", 2, "--checkpoint-every", 0.5]
    checkpoint = Path("run/checkpoints/latest.npz")
    with started("solve", *game, *on_cluster, "--out", "run", "--json") as run:
        wait_for(checkpoint.exists)
        assert [len(actors(raylet)) for raylet in raylets] == [1, 1]
        actors(raylets[0])[0].kill()
        next(line for line in run.stderr if "Going on from the checkpoint" in line)
        print("kill", file=process.stdin, flush=True)
        output, messages = run.communicate(timeout=300)
    assert "worker was lost" in messages and "Going on from the checkpoint" in messages
    result = json.loads(output)
    assert result["status"] == "converged"
    assert result["lower"] <= 34.497465 <= result["upper"]
    feint.open_run("run").verify()


@pytest.mark.slow
def test_nodes_get_the_compiled_kernels_and_place_sensors(cluster, request):
    def renumbered():
        """Where the kernel's file is, and whether this process has had to compile it."""
        arrays.renumber(np.arange(3))
        return arrays.__file__, bool(arrays._renumber.stats.cache_misses)

    _, address, _ = cluster
    home, _ = renumbered()
    forget_token()
    request.addfinalizer(forget_token)
    game = feint.swarm_game(agents=1, hide=0, edges=[("s", x) for x in "abc"], sensors=[])
    here = feint.place(game, 2, method="lp")
    with joined_ray(address):
        away, compiled = ray.get(ray.remote(renumbered).remote())
        there = feint.place(game, 2, method="lp", address=address)
    assert away != home and not compiled
    assert there.sensors == here.sensors and there.bounds == pytest.approx(here.bounds)


@pytest.mark.slow
def test_an_autoscaler_is_asked_for_nodes_and_games_are_sized_against_them(monkeypatch):
    """Both games are refused for the new nodes' 900 MB, so that no node has kernels to compile."""
    with running(monkeypatch, "autoscaled.py", "v2") as (_, [address]):
        on_cluster = ["example:mesh", "--address", address, "--no-track", "--time-limit", 120]
        tree = ["--set", "horizon=6", "--window", "full", "--workers", 2]
        refusal = feint_command("solve", *on_cluster, *tree, status=2).stderr
        assert "Waiting for the cluster's autoscaler" in refusal
        assert "the cluster's nodes have 900.0 MB for each" in refusal

        wide = ["--set", "lanes=4", "--set", "agents=5", "--set", "loss=0.1"]
        [trial] = feint_json("sweep", *on_cluster, *wide)["trials"]
        assert trial["status"] == "too_large" and "620.0 MB is allowed" in trial["error"]


def test_an_address_with_no_cluster_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"127.0.0.1:{server.getsockname()[1]}"
        silent = feint_command("solve", "example:line", "--address", address, status=2)
    assert "does not answer as a Ray head" in silent.stderr
    closed = feint_command("solve", "example:line", "--address", address, status=2)
    assert "nothing answers" in closed.stderr
    assert not list(Path().iterdir())
