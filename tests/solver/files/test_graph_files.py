"""Graphs as other programs write them: each is the game that was meant, or is refused by cause."""

import json
from itertools import pairwise
from pathlib import Path

import networkx as nx
import pytest
from conftest import assert_holds

import feint

FAULTS = Path(__file__).parents[2] / "faults"
MEANT = [("a", "b", 0.25), ("b", "c", 0), ("c", "b", 0)]  # from, to, cost
NODES = '<node id="a"/><node id="b"/><node id="c"/>'
COST = '<key id="k" for="edge" attr.name="Cost"/>'
ANY_COST = COST.replace('"edge"', '"all"')
NINE = '<data key="k">9</data>'
SHARED = (
    '<data key="s" xmlns:x="x"><y:SharedData><y:Arrow x:Key="1" type="NONE"/><y:ArcEdgeStyle '
    'x:Key="2" sourceArrow="TRIANGLE" targetArrow="{y:GraphMLReference 1}"/></y:SharedData></data>'
)
AB = '<edge source="a" target="b"><data key="k">0.25</data></edge>'
BC = '<edge source="b" target="c" directed="false"/>'
GML_NODES = 'node [ id 0 label "a" ] node [ id 1 label "b" ] node [ id 2 label "c" ]'
GML_EDGES = "edge [ source 0 target 1 cost 25e-2 ] edge [ source 1 target 2 directed 0 ]"
GML = f"graph [ directed 1 {GML_NODES} {GML_EDGES} ]"
LINKS = [{"source": a, "target": b, "cost": cost} for a, b, cost in MEANT]
COUNTED = [x | {end: "abc".index(x[end]) for end in ("source", "target")} for x in LINKS]
IDS = [{"id": x} for x in "abc"]


def graphml(body, keys=COST):
    return f'<graphml xmlns:y="y">{keys}<graph edgedefault="directed">{body}</graph></graphml>'


def drawn(tail, head, back, forth, data=""):
    arrows = f'<y:Arrows source="{back}" target="{forth}"/>'
    line = f'<data key="g"><y:PolyLineEdge>{arrows}</y:PolyLineEdge></data>'
    return f'<edge source="{tail}" target="{head}">{data}{line}</edge>'


def styled(tail, head, style, cost=0):
    data = f'<data key="k">{cost}</data><data key="style">{style}</data>'
    return f'<edge source="{tail}" target="{head}">{data}</edge>'


def load(content, **keys):
    if isinstance(content, str):
        file = Path("g.graphml" if content.startswith("<") else "g.gml")
    else:
        file, content = Path("g.json"), json.dumps({"directed": True} | content)
    file.write_text(content, "utf-8")
    return feint.swarm_game(**{"agents": 1, "graph": file, "horizon": 3, "start": "a"} | keys)


def edges(game):
    names = game.network.names
    return [(names[edge.tail], names[edge.head], edge.cost) for edge in game.network.edges]


