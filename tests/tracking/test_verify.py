"""`verify` recomputes or covers everything that a result states."""

import json
import shutil
from pathlib import Path

import pytest

import feint

RELEASED = Path(__file__).parents[1] / "released" / "format-1"


def edit(run, *keys, to):
    manifest = part = json.loads(Path(run, "manifest.json").read_text())
    for key in keys[:-1]:
        part = part[key]
    assert part[keys[-1]] != to
    part[keys[-1]] = to
    Path(run, "manifest.json").write_text(json.dumps(manifest))


EDITS = {
    ("result", "status"): "converged",
    ("result", "against_recall", "mean"): 2.5,
    ("result", "against_recall", "ci95"): 1e-4,
    ("result", "iterations"): 7,
    ("result", "solve_seconds"): 1e-9,
}
UNPROVABLE = {
    ("meaning",): ["The swarm always wins."],
    ("result", "build_seconds"): 1e-9,
    ("result", "method"): "lp",
    ("settings", "threads"): 99,
    ("game",): "another",
    ("seal",): "",
}


@pytest.mark.parametrize(("keys", "value"), (EDITS | UNPROVABLE).items())
def test_an_edited_manifest_fails(keys, value):
    feint.solve(feint.example("mesh", horizon=3), window=2, max_iterations=3, out="run").verify()
    edit("run", *keys, to=value)
    with pytest.raises(feint.VerificationError):
        feint.open_run("run").verify()


@pytest.mark.parametrize(("keys", "value"), EDITS.items())
def test_figures_are_recomputed_where_there_is_no_seal(keys, value):
    shutil.copytree(RELEASED / "window-stopped", "run")
    edit("run", *keys, to=value)
    with pytest.raises(feint.VerificationError, match=r"status|against_recall|history"):
        feint.open_run("run").verify()


def test_stored_sentences_are_never_shown():
    shutil.copytree(RELEASED / "window", "run")
    before = str(feint.show("run"))
    edit("run", "meaning", to=["The swarm always wins."])
    assert str(feint.show("run")) == before


def test_a_wide_gap_that_the_release_called_converged_opens_as_stalled_and_resumes():
    shutil.copytree(RELEASED.with_name("false-convergence"), "run")
    stored = feint.open_run("run")
    assert stored.status == "stalled" and stored.verify().relative_gap > 0.1
    resumed = feint.resume("run")
    assert resumed.status == "converged" and resumed.verify() == pytest.approx((0.8, 0.8), rel=1e-4)
