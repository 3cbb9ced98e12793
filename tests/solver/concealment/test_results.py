"""What a concealment result states beside its bounds."""

import math
import shutil
import time
from pathlib import Path

import pytest

import feint
from feint.solver.core.budget import Budget
from feint.solver.families import family

RELEASED = Path(__file__).parents[2] / "released" / "concealment-edges"


def test_a_released_run_that_lists_every_pair_verifies():
    solution = feint.open_run(shutil.copytree(RELEASED / "many-pairs", "run"))
    assert len(solution.average_players["replies"]) == 33**2
    assert solution.verify() == solution.bounds
    stated = solution.summary()
    stated["average_players"]["replies"][-1]["share"] *= 2
    with pytest.raises(feint.VerificationError, match="average_players"):
        family(solution.game).verify(solution.game, stated, solution.tables)


def test_the_solve_without_unseen_actions_keeps_to_the_time_limit():
    ends = {"walk": "win", "fly": "win", "fall": "lose"}
    rows = [{"from": "s", "player": action, "to": to} for action, to in ends.items()]
    log = [{"run": a, "step": 0, "state": "s", "player": a} for a in ("walk", "fall")]
    game = feint.concealment_game(
        initial="s", winning="win", transitions=rows, average={"log": log}
    )
    solution = feint.solve(game)
    with Budget(1, began=time.perf_counter() - 60).in_force():
        solution.save("run")
    stored = feint.open_run("run")
    without = stored.unseen_actions["without"]
    assert without["status"] == "time_limit" and without["lower"] <= math.log(2)
    assert stored.verify() == solution.bounds


def test_an_example_is_refused_before_it_is_built():
    with Budget(ram=1e7).in_force(), pytest.raises(feint.TooLargeError, match="example:pursuit"):
        feint.example("pursuit", distance=60)


@pytest.mark.parametrize(
    ("p", "status"), [(0, "converged"), (5e-8, "converged"), (1e-30, "stalled")]
)
def test_only_the_relative_gap_closes_a_tiny_value(p, status):
    rows = [{"from": "s", "player": action, "to": action} for action in "abc"]
    average = {"s": {"a": 0.5, "b": 0.5 - p, "c": p}}
    game = feint.concealment_game(
        initial="s", winning=["a", "b"], transitions=rows, average=average
    )
    solution = feint.solve(game)
    assert solution.status == status and solution.lower <= -math.log1p(-p) <= solution.upper
    assert solution.bounds.relative_gap <= 1e-4 if status == "converged" else solution.reason
    assert solution.verify() == solution.bounds


def test_a_released_run_that_an_absolute_gap_closed_opens_as_stalled_and_resumes():
    stored = feint.open_run(shutil.copytree(RELEASED / "tiny-value", "run"))
    assert stored.status == "stalled" and stored.verify() == stored.bounds
    resumed = feint.resume("run")
    assert resumed.status == "converged" and resumed.bounds.relative_gap <= 1e-4
