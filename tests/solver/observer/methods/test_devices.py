"""A shard on a team of threads or on a GPU, against one thread of the CPU."""

import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import closing
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from conftest import feint_command
from oracles import observer as oracle

import feint
from feint.solver.core import gpus
from feint.solver.core.hosts import ThreadHost
from feint.solver.core.method import Runtime
from feint.solver.core.settings import Settings
from feint.solver.core.teams import TeamHost, new_counters
from feint.solver.families import make_method
from feint.solver.observer.sequence_form import devices, kernels, tasks
from feint.solver.observer.sequence_form.size import Size

METHODS = "regret", "fictitious-play"
MEMORIES = {
    "full": {"window": "full"},
    "1": {"window": 1},
    "2": {"window": 2},
    "3": {"window": 3},
    "own": {"memory": feint.Memory("random", 0, oracle.random_memory(3))},
}
# A real GPU fuses multiplications with additions, and so rounds differently.
TOLERANCE = 0 if os.environ["NUMBA_ENABLE_CUDASIM"] == "1" else 1e-4


class InTurn(ThreadHost):
    """Shards that take turns, since the simulator runs one kernel at a time."""

    def _each(self, task):
        return [task(i) for i in range(self.size)]


def started(game, host, **settings):
    return make_method(game, Settings(gap=0, **settings)).start(Runtime(lambda plan: host))


def advance(solver, iterations):
    """The bounds and the state then. Which policy is best can depend on the bounds' last digits."""
    solver.certify()
    while solver.iterations < iterations:
        if solver.step():
            solver.certify()
    return solver.certify(), {key: part for key, part in solver.save() if ".best" not in key}


def iterates(game, host, iterations, **settings):
    return advance(started(game, host, max_iterations=iterations, **settings), iterations)


def assert_same(found, expected, tolerance=0):
    assert found[0] == pytest.approx(expected[0], abs=1e-13 + tolerance, rel=1e-13)
    assert found[1].keys() == expected[1].keys()
    for key, part in expected[1].items():
        np.testing.assert_allclose(found[1][key], part, tolerance, tolerance, err_msg=key)


@pytest.fixture
def small_tasks(monkeypatch):
    monkeypatch.setattr(tasks, "GRAIN", 1)
    monkeypatch.setattr(tasks, "_PER_COPY", 1)


@pytest.mark.usefixtures("small_tasks")
@pytest.mark.parametrize("memory", MEMORIES)
@pytest.mark.parametrize("method", METHODS)
def test_a_team_gives_the_same_bits_as_one_thread(method, memory):
    settings = {"method": method, **MEMORIES[memory]}
    for game in (oracle.random_game(5, horizon=5).game(), feint.example("line", horizon=5)):
        alone = iterates(game, ThreadHost(), 12, **settings)
        for threads in (2, 5):
            assert_same(iterates(game, TeamHost(threads), 12, **settings), alone)


@pytest.mark.usefixtures("small_tasks")
@pytest.mark.parametrize(
    ("memory", "shards"), [("full", 2), ("2", 1), ("2", 2), ("3", 1), ("own", 1)]
)
def test_tasks_that_run_at_once_add_to_different_entries(memory, shards):
    """Two cores would seldom show such a race, so each task is done alone."""

    class Teams(ThreadHost):
        def start(self, factory, *args):
            super().start(factory, *args, 4)

    host, kinds = Teams(shards), Counter()
    game = feint.example("mesh", horizon=3, agents=4)
    started(game, host, method="regret", **MEMORIES[memory])
    for shard in host.run(lambda shard: shard):
        passes = tuple(part for part in shard.forward if getattr(part, "kind", None))
        rows, after = shard.device.tasks(passes)
        q, policy = np.zeros(shard.slice.most_actions), shard.average.swarm

        def written(i, shard=shard, rows=rows, q=q, policy=policy):
            shard.reach.fill(1)
            shared = new_counters(), rows[i : i + 1], np.zeros(1, np.int64), shard.device.work
            kernels.respond(q, *shared, policy, policy, kernels.Response(), np.zeros(1))
            return set(np.flatnonzero(shard.reach != 1))

        for phase in np.split(np.arange(len(rows)), np.unique(after)[1:]):
            kinds[rows[phase[0], 0]] += len(phase) > 1
            assert not any(a & b for a, b in combinations(map(written, phase), 2))
    assert kinds[kernels.FORWARD]
    assert kinds[kernels.MERGE] or memory in ("full", "3")


