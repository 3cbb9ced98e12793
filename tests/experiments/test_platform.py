"""Containers, read-only installs, paths that cannot name a file, and what reaches a terminal."""

import io
import os
import subprocess
import sys
from pathlib import Path

import pytest
from conftest import feint_command

import feint
from feint.experiments.runs.display import Display, say
from feint.solver.core import resources
from feint.solver.core.settings import Settings

BAD_PATHS = {
    "long name": ("n" * 300, "too long"),
    "long path": ("folder/" * 580 + "end", "too long"),
    "undecodable": ("caf\udce9", "not text"),
    "surrogate": ("half\ud83d", "not text"),
    "null": ("a\0b", "not text"),
}


def test_kernels_run_where_no_folder_can_hold_their_cache():
    nowhere = {"HOME": os.devnull, "XDG_CACHE_HOME": os.devnull}
    nowhere["NUMBA_CACHE_LOCATOR_CLASSES"] = "UserWideCacheLocator"  # as if the install were too
    code = (
        "import numpy, feint; feint.solve\n"
        "from feint.solver.core.arrays import among\n"
        "print(among(numpy.array([3, 5]), numpy.array([5, 4])))"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], env=os.environ | nowhere)
    assert printed.strip() == b"[ 1 -1]"


@pytest.mark.parametrize("control", "\u202e\u2066\u200b\u061c\ufeff\u2028\U000e0041\udce9\x1b")
def test_controls_in_users_text_are_shown_as_escapes(control):
    expected = f"α 橋 {ascii(control)[1:-1]}gnp"
    say([f"α 橋 {control}gnp"], terminal := io.StringIO())
    with pytest.warns(UserWarning) as warned:
        Display().warn(f"α 橋 {control}gnp")
    assert terminal.getvalue().strip() == str(warned[0].message) == expected


@pytest.mark.parametrize(("path", "cause"), BAD_PATHS.values(), ids=BAD_PATHS)
def test_an_output_that_cannot_be_a_path_is_refused(path, cause):
    game = feint.example("line", horizon=2)
    solution = feint.solve(game)
    for write in (
        lambda: feint.solve(game, out=path),
        lambda: feint.export(game, path + ".efg"),
        lambda: feint.report(solution, out=path),
        lambda: feint.simulate(solution, episodes=2).save(path + ".csv"),
        lambda: feint.sweep(game, window=[1], out=path),
    ):
        with pytest.raises(feint.InputError, match=cause):
            write()
    assert not list(Path().iterdir())


@pytest.mark.parametrize(("path", "cause"), BAD_PATHS.values(), ids=BAD_PATHS)
def test_a_run_that_cannot_be_a_path_is_refused(path, cause):
    for use in (feint.open_run, feint.resume, feint.log, feint.show, feint.simulate, feint.report):
        with pytest.raises(feint.InputError, match=cause):
            use(path)
    with pytest.raises(feint.InputError, match=cause):
        feint.solve(feint.example("cyber"), out=path, resume=True)


def test_the_command_line_refuses_bytes_that_are_not_text():
    refusal = feint_command("solve", "example:cyber", "--out", "caf\udce9", status=2).stderr
    assert "'caf\\udce9'" in refusal and "not text" in refusal


def test_the_command_line_refuses_a_run_path_that_is_too_long():
    assert "too long" in feint_command("verify", "n" * 300, status=2).stderr


@pytest.fixture
def groups(monkeypatch, tmp_path):
    """Lays out control groups as Linux does, on a machine of 64 CPUs."""

    def lay_out(membership, files):
        Path("membership").write_text(membership)
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(f"{text}\n")

    monkeypatch.setattr(resources, "_MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(resources, "_GROUPS", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    return lay_out


def test_a_container_of_version_2_limits_cpus_and_memory(groups):
    job = {"cpu.max": "250000 100000", "memory.max": 9000, "memory.current": 8000}
    job["memory.stat"] = "anon 5000\nactive_file 1000\ninactive_file 2000"
    step = {"job/step/cpu.max": "max 100000", "job/step/memory.max": "max"}
    groups("0::/job/step\n", {f"job/{name}": text for name, text in job.items()} | step)
    assert (resources.cores(), Settings().ram) == (3, 0.9 * 4000)


def test_a_container_of_version_1_limits_cpus_and_memory(groups):
    files = {"cpu/cpu.cfs_quota_us": 50000, "cpu/cpu.cfs_period_us": 100000}
    files |= {"memory/memory.limit_in_bytes": 9000, "memory/memory.usage_in_bytes": 8000}
    files["memory/memory.stat"] = "inactive_file 5\ntotal_inactive_file 1000"
    groups("4:memory:/docker/a\n2:cpu,cpuacct:/docker/a\n0::/\n", files)
    assert (resources.cores(), Settings().ram) == (1, 0.9 * 2000)
    Path("cpu/cpu.cfs_quota_us").write_text("-1\n")
    assert resources.cores() == 64
