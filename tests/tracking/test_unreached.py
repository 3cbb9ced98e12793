"""Released concealment runs with a state that no step leads to."""

import shutil
from pathlib import Path

import pytest

import feint

RELEASED = Path(__file__).parents[1] / "released" / "concealment-edges"


@pytest.mark.parametrize(
    "name", ["unreached-win", "unreached-sink", "unreached-alpha", "after-win", "shared-draw"]
)
def test_it_opens_whole_verifies_and_resumes(name):
    stored = feint.open_run(shutil.copytree(RELEASED / name, "run"))
    assert sorted(stored.game.model.states) == sorted(stored.states["state"].to_pylist())
    assert stored.verify() == stored.bounds
    resumed = feint.resume("run", gap=1e-12)
    assert feint.open_run("run").verify() == resumed.bounds
