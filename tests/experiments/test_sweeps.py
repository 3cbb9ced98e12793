"""Sweeps: the grid, its table, its MLflow runs, and running one again."""

import itertools
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from conftest import feint_json, mlflow_client
from matplotlib.text import Text

import feint
from feint.experiments.sweeps.options import read_options
from feint.experiments.sweeps.record import tabulate
from feint.solver.core.places import Place


@pytest.mark.ray
@pytest.mark.mlflow
@pytest.mark.slow
def test_a_sweep_on_ray_compares_windows_with_the_true_game():
    grid = ["--window", "1,2,full", "--set", "horizon=3,9", "--max-ram", "1GB", "--gap", 1e-3]
    done = feint_json("sweep", "example:mesh", *grid)
    rows = {row["trial"]: row for row in done["trials"]}
    assert pq.read_table(Path(done["sweep"], "sweep.parquet")).to_pylist() == done["trials"]
    assert Path(done["sweep"], "sweep.png").read_bytes().startswith(b"\x89PNG")
    failed = rows.pop("horizon=9 window full")
    assert failed["status"] == "too_large" and "would fit" in failed["error"]
    assert {row["status"] for row in rows.values()} == {"converged"}
    assert len(rows) == 6 and rows["horizon=9 true game"]["method"] == "belief"
    for trial, value, true in [("horizon=3 window 1", 4.625, 4), ("horizon=3 window 2", 4.5, 4)]:
        row = rows[trial]
        assert row["lower"] <= value <= row["upper"]
        assert row["true_lower"] <= true <= row["true_upper"]
        assert row["against_recall"] <= true + 2 * row["against_recall_ci95"]
        assert row["memories"] >= 4 and row["ram_bytes"] > 10**7

    client = mlflow_client()
    parent = client.get_run(done["mlflow_run_id"])
    runs = client.search_runs([parent.info.experiment_id])
    children = [r for r in runs if r.data.tags.get("mlflow.parentRunId") == parent.info.run_id]
    assert sorted(run.info.status for run in children) == ["FAILED"] + ["FINISHED"] * 6
    assert {run.info.run_name for run in children} == {*rows, failed["trial"]}
    solved = [run for run in children if run.info.status == "FINISHED"]
    assert all({"lower", "upper", "gap", "seconds"} <= set(run.data.metrics) for run in solved)
    assert "sweep.png" in [file.path for file in client.list_artifacts(parent.info.run_id)]

    assert feint_json("sweep", "example:mesh", *grid) == done
    assert len(client.search_runs([parent.info.experiment_id])) == len(runs)


def test_running_again_finishes_only_what_was_cut_short():
    last = feint.Memory("last", (), lambda t, z, o: tuple(o.values()))
    grid = {"window": 1, "memory": last, "method": ["regret", "lp"], "out": "sweep"}
    first = feint.sweep("example:mesh", **grid, max_iterations=5).table.to_pylist()
    second = feint.sweep("example:mesh", **grid).table.to_pylist()
    assert {row["status"] for row in first} == {"converged", "iteration_limit"}
    assert {row["status"] for row in second} == {"converged"}
    for before, after in zip(first, second, strict=True):
        assert (before["seconds"] == after["seconds"]) == (before["status"] == "converged")
    for row in second[:4]:
        assert row["lower"] <= 71 / 12 <= row["upper"]


def test_concealment_games_and_values_that_make_no_game():
    done = feint.sweep("example:pursuit", vary={"distance": [6, "far"]})
    good, bad = done.table.to_pylist()
    assert good["lower"] <= 3.281209302 <= good["upper"]
    assert bad["status"] == "failed" and "'far' is not valid" in bad["error"]
    assert "distance=6" in str(done)
    with pytest.raises(feint.InputError, match="did you mean 'distance'"):
        feint.sweep("example:pursuit", vary={"distanse": [6]})


def test_a_folder_that_is_not_a_sweeps_is_left_alone():
    Path("mine").mkdir()
    Path("mine/sweep.json").write_text('{"my": "settings"}')
    with pytest.raises(feint.InputError, match="never overwrites"):
        feint.sweep("example:line", out="mine")
    assert [file.read_text() for file in Path("mine").iterdir()] == ['{"my": "settings"}']


def drawn(axes):
    """Each labelled line's points."""
    return {line.get_gid(): line.get_xydata() for line in axes.lines if line.get_gid()}


def words(figure):
    return {text.get_text() for text in figure.findobj(Text)}


def guessing(stake, agents, title):
    """All hide on one of two sides, by the toss of a coin: any guess misses by their number."""
    if stake == 13:
        raise ZeroDivisionError("unlucky")
    weights, prior = {"left": stake, "right": stake}, {"start": "all"}
    edges = [("start", side) for side in weights]
    return feint.swarm_game(
        name=title, agents=agents, hide=agents, edges=edges, weights=weights, prior=prior
    )


def test_a_function_is_swept_along_a_true_axis_with_a_line_for_each_second_value():
    stakes = np.array([8, 1, 13, 2])
    vary = {"agents": {"solo": 1, "pair": 2}, "stake": stakes, "title": ["same"]}
    done = feint.sweep(guessing, vary=vary, out="sweep")
    rows = {row["trial"]: row for row in done.table.to_pylist()}
    assert rows["agents=pair stake=13"]["error"] == "guessing raised ZeroDivisionError: unlucky"
    lines = drawn((figure := done.plot()).axes[0])
    for name, missed in (("solo", 1), ("pair", 2)):
        at, value = lines[f"agents={name}"].T
        assert list(at) == [1, 2, 8, 13] and np.isnan(value[3])
        assert value[:3] == pytest.approx(missed * at[:3], rel=1e-3)
    assert "no result" in words(figure)
    assert set(drawn(done.plot(x="agents").axes[0])) == {f"stake={stake}" for stake in stakes}
    assert Path("sweep/sweep.png").read_bytes() == Path("sweep/sweep-value.png").read_bytes()

    shown = feint.show(*(rows[f"agents={name} stake=2"]["run"] for name in ("solo", "pair")))
    assert list(shown["runs"].set_agents) == ["1", "2"] and "set_stake" not in shown["runs"]