@pytest.mark.parametrize(
    ("method", "memory", "shards"),
    [
        ("regret", "full", 1),
        ("regret", "1", 2),  # the second has no memory at all
        ("regret", "2", 2),
        ("regret", "own", 1),
        ("fictitious-play", "3", 1),
        ("fictitious-play", "own", 2),
    ],
)
def test_a_gpu_gives_the_same_bits_as_the_cpu(gpu, method, memory, shards):
    game, settings = oracle.random_game(5, horizon=2).game(), MEMORIES[memory] | {"method": method}
    count = 7 if shards == 1 and method == "regret" else 2
    found = iterates(game, InTurn(shards), count, device="cuda", **settings)
    assert_same(found, iterates(game, ThreadHost(), count, **settings), TOLERANCE)


@pytest.mark.parametrize("shards", [1, 2])
def test_a_gpu_skips_the_same_unreached_memories_as_the_cpu(gpu, shards):
    """Skipping begins with the sixth iteration, unless that follows a certificate."""
    game, states = oracle.random_game(13, horizon=2).game(), []
    for host, device in ((InTurn(shards), "cuda"), (ThreadHost(), "cpu")):
        solver = started(game, host, method="regret", window=2, device=device)
        solver._iterate(6)
        states.append(advance(solver, 6))
    assert_same(*states, TOLERANCE)


def test_a_checkpoint_moves_to_a_gpu_and_back(gpu):
    game, settings = oracle.random_game(5, horizon=2).game(), {"method": "regret", "window": 2}
    feint.solve(game, **settings, gap=0, max_iterations=2, out="run")
    feint.solve(game, **settings, gap=0, max_iterations=2, out="here")
    for iterations, device in ((4, "cuda"), (6, "cpu")):
        launched = len(gpu or ())
        moved = feint.resume("run", max_iterations=iterations, device=device)
        assert gpu is None or (len(gpu) > launched) == (device == "cuda")
        here = feint.resume("here", max_iterations=iterations)
        assert moved.bounds == pytest.approx(here.bounds, abs=1e-13 + TOLERANCE)
        launched = len(gpu or ())
        moved.verify()
        assert len(gpu or ()) == launched


def test_many_iterations_are_one_launch(gpu):
    if gpu is None:
        pytest.skip("only the simulator counts launches")
    game = oracle.random_game(2, horizon=2).game()
    solver = started(game, TeamHost(), method="regret", window=2, device="cuda")
    solver.certify()
    solver.step()
    gpu.clear()
    solver._at_once = 5
    solver.step()
    assert (solver.iterations, len(gpu)) == (6, 1)


@pytest.mark.ray
def test_each_actor_holds_a_gpu():
    pytest.importorskip("numba_cuda")
    import ray

    from feint.cluster.actors import RayHost
    from feint.cluster.embedded import local_ray

    game, settings = oracle.random_game(5, horizon=2).game(), {"method": "regret", "window": 2}
    with local_ray(3, gpus=2):
        with pytest.raises(feint.InputError, match="each Ray worker, 3 in all, and Ray has 2"):
            RayHost(3, 1, gpu=True)
        with closing(RayHost(2, 1, local=TeamHost, gpu=True)) as host:
            found = iterates(game, host, 2, device="cuda", **settings)
            assert not ray.available_resources().get("GPU")
    assert_same(found, iterates(game, ThreadHost(), 2, **settings), TOLERANCE)


def test_size_counts_what_a_gpu_is_given(gpu, monkeypatch):
    from feint.solver.observer.sequence_form import gpu as module

    def allocate(length, kind):
        held.append(array := np.empty(length, kind))
        return array

    monkeypatch.setattr(module, "_launch", lambda *args: None)
    monkeypatch.setattr(module.cuda, "device_array", allocate)
    monkeypatch.setattr(module.cuda, "to_device", lambda array: allocate(len(array), array.dtype))
    for name, horizon, window in (("mesh", 20, 3), ("line", 10, "full"), ("terrain", 8, 2)):
        game, held = feint.example(name, horizon=horizon), []
        settings = {"method": "regret", "window": window, "device": "cuda"}
        started(game, TeamHost(), **settings)
        counted = feint.size(game, **settings)["gpu_bytes"] - Size().gpu_bytes
        assert 0.98 < counted / sum(array.nbytes for array in held) < 1.5


