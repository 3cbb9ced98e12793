"""The time limit and the memory limit cover reading, building and writing."""

import os
import signal
import time
from pathlib import Path

import pandas as pd
import pytest
from conftest import feint_command

import feint
from feint.experiments.runs.signals import Signals
from feint.solver.core.budget import Budget
from feint.solver.observer.sequence_form.branching import Brancher
from feint.solver.observer.sequence_form.memory_graph import window_graph
from feint.solver.observer.sequence_form.partition import partition
from feint.solver.observer.sequence_form.slices import build_slice


def shuttle(horizon):
    return feint.swarm_game(agents=2, edges=[["a", "b"], ["b", "a"]], horizon=horizon, start="a")


@pytest.mark.parametrize("settings", [{"method": "belief"}, {"window": 1}])
def test_a_game_that_cannot_be_written_in_time_is_refused_and_leaves_nothing(settings):
    with pytest.raises(feint.TooLargeError, match=r"takes about \d+ s, and the time limit is 10 s"):
        feint.solve(shuttle(30_000), time_limit=10, out="run", **settings)
    assert not Path("run").exists()


@pytest.mark.parametrize("flag", ["--time-limit=1", "--max-ram=200MB"])
def test_a_table_that_cannot_be_read_within_the_limits_is_refused(flag):
    pd.DataFrame({"from": range(1, 900_000), "to": 0}).to_parquet("edges.parquet")
    Path("game.yaml").write_text("kind: swarm\nagents: 1\nedges: edges.parquet")
    error = feint_command("solve", "game.yaml", flag, "--no-track", status=2).stderr
    assert "899,999 " in error and f"raise {flag.partition('=')[0]}" in error


def test_the_solve_stops_early_enough_to_leave_time_for_writing():
    with Budget(300, began=time.perf_counter() - 330).in_force():  # as after a very slow read
        solution = feint.solve(feint.example("mesh"), method="regret", time_limit=300)
    assert (solution.status, solution.iterations) == ("time_limit", 0)


def test_like_stages_share_their_tables_under_window_1():
    def stored_decisions(horizon):
        graph = window_graph(shuttle(horizon).model, 1, Brancher())
        return len(build_slice(graph, partition(graph, 1), 0).swarm.reward)

    assert stored_decisions(200) == stored_decisions(20)


def test_a_signal_abandons_work_that_has_nothing_to_save():
    with Signals() as signals, pytest.raises(SystemExit, match="143"), signals.at_once():
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(30)