@pytest.mark.parametrize(
    "content",
    [
        graphml(NODES + AB + BC),
        graphml(AB + BC),
        graphml(NODES + AB.replace('"k"', '"cost"') + BC, '<key id="cost"/>'),
        graphml(NODES + '<edge source="a" target="b" cost="1/4" sourceport="east"/>' + BC),
        graphml(
            '<node id="a"/><node id="box" yfiles.foldertype="group"><graph><node id="b"/>'
            f'<node id="inner"><graph edgedefault="undirected"><node id="c"/>'
            f'<edge source="b" target="c"/></graph></node>{AB}</graph></node>'
        ),
        graphml(
            NODES
            + drawn("b", "a", "standard", "none", '<data key="k">0.25</data>')
            + drawn("b", "c", "delta", "delta")
        ),
        graphml(NODES + AB.replace("0.25", "<y:Double>0.25</y:Double>") + BC),
        graphml(NODES + AB + BC, COST.replace('"edge"', '"node"')),
        graphml(NODES + AB + BC, ANY_COST.replace("/>", "><default>0</default></key>")),
        graphml(
            NODES
            + styled("b", "a", '<y:GraphMLReference ResourceKey="2"/>', 0.25)
            + styled("b", "c", "<y:PolylineEdgeStyle/>"),
            COST + SHARED,
        ),
        graphml(
            NODES
            + styled(
                "a",
                "b",
                '<y:ArcEdgeStyle><y:ArcEdgeStyle.targetArrow><y:Arrow type="TRIANGLE"/>'
                "</y:ArcEdgeStyle.targetArrow></y:ArcEdgeStyle>",
                0.25,
            )
            + styled("b", "c", '<y:ArcEdgeStyle targetArrow="NONE"/>')
        ).replace('"directed"', '"undirected"'),
        GML,
        GML.replace("id 1", "id 01").replace("target 2", "target +2"),
        f'Creator "yFiles" graph [ directed 0 {GML_NODES} edge [ source 1 target 2 ]'
        ' edge [ source 0 target 1 cost .25 graphics [ targetArrow "standard" ] ] ]',
        {"nodes": IDS, "links": LINKS, "directed": None, "Directed": True},
        {"nodes": IDS, "links": [LINKS[0], LINKS[1] | {"Type": "Undirected"}]},
        {"nodes": IDS, "links": [LINKS[0], LINKS[1] | {"attributes": {"type": "Undirected"}}]},
        {
            "directed": None,
            "attributes": {"author": "me"},
            "nodes": IDS,
            "links": [LINKS[0] | {"directed": True}, LINKS[1]],
        },
        GML.replace("cost 25e-2", "").replace(
            "directed 0 ]", "directed 0 cost 0 ] edge_default [ cost 0.25 ]"
        ),
        {
            "graph": {"edge_default": {"cost": 0.25}},
            "nodes": IDS,
            "links": [{"source": "a", "target": "b"}, *LINKS[1:]],
        },
        "\ufeff# saved [by hand]\r\n" + GML.replace("edge", "\r\nEdge").replace("cost", "Cost"),
        GML.replace("label", "name"),
        GML.replace('"a"', '"&#97;"').replace("25e-2", '"0,25" # dear\n'),
        f'Creator "yFiles" graph [ directed 1 {GML_NODES} node [ id 3 label "box" isGroup 1 ]'
        ' edge [ source 1 target 0 cost .25 graphics [ sourceArrow "standard" ] ]'
        ' edge [ source 1 target 2 graphics [ fill "#000000" ] ] ]',
        {"nodes": IDS, "edges": LINKS},
        {"nodes": [{"name": x} for x in "abc"], "links": COUNTED},
        {"nodes": [{"name": x} for x in "abc"], "links": LINKS},
        {"nodes": IDS, "links": [x | {"source": {"id": x["source"]}} for x in LINKS]},
        {"nodes": IDS, "links": [x | {"key": 0} for x in LINKS], "directed": "True"},
        {"nodes": IDS, "links": [LINKS[0], LINKS[1] | {"directed": False}]},
        {"elements": {"nodes": [{"data": x} for x in IDS], "edges": [{"data": x} for x in LINKS]}},
        {
            "directed": None,
            "options": {"type": "mixed"},
            "nodes": [{"key": i, "attributes": {"label": x}} for i, x in enumerate("abc")],
            "edges": [
                {"source": 0, "target": 1, "attributes": {"cost": 0.25, "hidden": False}},
                {"source": 1, "target": 2, "undirected": True},
            ],
        },
    ],
    ids=lambda _: "",
)
def test_spellings_of_one_graph(content):
    game = load(content)
    assert (game.network.names, edges(game)) == (["a", "b", "c"], MEANT)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (graphml(NODES + AB + "<hyperedge/>"), "has a <hyperedge>"),
        (graphml(NODES + AB + "</graph><graph>"), "holds 2 graphs"),
        (graphml(NODES + AB + '<node id="x"><locator/></node>'), "<locator>"),
        (graphml(NODES + NODES + AB), "two nodes have the id 'a'"),
        (graphml(NODES + AB.replace('"b"', '"bb"')), "'bb', which is no node's id; did you mean"),
        (graphml('<node id="a"/><node id="b"><graph/></node>' + AB), "ends at the group 'b'"),
        (graphml(NODES + AB, COST + COST.replace("Cost", "loss")), "two keys have the id 'k'"),
        (graphml(NODES + AB.replace("<edge", '<edge cost="1"')), "a->b: 'cost' is given twice"),
        (graphml(NODES + BC.replace("false", "no")), "'directed' is 'no'"),
        (graphml(NODES + AB)[:-20], "not valid XML"),
        ("<gexf/>", "holds <gexf>"),
        (GML + GML, "holds 2 graphs"),
        (GML[:-1], "ends before its brackets close"),
        (GML.replace("cost 25e-2", "\ncost 1 000"), "line 2: .*'000' is out of place"),
        (GML.replace("cost 25e-2", "cost 1 cost 2"), "'cost' is given twice"),
        (GML.replace("target 1", "target 1 target 2"), "'target' is given twice"),
        (GML.replace("edge", "egde", 1), "`egde .*misspelt"),
        (GML.replace('"c"', '"c" graph [ ]'), "`graph .*misplaced"),
        (GML + " edge [ source 2 target 0 ]", "`edge .*misplaced"),
        (GML.replace("cost", "costs"), "a->b: it has 'costs' but no 'cost'"),
        (GML.replace("cost", "cots"), "'cots' but no 'cost'"),
        (GML.replace("cost", "packet_loss"), "'packet_loss' but no 'loss'"),
        (GML.replace("cost", "sensor"), "list those under 'sensors'"),
        (GML.replace("directed 1", "directed 1 hide 2"), "it or a group has 'hide'"),
        (GML.replace('"c"', '"c" hide 2'), "its nodes have 'hide'"),
        (GML.replace('"c"', '"c" weight 2'), "'c' has the 'weight' 2; set `graph_weights"),
        (GML.replace('"c"', '"c" cost 2'), "its nodes have 'cost'"),
        (GML.replace('"c" ]', '"c" ] node [ id 3 isGroup 1 cost 2 ]'), "a group has 'cost'"),
        (GML.replace("cost 25e-2", "data [ Cost 2 ]"), "'cost' inside 'data'"),
        ("cost 2 " + GML, "it or a group has 'cost'"),
        (graphml(f'<node id="x">{NINE}</node>{NODES}{AB}', ANY_COST), "its nodes have 'cost'"),
        (graphml(f'<node id="x" cost="9"/>{NODES}{AB}'), "its nodes have 'cost'"),
        (graphml(f'<node id="x"><graph>{NINE}{NODES}{AB}</graph></node>'), "a group has 'cost'"),
        (graphml(f'<node id="x">{NINE}<graph>{NODES}{AB}</graph></node>'), "a group has 'cost'"),
        ({"nodes": IDS, "links": LINKS, "Cost": 3}, "it or a group has 'cost'"),
        ({"nodes": IDS, "links": [LINKS[0] | {"attrs": {"loss": 1}}]}, "'loss' inside 'attrs'"),
        ({"nodes": IDS, "adjacency": []}, "no 'edges' or 'links'"),
        ({"nodes": IDS, "links": LINKS, "edges": LINKS[:1]}, "both 'edges' and 'links'"),
        ({"nodes": IDS, "links": [{"from": "a", "to": "b"}]}, "source is nothing"),
        ({"nodes": [{"id": x} for x in "120"], "links": COUNTED}, "ids or positions"),
        ({"directed": None, "elements": {"edges": []}}, "whether its edges are directed"),
        ({"nodes": [{"id": "\ud800"}], "links": []}, "lone surrogate"),
        ({"nodes": IDS, "links": [LINKS[0] | {"name": "\ud800"}]}, "lone surrogate"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_what_could_change_the_game_is_not_passed_over(content, message):
    with pytest.raises(feint.InputError, match=message):
        load(content)


def test_attributes_that_are_not_read_are_listed():
    game = load(GML.replace("cost", "host 1 weight 3 costs"), exact_names=True)
    assert game.describe()[-1].endswith("no part of the game: host, weight, costs")


def test_what_is_not_on_an_edge_is_listed():
    content = {"nodes": [{"id": "a", "cost": 2}, *IDS[1:]], "links": LINKS, "Horizon": 9}
    game = load(content, exact_names=True)
    assert game.describe()[-1].endswith("no part of the game: cost (not on an edge), horizon")


def test_an_attribute_called_type_does_not_direct_an_edge_of_networkx():
    graph = nx.Graph([("b", "a", {"type": "directed"})])
    game = load(nx.node_link_data(graph, edges="edges"))
    assert edges(game) == [("b", "a", 0), ("a", "b", 0)]
    assert game.describe()[-1].endswith("no part of the game: type")


@pytest.mark.parametrize(
    ("names", "start", "called"),
    [("abc", 0, "abc"), ("xxc", 0, "01c"), ((2, 0, 1), "id 0", "012")],
)
def test_links_count_along_nodes_that_have_no_ids(names, start, called):
    game = load({"nodes": [{"name": x} for x in names], "links": COUNTED}, start=start)
    a, b, c = called
    assert edges(game) == [(a, b, 0.25), (b, c, 0), (c, b, 0)]


def test_names_on_nodes_with_their_own_ids_are_twins_only_if_a_route_breaks():
    graph = nx.DiGraph([(0, 1), (0, 2)])
    nx.set_node_attributes(graph, {0: "Depot", 1: "Main St", 2: "main st"}, "name")
    assert feint.swarm_game(agents=1, graph=graph).network.names == ["Depot", "Main St", "main st"]
    graph.remove_edge(0, 2)
    graph.add_edge(2, 3)
    with pytest.raises(feint.InputError, match="look like one node"):
        feint.swarm_game(agents=1, graph=graph)


def swarm(pairs):
    return feint.swarm_game(agents=1, edges=pairs)


def concealment(pairs):
    rows = [{"from": a, "player": f"go {i}", "to": b} for i, (a, b) in enumerate(pairs)]
    average = {row["from"]: {row["player"]: 1} for row in rows}
    return feint.concealment_game(initial="s", winning="t", transitions=rows, average=average)


TWINS = [
    ("1.5", "1.50"),
    ("7", "007"),
    ("2", "+2"),
    ("1000", "1e3"),
    ("a", "A"),
    ("north-gate", "north gate"),
    ("NorthGate", "North Gate"),
    ("O'Hare", "O\u2019Hare"),
    ("Zürich", "Zurich"),
    ("road", "ro\u0430d"),
]


@pytest.mark.parametrize("build", [swarm, concealment])
@pytest.mark.parametrize(("one", "other"), TWINS)
def test_twins_are_refused_only_if_one_is_left_stray(build, one, other):
    whole = [["s", one], [one, "t"], ["s", other], [other, "t"]]
    build(whole)
    for pairs in ([whole[0], whole[3]], whole[:3], [*whole[:2], whole[3]]):
        with pytest.raises(feint.InputError, match="look like one"):
            build(pairs)


@pytest.mark.parametrize(
    "pairs",
    [
        [*pairwise(f"1.{i}" for i in range(1, 11)), ("x", "y")],
        [("s", "1.1"), ("s", "1.10")],
        [("a", "b"), ("b", "A")],
        [("s", "-1"), ("1", "t")],
        [("s", "1-12"), ("11-2", "t"), ("s", "x_ox"), ("xo_x", "t")],
        [(a or "s", a + b) for a in ("", "0", "1", "00", "01", "10", "11") for b in "01"],
    ],
)
def test_look_alikes_that_are_all_meant(pairs):
    assert set(swarm(pairs).network.names) == {name for pair in pairs for name in pair}


@pytest.mark.parametrize(
    "pairs",
    [
        [("s", "road"), ("road", "t"), ("t", "u"), ("u", "Road")],
        [("s", "2"), ("2", "t"), ("s", "2.0"), ("2.0", "t")],
    ],
)
def test_twins_in_an_undirected_graph(pairs):
    with pytest.raises(feint.InputError, match="look like one node"):
        feint.swarm_game(agents=1, graph=nx.Graph(pairs), horizon=1, start="s")


def test_weights_from_the_graph():
    weighted = GML.replace('"c"', '"c" weight 2').replace('"b"', '"b" Weight 3')
    assert load(weighted, graph_weights=True, weights={"b": 5}).network.weights == [1, 5, 2]
    assert load(weighted, graph_weights=False).network.weights == [1, 1, 1]


def test_a_word_that_is_an_id_and_another_label():
    graph = nx.DiGraph([(0, 1), (1, 2)])
    nx.set_node_attributes(graph, {0: "1", 1: "2", 2: "3"}, "label")
    with pytest.raises(feint.InputError, match="write 'id 1' or 'id 0'"):
        feint.swarm_game(agents=1, graph=graph, horizon=1, start=1)
    game = feint.swarm_game(agents=1, graph=graph, horizon=1, start="id 0", wait=False)
    assert game.layers[0].legs == ("0->1",)


def test_a_sensor_watches_both_ways_only_on_an_undirected_edge():
    assert load(GML, sensors=[["a", "b"], ["c", "b"]]).network.sensors == {(0, 1), (1, 2), (2, 1)}
    assert load({"nodes": IDS, "links": LINKS}, sensors=[["c", "b"]]).network.sensors == {(2, 1)}


def test_sensors_that_watch_nothing_are_reported():
    sensors = [["a", "b"], ["b", "c"], ["a", "a"], ["b", "b"]]
    game = load(GML, sensors=sensors, horizon=1, goal="b")
    assert game.describe()[-1].endswith("watch nothing that agents can use: b<->c, a->a")
    assert not load(GML, sensors=sensors, goal="c").idle_sensors


def test_a_stored_run_keeps_its_graph():
    game = feint.load(FAULTS / "undirected-sensor.yaml")
    feint.solve(game, out="run")
    stored = feint.open_run("run")
    assert stored.game.network.sensors == {(0, 1), (1, 0), (1, 2), (2, 1)}
    assert_holds(stored, 0)
