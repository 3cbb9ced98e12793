"""Maps as they come: values from attributes, slow edges, and sensors on named streets."""

import random

import networkx as nx
import pytest
from conftest import assert_holds
from oracles import observer as oracle

import feint

TRIP = {"agents": 2, "horizon": 6, "start": "a", "goal": "c"}


def town():
    graph = nx.MultiDiGraph()
    graph.add_edge("a", "b", length=700, lanes="2", name="Chase Street")
    graph.add_edge("a", "b", length=8, name="Back Lane", cost=50)
    graph.add_edge("b", "a", length=100.5, lanes=1.9, name=["Goss Street", "Chase Street"])
    graph.add_edge("b", "c", length=0, lanes=0, name="Wood Street")
    return graph


def values(game, key):
    return [getattr(edge, key) for edge in game.network.edges]


def test_values_come_from_numbers_and_attributes():
    game = feint.swarm_game(
        **TRIP,
        graph=town(),
        cost={"attribute": "Length", "scale": "1/1000"},
        duration={"attribute": "length", "scale": 0.01},  # 700 × 0.01 is a little over 7
        hide={"attribute": "lanes", "default": 3},
        loss="10%",
    )
    assert values(game, "cost") == pytest.approx([0.7, 50, 0.1005, 0])
    assert values(game, "duration") == [7, 1, 2, 1]
    assert values(game, "hide") == [2, 3, 1, 0]
    assert values(game, "loss") == [0.1] * 4
    waiting = game.layers[0].shape.legs[game.layers[0].legs.index("a->a")]
    assert (waiting.hide, waiting.cost, waiting.loss) == (3, 0, 0)
    assert not any("length" in line for line in game.describe())


def test_a_column_and_the_key_itself_can_be_scaled(tmp_path):
    (tmp_path / "e.csv").write_text("from,to,Metres,cost\na,b,250,2\nb,c,90,\n")
    game = feint.swarm_game(
        **TRIP,
        edges=tmp_path / "e.csv",
        duration={"attribute": "metres", "scale": 0.01},
        cost={"attribute": "cost", "scale": 3, "default": 1},
    )
    assert (values(game, "duration"), values(game, "cost")) == ([3, 1], [6, 1])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"cost": {"attribute": "lenght"}}, "the attribute 'lenght'; did you mean 'length'"),
        ({"hide": {"attribute": "lanes"}}, "a->b.*no 'lanes' for its 'hide'.*'default'"),
        ({"loss": {"attribute": "length"}}, "a->b.*'loss from length' is '700'.*from 0 to 1"),
        ({"cost": {"attribute": "length", "scael": 2}}, "did you mean 'scale'"),
        ({"cost": "length"}, "'length' is not valid; give a number"),
        ({"duration": -1}, "0 or more"),
        ({"duration": 1e9}, "more than the limit"),
        ({"duration": 4}, "the goal c is 8 steps from a"),
        ({"sensors": ["Chase Stret"]}, "did you mean 'Chase Street'"),
        ({"sensors": ["Wood Street", ["c", "b"]]}, r"sensors\[1\].*swap the two"),
    ],
)
def test_mistakes_are_named(keys, message):
    with pytest.raises(feint.InputError, match=message):
        feint.swarm_game(**TRIP, graph=town(), **keys)


def test_sensors_are_named_by_street():
    def watched(*sensors, graph=None, **keys):
        game = feint.swarm_game(**TRIP, graph=graph or town(), sensors=list(sensors), **keys)
        return {"".join(game.network.names[x] for x in ends) for ends in game.network.sensors}

    assert watched("chase  street") == {"ab", "ba"}
    assert watched("Back Lane", ["b", "c"]) == {"ab", "bc"}
    assert watched("Goss Street") == {"ba"}
    own = [{"from": "a", "to": "b", "caption": "Bridge"}]
    assert watched("Bridge", graph=nx.path_graph("abc"), captions=own) == {"ab", "ba"}


def test_a_slow_edge_against_the_brute_force_builder():
    edges = [{"from": "a", "to": "c", "duration": 2, "cost": 0.25, "loss": 0.5}]
    game = feint.swarm_game(**TRIP | {"horizon": 3}, edges=edges, weights={"a": 2})
    layers = [
        ([2], [(0, 0, 1, 0, 0, 1), (0, 1, 1, 0.25, 0.5, 1)]),  # a
        ([2, 1], [(0, 0, 1, 0.25, 0.5, 1), (1, 1, 1, 0, 0, 1)]),  # a, on the way
        ([1, 1], [(0, 0, 1, 0, 0, 1), (1, 0, 1, 0, 0, 1)]),  # on the way, c
        ([1], [(0, 0, 1, 0, 0, 1)]),  # c
    ]
    solution = feint.solve(game, window="full", method="lp")
    assert_holds(solution, oracle.value(oracle.swarm(2, layers)))


