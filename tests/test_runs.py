"""Run folders: they stand alone, open whole, and cannot be changed unnoticed."""

import json
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import GAMES

import feint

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
    feint.solve(feint.load(GAMES / "terrain-h4-n3.yaml"), window=2, out="run")
    file = f"run/{table}.parquet"
    rows = pq.read_table(file).to_pylist()
    pq.write_table(pa.Table.from_pylist(rows[::-1]), file)
    feint.open_run("run").verify()  # the rows' order and encoding do not matter
    pq.write_table(pa.Table.from_pylist(change(rows)), file)
    with pytest.raises(feint.VerificationError) as error:
        feint.open_run("run").verify()
    assert "edited" not in str(error.value)  # the proof failed, not only the checksum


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
