"""Run folders: they stand alone, open whole, and cannot be changed unnoticed."""

import gc
import itertools
import json
import shutil
import weakref
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from conftest import GAMES

import feint
from feint.solver.core.texts import checksum, hashes
from feint.solver.observer import stored

AWKWARD = feint.swarm_game(
    agents=2,
    edges=[
        ["a | b", "c: 1, d"],
        ["a | b", '"é"'],
        ['"é"', "x->y"],
        ["a | b", '"é"'],
        ["c: 1, d", "x->y"],
    ],
    sensors=[["a | b", '"é"'], ["x->y", "x->y"]],
    prior=[{"at": {"a | b": 1}, "p": "1/3"}, {"at": {"a | b": "all"}, "p": "2/3"}],
)
PARITY = feint.Memory("parity", 0, lambda t, z, o: (z + sum(o.values())) % 2)


@pytest.mark.parametrize(
    ("game", "settings"),
    [
        (AWKWARD, {"window": "full"}),
        (feint.example("ridge", horizon=5), {"memory": PARITY}),
        (feint.load(GAMES / "patrol.yaml"), {"window": 2}),
    ],
)
def test_a_moved_folder_opens_whole_and_verifies(game, settings):
    solved = feint.solve(game, **settings)
    assert not list(Path().iterdir())
    shutil.move(solved.save("run").run, "moved")
    opened = feint.open_run("moved")
    assert opened.summary() == solved.summary() | {"run": str(Path("moved").resolve())}
    assert opened.history == solved.history
    assert opened.explain() == solved.explain()
    assert {k: t.to_pylist() for k, t in opened.tables.items()} == {
        k: t.to_pylist() for k, t in solved.tables.items()
    }
    assert opened.verify() == pytest.approx(solved.bounds, abs=1e-12)
    assert feint.load("moved/game/game.json").fingerprint == game.fingerprint
    totals = (
        pq.read_table("moved/occupancy.parquet").group_by("stage").aggregate([("occupancy", "sum")])
    )
    assert totals["occupancy_sum"].to_pylist() == pytest.approx([1] * len(totals))


def flatten(rows):
    """Still a policy, but another: uniform over each node's rows."""
    keys = [
        (r["stage"], r["memory"], r["state"] if "state" in r else r["observation"]) for r in rows
    ]
    return [row | {"probability": 1 / keys.count(key)} for row, key in zip(rows, keys, strict=True)]


@pytest.mark.parametrize("table", ["swarm_policy", "observer_policy"])
@pytest.mark.parametrize(
    "change",
    [
        flatten,
        lambda rows: [row | {"probability": 2 * row["probability"]} for row in rows],
        lambda rows: [rows[0] | {"probability": float("nan")}, *rows[1:]],
        lambda rows: [row for row in rows if row["stage"] != 2],
        lambda rows: [rows[0] | {"memory": "unheard of"}, *rows[1:]],
        lambda rows: [{k: v for k, v in row.items() if k != "memory"} for row in rows],
    ],
)
def test_verify_fails_on_a_tampered_policy(table, change):
    feint.solve(feint.load(GAMES / "terrain-h4-n3.yaml"), method="regret", window=2, out="run")
    file = f"run/{table}.parquet"
    rows = pq.read_table(file).to_pylist()
    pq.write_table(pa.Table.from_pylist(rows[::-1]), file)
    feint.open_run("run").verify()  # the rows' order and encoding do not matter
    pq.write_table(pa.Table.from_pylist(change(rows)), file)
    with pytest.raises(feint.VerificationError) as error:
        feint.open_run("run").verify()
    assert "edited" not in str(error.value)  # the proof failed, not only the checksum


@pytest.mark.parametrize("collide", [False, True])
def test_labels_decide_what_is_verified_whatever_their_hashes(collide, monkeypatch):
    solution = feint.solve(AWKWARD, window="full", out="run")
    monkeypatch.setattr(stored, "PAGE", 0)  # as for a stage with many labels
    if collide:
        monkeypatch.setattr(stored, "hashes", lambda words: np.zeros(len(words), np.uint64))
    assert feint.open_run("run").verify() == pytest.approx(solution.bounds, abs=1e-12)
    rows = pq.read_table("run/swarm_policy.parquet").to_pylist()
    rows[-1]["memory"] += " "
    pq.write_table(pa.Table.from_pylist(rows), "run/swarm_policy.parquet")
    with pytest.raises(feint.VerificationError, match="no such memory"):
        feint.open_run("run").verify()