@pytest.mark.parametrize("seed", range(8))
def test_a_slow_edge_is_a_chain_on_which_nobody_waits(seed):
    rng, slow, chains = random.Random(seed), [], []
    unrolled = seed % 2
    for tail, head in ("ab", "bc", "ac"):
        stages = 1 + (seed // 2 + rng.randint(0, 1)) % 2
        stages = stages if unrolled or tail + head != "ac" else sum(e["duration"] for e in slow)
        edge = {"hide": rng.randint(0, 1), "cost": rng.choice([0, 0.3])}
        slow.append({"from": tail, "to": head, "duration": stages, **edge})
        stops = [tail, *(f"{tail}{head} {i}" for i in range(1, stages)), head]
        for i in range(stages):
            chains.append(
                {"from": stops[i], "to": stops[i + 1], **edge} | ({"cost": 0} if i else {})
            )
    waits = [[x, x] for x in "abc" if unrolled]
    keys = TRIP | {"horizon": 3, "wait": False} if unrolled else {"agents": 2}
    one, other = (
        feint.solve(feint.swarm_game(**keys, edges=edges + waits), method="lp", window="full")
        for edges in (slow, chains)
    )
    assert one.lower == pytest.approx(other.lower, abs=1e-6)


def test_a_run_on_slow_streets_opens_and_counts_each_crossing_once(tmp_path):
    game = feint.swarm_game(
        **TRIP | {"agents": 30},
        graph=town(),
        duration={"attribute": "length", "scale": 0.005},
        cost=0.01,
        sensors=["Wood Street", "Back Lane"],
        prior={"a": "all"},
    )
    feint.solve(game, method="flow", max_iterations=1, out=tmp_path / "run")
    stored = feint.open_run(tmp_path / "run")
    stored.verify()
    assert stored.game.fingerprint == game.fingerprint and stored.game.layers == game.layers
    page = feint.report(stored, out=tmp_path / "page")
    tables = {name: table.to_pydict() for name, table in page.tables.items()}
    (marks,) = (line for line in page.figures["flows"].axes[0].lines if line.get_marker() == "D")
    assert len(marks.get_xdata()) == 2
    crossings = dict(zip(tables["flows"]["edge"], tables["flows"]["agents"], strict=True))
    there = crossings["a->b#1"] + crossings.get("a->b#2", 0)
    assert there - crossings.get("b->a", 0) == pytest.approx(30) == crossings["b->c"]
    assert not any("step" in text for text in (*crossings, *tables["routes"]["route"]))


def test_routes_name_a_numbered_junction_by_its_streets():
    graph = nx.DiGraph()
    for tail, head, name in [
        (7, 8, "Elm"),
        (8, 9, "Elm"),
        (9, 3, ["Oak", "Ash"]),
        (3, "port", "Ash"),
    ]:
        graph.add_edge(tail, head, name=name)
    solution = feint.solve(feint.swarm_game(agents=1, graph=graph), method="lp")
    (route,) = feint.show(solution)["routes"]["route"]
    assert route == "Elm (7) > Elm (8) > Ash & Elm & Oak > Ash & Oak > port"


def test_agents_can_wait_beside_a_slow_loop():
    edges = [["a", "b"], {"from": "b", "to": "b", "duration": 2}, ["b", "c"]]
    game = feint.swarm_game(**TRIP | {"horizon": 4}, edges=edges)
    assert {"b->b", "b->b#1", "b->c"} <= set(game.layers[1].legs)


def test_a_sensor_is_in_use_if_any_of_its_parallel_edges_is():
    edges = [{"from": "a", "to": "c", "duration": 2}, ["a", "c"]]
    game = feint.swarm_game(**TRIP | {"horizon": 1}, edges=edges, sensors=[["a", "c"]])
    assert not game.idle_sensors


def test_a_duration_that_means_something_else_can_be_ignored():
    graph = nx.DiGraph([("a", "c", {"duration": "00:25"})])
    game = feint.swarm_game(**TRIP, graph=graph, duration={"attribute": "duration", "scale": 0})
    assert values(game, "duration") == [1]


def test_idle_sensors_are_named_by_their_streets():
    sensors = ["Goss Street", ["b", "a"], "Wood Street"]
    game = feint.swarm_game(**TRIP | {"horizon": 2}, graph=town(), sensors=sensors)
    assert game.idle_sensors == ["Goss Street", "Chase Street & Goss Street from b to a"]


@pytest.mark.parametrize(
    "sensors, message",
    [
        ("Chase Street", r"put captions in a list, as in \[Chase Street\]"),
        ([101], r"sensors\[0\]: no edge has the caption '101'"),
        (["a", "b"], r"'a' is a node, and a sensor watches edges; write \[from, to\]"),
    ],
)
def test_sensors_in_the_wrong_form_get_the_right_one(sensors, message):
    with pytest.raises(feint.InputError, match=message):
        feint.swarm_game(**TRIP, graph=town(), sensors=sensors)


@pytest.mark.parametrize("lanes", [["2", "5"], "['2', '5']", "[2, 5]"])
def test_the_values_of_merged_ways_are_merged_as_asked(lanes):
    graph = nx.DiGraph([("a", "c", {"lanes": lanes})])
    with pytest.raises(feint.InputError, match=r"a->c: 'lanes' is .* add `merge: min` to 'hide'"):
        feint.swarm_game(**TRIP, graph=graph, hide={"attribute": "lanes"})
    for merge, hide in {"min": 2, "max": 5, "mean": 3, "sum": 7}.items():
        game = feint.swarm_game(**TRIP, graph=graph, hide={"attribute": "lanes", "merge": merge})
        assert values(game, "hide") == [hide]


def test_a_junction_answers_to_its_streets():
    graph = nx.Graph()
    for name, path in ("Elm", [1, 2, 3]), ("Oak", [4, 2, 5]), ("Ash", [3, 5]):
        nx.add_path(graph, path, name=name)

    def game(start, goal):
        return feint.swarm_game(agents=1, graph=graph, horizon=2, start=start, goal=goal)

    assert game("oak & Elm", "Ash & Oak").fingerprint == game(2, 5).fingerprint
    with pytest.raises(feint.InputError, match="2 nodes are on 'Ash'; name one of 'Ash & Elm', "):
        game("Ash", 1)
    assert game("Oak and Elm", "Ash/Oak").fingerprint == game(2, 5).fingerprint
    with pytest.raises(feint.InputError, match="did you mean 'Elm & Oak'"):
        game("Elm & Oka", 1)


def test_an_attribute_in_place_of_a_number_gets_the_right_form():
    with pytest.raises(feint.InputError, match=r"or write \{attribute: length}"):
        feint.swarm_game(**TRIP, graph=town(), cost="length")


@pytest.fixture(scope="module")
def numbered():
    """A run on a map of numbered junctions, with a dead end whose street is a word of labels."""
    graph = nx.DiGraph()
    for tail, head, name in (1, 2, "Elm"), (2, 12, "Oak, North"), (1, 3, "exit"):
        graph.add_edge(tail, head, name=name, duration=1 + (head == 12))
    trip = {"horizon": 3, "start": 1, "prior": {1: 1}, "sensors": []}
    return feint.solve(feint.swarm_game(agents=1, graph=graph, **trip), method="lp")


def test_printed_tables_name_junctions_by_their_streets(numbered):
    label = numbered.game.titled("1->2: 1 (1 hidden), 2->12#step2: 12, 3->exit: 2")
    assert label == (
        'Elm & exit->"Elm & Oak, North": 1 (1 hidden), '
        '"Elm & Oak, North"->"Oak, North"#step2: 12, exit (3)->exit: 2'
    )
    shown = feint.show(numbered, stage=0, state="Elm & exit")
    assert "0      Elm & exit: 1" in repr(shown) and "Elm &amp; exit: 1" in shown._repr_html_()
    assert set(shown["swarm"].state) == {"1: 1"}


def test_a_policy_may_name_junctions_by_their_streets(numbered):
    def swarm(stage, state):
        if state["Elm & exit"]:
            return {("Elm & exit", "exit (3)"): 1}
        return "exit (3)->exit: 1" if stage == 3 else "exit (3)->3: 1"

    played = feint.simulate(numbered, swarm=swarm, observer=lambda t, _: {"Elm & exit": 1})
    assert played.steps["move"].to_pylist()[:4] == ["1->3: 1", "3->3: 1", "3->3: 1", "3->exit: 1"]
    assert played.exact == 6


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ({"swarm": lambda *_: "1->3: 2"}, r"'Elm & exit: 1'.*is one of .*Elm & exit->exit \(3\)"),
        ({"observer": lambda *_: {12: 1}}, 'be at "Oak, North" at this stage; use Elm & exit'),
        ({"swarm": lambda *_: {"1->3": [1]}}, "for the state 'Elm & exit: 1', .* is not valid"),
    ],
)
def test_a_wrong_policy_is_told_in_the_names_of_streets(numbered, side, message):
    with pytest.raises(feint.InputError, match=message):
        feint.simulate(numbered, **side)


def test_sensors_name_a_dead_end_and_the_junction_of_a_nameless_edge():
    graph = nx.Graph([(1, 2, {"name": "Elm"}), (2, 3, {"name": "Oak"}), (3, 4)])
    game = feint.swarm_game(agents=1, graph=graph, horizon=0, start=1, sensors=[[1, 2], [3, 4]])
    assert game.idle_sensors == ["Elm between Oak and its end", "Oak<->4"]