def test_a_game_too_large_for_the_gpu_is_refused_before_anything_is_allocated(gpu, monkeypatch):
    from feint.solver.observer.sequence_form import gpu as module

    monkeypatch.setattr(module, "free_memory", lambda: 201e6)
    monkeypatch.setattr(module.cuda, "to_device", pytest.fail)
    game, settings = feint.example("mesh", horizon=20), {"method": "regret", "window": 3}
    with pytest.raises(feint.TooLargeError, match=r"window 3 needs .* and 201\.0 MB is free"):
        feint.solve(game, **settings, device="cuda", out="run")
    assert not Path("run").exists()
    with pytest.raises(feint.TooLargeError, match=r"a shard of .* and 201\.0 MB is free"):
        started(game, ThreadHost(2), **settings, device="cuda", workers=2)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"method": "belief"}, "cuda applies only to --method auto, regret, fictitious-play"),
        ({"method": "lp"}, "cuda applies only to --method auto, regret, fictitious-play"),
        ({"method": "fictitious-play", "best_response": "lp"}, "lp runs on the CPU"),
        ({"method": "regret"}, "needs numba-cuda, which is not installed"),
        ({"device": "gpu"}, "'auto', 'cpu' or 'cuda'|auto, cpu"),
    ],
)
def test_what_cannot_use_a_gpu_says_so(monkeypatch, settings, message):
    monkeypatch.setattr(gpus, "find_spec", lambda name: None)
    with pytest.raises(feint.InputError, match=message):
        feint.solve(feint.example("mesh", horizon=2), **{"device": "cuda"} | settings, out="run")
    assert not Path("run").exists()


def test_only_cuda_asks_for_a_gpu(monkeypatch):
    monkeypatch.setattr(gpus, "find_spec", pytest.fail)
    for method, device in (("regret", "auto"), ("regret", "cpu"), ("lp", "cpu")):
        feint.solve(
            feint.example("mesh", horizon=1), method=method, device=device, out=device + method
        )
    with pytest.raises(feint.InputError, match="cuda applies only to"):
        feint.resume("cpulp", device="cuda")


@pytest.fixture
def no_gpu(monkeypatch):
    """Other processes get the real numba-cuda, and see no device."""
    pytest.importorskip("numba_cuda")
    monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "0")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.mark.usefixtures("no_gpu")
def test_a_machine_with_no_gpu_says_so():
    flags = "--method=regret", "--window=2", "--device=cuda", "--no-track"
    assert "needs an NVIDIA GPU" in feint_command("solve", "example:mesh", *flags, status=2).stderr


@pytest.mark.slow
@pytest.mark.usefixtures("no_gpu")
def test_every_kernel_compiles_for_a_real_gpu():
    """The simulator runs any Python, which NVIDIA's compiler does not."""
    script = Path(oracle.__file__).with_name("compile_for_gpu.py")
    done = subprocess.run([sys.executable, "-P", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Grid size" not in done.stderr  # numba's warning, as colorama colours it
    compiled = json.loads(done.stdout)
    counts = Counter(name for name, _ in compiled)  # only the type of `_fill`'s array may vary
    assert counts == {"_match_regrets": 1, "_respond": 1, "_take": 1, "_scatter": 1, "_fill": 3}
    for name in ("_match_regrets", "_respond"):
        ptx = dict(compiled)[name]
        assert "add.f64" in ptx and "atom." in ptx and "cudaCGSynchronize" in ptx
        assert "ld.global.nc" not in ptx  # such a load could miss what an earlier phase wrote
        assert not {"add.f32", "mul.f32", "fma.rn.f32"} & set(ptx.split())


def test_a_sweep_uses_the_gpu_for_the_trials_that_can(gpu):
    game = oracle.random_game(2, horizon=1).game()
    given = {"window": 1, "device": "cuda", "max_iterations": 1, "out": "sweep"}
    trials = feint.sweep(game, method=["regret", "lp"], **given).table.to_pylist()
    used = [feint.open_run(trial["run"]).settings["device"] for trial in trials]
    assert used == ["cuda", "auto", "auto"]
    assert gpu is None or gpu
    with pytest.raises(feint.InputError, match="one by one on this machine's GPU"):
        feint.sweep(game, workers=2, **given)


def test_a_run_gives_all_its_threads_to_one_shard(monkeypatch):
    teams = []
    monkeypatch.setattr(devices, "ThreadHost", lambda size: teams.append(size) or ThreadHost(size))
    feint.solve(feint.example("mesh"), method="regret", window=2, threads=3, max_iterations=1)
    assert teams == [3]


@pytest.mark.parametrize("settings", [{}, {"window": 2, "gap": 1e-9}])
def test_the_default_method_on_a_gpu_is_regret(gpu, settings):
    """Else the first would go to `belief`, and the second to `lp`."""
    game = feint.example("mesh", horizon=20)
    if not settings:
        with pytest.raises(feint.TooLargeError, match=r"recall.*with --device cpu, the true game"):
            feint.solve(game, device="cuda")
    else:
        assert make_method(game, Settings(device="cuda", **settings)).plan.gpu