def test_naming_values_solves_nothing_again():
    grid = "example:line", "--set", "horizon=1,2", "--workers", 0, "--no-track", "--out", "sweep"
    before = feint.sweep("example:line", vary={"horizon": ["1", "2"]}, out="sweep").table
    after = feint_json("sweep", *grid, "--names", "horizon=short,long")["trials"]
    assert [row["trial"] for row in after] == ["horizon=short", "horizon=long"]
    assert [row["seconds"] for row in after] == before["seconds"].to_pylist()


def test_long_values_get_distinct_short_names():
    streets = [f"street number {n}" for n in range(9)]
    options = read_options([streets, [*streets[:4], *streets[5:]], ["Straße"]], Place("vary"))
    names = [option.name for option in options]
    assert len(set(names)) == 3 and max(map(len, names)) <= 32 and names[2] == "[Straße]"
    with pytest.raises(feint.InputError, match="not a list of values"):
        read_options("12", Place("vary"))


def made_up(values):
    """The rows of a sweep over these values, where each trial's number is its value."""
    rows = []
    for n, chosen in enumerate(itertools.product(*values.values())):
        rows.append({"trial": str(n), "status": "converged", "run": "run", "lower": n, "upper": n})
        for key, value in zip(values, chosen, strict=True):
            rows[-1] |= {f"set_{key}": str(value), f"name_{key}": str(value)}
    return rows


def test_every_trial_is_drawn_once_whatever_varies():
    rows = made_up({"a": [1, 2, "many"], "b": "rstuvwxyz", "c": ["left", "$right"]})
    rows[5] |= {"status": "infeasible", "lower": None, "upper": None}
    figure = feint.Sweep(Path(), tabulate(rows), None).plot()
    values = np.concatenate([xy[:, 1] for axes in figure.axes for xy in drawn(axes).values()])
    assert sorted(values[~np.isnan(values)]) == [n for n in range(54) if n != 5]
    assert {"many", "infinite: no policy wins", r"c=\$right"} <= words(figure)


def test_a_concealment_sweep_draws_kl_against_winning():
    done = feint.sweep("example:cyber", vary={"alpha": [3, 1, None]})
    rows = done.table.to_pylist()
    for alpha, row in zip((3, 1, 0), rows, strict=True):
        value = row["kl"] + alpha * (1 - row["win_probability"])
        assert value == pytest.approx(row["lower"], rel=1e-3)
    curve = done.plot().axes[0].lines[0].get_xydata().tolist()
    assert curve == [[rows[n]["win_probability"], rows[n]["kl"]] for n in (1, 0, 2)]
    assert set(feint.report(done.path).figures) == {"kl", "value"}


def test_a_large_swarms_trials_are_brief_unless_told_otherwise():
    def limits(**settings):
        vary = {"hide": [1, 2], "side": [4]}
        done = feint.sweep("example:grid", vary=vary, max_iterations=0, **settings)
        runs = map(feint.open_run, done.table["run"].to_pylist())
        return {run.settings["time_limit"] for run in runs}

    assert limits(out="brief") == {15} and limits(out="long", time_limit=99) == {99}


def test_show_finds_what_differs_in_the_games_themselves():
    def solved(cost, hide, **settings):
        edges = [{"from": "a", "to": "b", "cost": cost}, ("a", "c")]
        game = feint.swarm_game(agents=1, hide=hide, edges=edges)
        return feint.solve(game, method="lp", **settings)

    shown = feint.show(solved(0.1, 1), solved(0.2, 1), solved(0.1, 0, seed=3))
    assert shown.summary()["differences"] == {"game": ["edge_cost", "hide"], "settings": ["seed"]}
    assert list(shown["runs"].set_hide) == ["1", "1", "0"]


def test_a_logs_uncertainty_reaches_the_table_and_the_figure():
    def shop(alpha):
        rules = [{"from": "home", "player": action, "to": action} for action in ("buy", "leave")]
        clicks = ["buy"] * 30 + ["leave"] * 70
        log = [{"run": n, "step": 0, "state": "home", "player": a} for n, a in enumerate(clicks)]
        return feint.concealment_game(
            initial="home", winning="buy", transitions=rules, average={"log": log}, alpha=alpha
        )

    done = feint.sweep(shop, vary={"alpha": [0.5, 2]})
    rows = done.table.to_pylist()
    # With a chance p of buying, the value is -log(p + (1 - p) / e^alpha). p is 0.3 ± 0.09.
    low, high = -np.log([0.39 + 0.61 / np.e**2, 0.21 + 0.79 / np.e**2])
    assert (rows[1]["value_low"], rows[1]["value_high"]) == pytest.approx((low, high), rel=0.1)
    across, upright = (bars.get_segments() for bars in done.plot().axes[0].collections)
    for row, wins, kls in zip(rows, across, upright, strict=True):
        assert list(wins[:, 0]) == [row["win_probability_low"], row["win_probability_high"]]
        assert list(kls[:, 1]) == [row["kl_low"], row["kl_high"]]