def test_a_large_run_verifies_from_shuffled_pieces_but_not_with_another_occupancy():
    solution = feint.solve(feint.example("mesh"), window="full", out="run")
    for name, table in list(solution.tables.items()):
        assert pq.read_metadata("run/observer_policy.parquet").num_row_groups > 1
        order = np.random.default_rng(0).permutation(len(table))
        pq.write_table(table.take(order), f"run/{name}.parquet", row_group_size=len(table) // 3)
    assert feint.open_run("run").verify() == pytest.approx(solution.bounds, abs=1e-12)
    table = pq.read_table("run/occupancy.parquet").sort_by([("occupancy", "descending")])
    pq.write_table(table.slice(1), "run/occupancy.parquet")
    with pytest.raises(feint.VerificationError, match="not the occupancy measure"):
        feint.open_run("run").verify()


def test_stored_checksums_keep_their_meaning():
    """The function is part of the format. This is its definition, in plain integers."""

    def stir(state, shift):
        state = state * 0x9E3779B97F4A7C15 % 2**64
        return state ^ state >> shift

    words = ["", "a", "12345678", "camp->road: 2 (1 hidden), é"]
    for word, found in zip(words, hashes(pa.array(["skipped", *words])[1:]), strict=True):
        data = word.encode()
        state = (len(data) + 8) * 0x9E3779B97F4A7C15 % 2**64
        for at in range(0, len(data) + 1, 8):
            state = stir(state ^ int.from_bytes(data[at : at + 8], "little"), 29)
        assert found == state

    total = int(hashes(pa.array(["a"]))[0])
    for addend in (0, int(np.float64(-2.5).view(np.uint64)), 0, 0):
        total = (total + addend) % 2**64
        total = (total ^ total >> 31) * 0x9E3779B97F4A7C15 % 2**64
    assert checksum(pa.table({"x": [-2.5] * 3, "label": ["a"] * 3})) == 3 * total % 2**64


def test_small_changes_to_a_table_do_not_cancel():
    patrol = yaml.safe_load((GAMES / "patrol.yaml").read_text())
    del patrol["kind"]
    rows, games = patrol.pop("payoffs"), []
    for values in itertools.product(range(-2, 3), repeat=4):
        payoffs = [row | {"value": value} for row, value in zip(rows, values, strict=True)]
        games.append(feint.observer_game(**patrol, payoffs=payoffs))
    assert len({game.fingerprint for game in games}) == 5**4
    assert len({checksum(game.document()["payoffs"]) for game in games}) == 5**4


def test_a_dropped_game_is_freed():
    game = feint.example("mesh", horizon=2)
    assert len(feint.solve(game).swarm_policy)
    payoff = weakref.ref(game.model.stages[0].payoff)
    del game
    gc.collect()
    assert payoff() is None


def test_verify_fails_on_an_edit_that_moves_no_bound():
    feint.solve(feint.example("mesh", horizon=2), window=2, out="run")
    rows = pq.read_table("run/observer_policy.parquet").to_pylist()
    rows[0]["probability"] -= 1e-14
    pq.write_table(pa.Table.from_pylist(rows), "run/observer_policy.parquet")
    with pytest.raises(feint.VerificationError, match="edited"):
        feint.open_run("run").verify()


@pytest.mark.parametrize(
    ("file", "edit"),
    [
        ("manifest.json", lambda m: m["result"].update(lower=m["result"]["lower"] + 1e-6)),
        ("manifest.json", lambda m: m["result"].update(observer="perfect recall")),
        ("game/game.json", lambda game: game.update(weights={"L1N0": 2})),
    ],
)
def test_verify_fails_on_other_claims_or_another_game(file, edit):
    feint.solve(feint.example("mesh", horizon=3), window=2, out="run")
    content = json.loads(Path("run", file).read_text())
    edit(content)
    Path("run", file).write_text(json.dumps(content))
    with pytest.raises(feint.VerificationError):
        feint.open_run("run").verify()


def test_a_folder_is_never_overwritten():
    solution = feint.solve(feint.example("line"), out="run")
    before = {file: file.read_bytes() for file in Path("run").rglob("*.*")}
    with pytest.raises(feint.InputError, match="never overwrites"):
        feint.solve(feint.example("mesh"), out="run")
    with pytest.raises(feint.InputError, match="never overwrites"):
        solution.save("run")
    assert {file: file.read_bytes() for file in Path("run").rglob("*.*")} == before


def test_views_keep_names_as_text():
    game = feint.swarm_game(name="<b>$x^$</b>", agents=2, edges=[["a", "b"]])
    solution = feint.solve(game)
    assert "&lt;b&gt;" in solution._repr_html_()
    figure = solution.plot()
    figure.savefig("plot.png")
    assert list(figure.axes[0].lines[0].get_ydata()) == [point.upper for point in solution.history]
