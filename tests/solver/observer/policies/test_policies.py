"""Stored forms, playback in labels, and the memory update."""

import gc
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import feint
from feint.solver.observer.labels import (
    SEPARATOR,
    Labels,
    among_cases,
    distinct_cases,
    quote,
)
from feint.solver.observer.policies.lotteries import LotteryTable
from feint.solver.observer.policies.memory import slide
from feint.solver.observer.sequence_form.shard import Shard
from feint.solver.observer.swarm.names import read_counts, spell_states

AWKWARD = ["a", "b, c: 2, d", 'e "f", ', "g | h", "|", '"', "i\nj", "k\\", " l ", "m: 1 (1 hidden)"]


def ridge():
    return feint.example("ridge", agents=2, horizon=4)


@pytest.mark.parametrize("swarm_method", ["belief", "lp"])
def test_the_two_sides_may_come_from_different_methods(swarm_method):
    solved = {method: feint.solve(ridge(), method=method, gap=1e-6) for method in ("belief", "lp")}
    first, second = solved.pop(swarm_method), solved.popitem()[1]
    history = (first.history[-1]._replace(upper=second.upper),)
    answer = replace(first.answer, observer=second.answer.observer)
    replace(first, answer=answer, upper=second.upper, history=history).save("run")
    mixed = feint.open_run("run")
    assert set(mixed.summary()["forms"].values()) == {"controller", "memory"}
    assert mixed.verify() == pytest.approx((first.lower, second.upper), rel=1e-9)
    played = feint.simulate(mixed, episodes=3000)
    assert abs(played.mean - mixed.lower) <= 2 * played.ci95
    assert mixed.observer_player(0).step(mixed.swarm_player(0).step("camp: 2").observation)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"forms": {"swarm": "controller", "observer": "oracle"}}, "the form 'oracle'"),
        ({"forms": None}, "the form 'None'"),
        ({"observer": "window 1"}, "not limited to window 1"),  # its bound is not that game's
    ],
)
def test_a_wrong_form_fails(edit, message):
    feint.solve(ridge(), method="belief", out="run")
    manifest = json.loads(Path("run/manifest.json").read_text())
    manifest["result"] |= edit
    Path("run/manifest.json").write_text(json.dumps(manifest))
    with pytest.raises(feint.VerificationError, match=message):
        feint.open_run("run").verify()


@pytest.mark.parametrize("settings", [{"method": "belief"}, {"window": 2}])
def test_stepping_and_summing_up_a_swarm_build_no_tables(settings):
    from feint.solver.observer.policies.traffic import Traffic

    solution = feint.open_run(feint.solve(ridge(), out="run", **settings).run)
    swarm, observer = solution.swarm_player(0), solution.observer_player(0)
    assert observer.step(swarm.step("camp: 2").observation)
    assert (swarm.stage, observer.stage, solution.rules.horizon) == (1, 1, 4)
    assert len(feint.show(solution, table="swarm")["swarm"])
    edges = Traffic(solution.game, solution.occupancy).by_edge()
    assert sum(edges["agents"].to_pylist()) == pytest.approx(5)  # the prior's mean at each stage
    assert "model" not in vars(solution.game)


def test_a_player_names_what_cannot_occur_and_stays_where_it_was():
    swarm = feint.solve(ridge(), window=2).swarm_player(0)
    with pytest.raises(
        feint.InputError, match=r"state 'camp: 9' cannot occur at stage 0.*mean 'camp"
    ):
        swarm.step("camp: 9")
    assert (swarm.stage, swarm.node) == (0, "none")
    assert swarm.step("camp: 2").observation == swarm.node


@pytest.mark.parametrize("length", [1, 2, 3])
def test_a_window_drops_its_oldest_observation_whatever_that_holds(length):
    window, seen = Labels.single("none"), []
    for t, observation in enumerate([*AWKWARD, "none", *reversed(AWKWARD)]):
        window = slide(length, t, window, Labels.single(observation))
        quoted = "|" in observation or observation[0] == '"'
        seen.append(quote(observation) if quoted else observation)
        assert window.item == SEPARATOR.join(seen[-length:])


@pytest.mark.parametrize("names", [AWKWARD, ["a", "empty", "b c", '"']])
def test_counts_are_read_back_from_their_labels(names):
    places = [quote(name) for name in names]
    counts = np.random.default_rng(0).choice([0, 0, 1, 500], (50, len(places)))
    counts[0] = 0
    assert (read_counts(places, spell_states(places, counts))[0] == counts).all()
    _, hidden = read_counts(places, pa.array([f"a: 3 (2 hidden), {places[1]}: 1"]))
    assert hidden[0].tolist() == [2] + [0] * (len(places) - 1)


@pytest.mark.parametrize(
    "path", ["x" * 5000, Path("x" * 5000), "a\0b"], ids=["text", "path", "nul"]
)
def test_an_impossible_path_as_a_policy_is_an_input_error(path):
    with pytest.raises(feint.InputError, match="the path"):
        feint.simulate(feint.solve(feint.example("line"), window=1), swarm=path)
    cyber = feint.solve(feint.example("cyber"))
    for study in (feint.simulate, feint.evaluate):
        for side in ("player", "opponent"):
            with pytest.raises(feint.InputError, match="the path"):
                study(cyber, **{side: path})


@pytest.mark.parametrize("kinds", [1, 7, 3000])
def test_cases_are_numbered_as_a_dictionary_would(kinds):
    nodes, states = np.random.default_rng(0).integers(kinds, size=(2, 5000))
    columns = Labels.of(pa.array(nodes)), Labels.of(pa.array(states.astype(str)))
    first, pairs = {}, zip(nodes, states, strict=True)
    expected = [first.setdefault(pair, row) for row, pair in enumerate(pairs)]
    example, case = distinct_cases(*columns)
    assert example[case].tolist() == expected
    rows, among = among_cases(columns, [column.take(example[::2]) for column in columns])
    assert rows.tolist() == np.flatnonzero(case % 2 == 0).tolist()
    assert (2 * among == case[rows]).all()


def test_solving_verifying_and_playing_free_their_arrays_with_no_garbage_collection():
    def held():
        return sum(isinstance(x, Shard | LotteryTable) for x in gc.get_objects())

    gc.disable()
    try:
        feint.solve(ridge(), method="regret", window=2, max_iterations=5).verify()  # compiles
        before = held()
        feint.solve(ridge(), method="regret", window=2, max_iterations=5, out="run").verify()
        feint.simulate("run", episodes=2)
        assert held() == before
    finally:
        gc.enable()


@pytest.mark.parametrize("text", [pa.large_string(), pa.dictionary(pa.int16(), pa.large_string())])
def test_tables_that_pandas_has_saved_again_play_as_before(text):
    solution = feint.solve(ridge(), method="regret", window=2, max_iterations=5, out="run")
    before = feint.simulate("run").steps, feint.show("run").lines()
    for file in (f"run/{name}.parquet" for name in solution.tables):
        table = pq.read_table(file)
        kinds = ((x.name, text if x.type == pa.string() else x.type) for x in table.schema)
        pq.write_table(table.cast(pa.schema(kinds)), file)
    assert feint.open_run("run").verify() == pytest.approx(solution.bounds)
    assert (feint.simulate("run").steps, feint.show("run").lines()) == before
