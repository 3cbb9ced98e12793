"""Files as people write them, and messages for those that are wrong."""

import json
from itertools import pairwise
from pathlib import Path

import jsonschema
import networkx as nx
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from conftest import GAMES

import feint
from feint.solver.core.budget import Budget
from feint.solver.core.places import Place
from feint.solver.files.documents import parse_yaml

CLEAN = "kind: swarm\nagents: 2\nedges:\n- {from: 'no', to: '010', cost: 0.5}\n- ['010', '1.10']\n"
PATROL = (GAMES / "patrol.yaml").read_text()


def load(text, name="game.yaml", **files):
    for key, content in {name: text, **{k.replace("_", "."): v for k, v in files.items()}}.items():
        Path(key).write_bytes(content if isinstance(content, bytes) else content.encode())
    return feint.load(name)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("'", ""),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("0.5", "1/2"),
        CLEAN.replace("0.5", "5e-1"),
        "---\n" + CLEAN + "weights:\n...\n",
        CLEAN.replace("cost: 0.5", "<<: {cost: 0.5}"),
    ],
)
def test_spellings_of_one_yaml_game(text):
    game = load(text)
    assert game.fingerprint == load(CLEAN).fingerprint
    assert game.network.names == ["no", "010", "1.10"]


@pytest.mark.parametrize(
    "table",
    [
        "from,to,cost\nno,010,0.5\n010,1.10,\n",
        "\ufeffFrom ; TO ;Cost\r\nno;010;0,5\r\n;;\r\n010;1.10;\r\n",
        "from,to,cost\r\nno,010,0.5\n   \n010,1.10,\r",
        "Routes, 2024;;;\nfrom me;;;\n;;;\nfrom;to;cost;Notes\nno;010;0,5;wet\n010;1.10;;\n",
        "Edges, Oakland, CA, 2024\nfrom,to,cost\nno,010,0.5\n010,1.10\n",
        '"from" , "to" , cost\n"no" , "010", 0.5,,\n  010 , "1.10" \n',
        'from,to,cost,note\nno,010,"0,5","a ""wet"" ,\nroad"\n010,1.10,,5" deep\n',
        "My edges\n\nfrom\tto\tcost\nno\t010\t1/2\n010\t1.10\t0\n",
    ],
)
def test_spellings_of_one_table(table):
    game = load("kind: swarm\nagents: 2\nedges: e.csv", e_csv=table)
    assert game.fingerprint == load(CLEAN).fingerprint


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("", "is empty"),
        ("camp,forest\nfrom,to\nroad,outpost\n", "'camp,forest' is above the header"),
        ("from,to\na,b\nfrom,to\nc,d\n", "row 2 below the header is another header"),
        ("from,to\na,b\n\nfrom,to,cost\nc,d,1\n", "same number of cells"),
        ("from,to\n" + "a,b\n" * 700 + "a,b,c\n", "row 701 below the header has 3 cells"),
        ("from,to\n" + "a,b\n" * 700 + 'a,"b\nc,d\n', "row 701 below .* close every quote"),
        ('from,to\na,"the \\"b\\" road"\n', "row 1 below .* a quote within quotes"),
        ('from,"to"x\na,b\n', "the header is not valid CSV"),
        ("from,to,To\na,b,c\n", "'to' appears twice"),
        (" \n\n", "is empty"),
        (b"from,to\ncaf\xe9,b\n", "not text in UTF-8"),
    ],
    ids=lambda value: value[-30:],
)
def test_unreadable_tables(table, message):
    with pytest.raises(feint.InputError, match=f"e.csv: .*{message}"):
        load("kind: swarm\nagents: 2\nedges: e.csv", e_csv=table)


@pytest.mark.parametrize(
    "tails",
    [
        pa.array([7, 8, None]),
        pa.array([7.0, 8.0, None]),
        pa.array(["7", "8", " "], pa.string_view()),
        pa.DictionaryArray.from_arrays([2, 0, 3], ["8", "unused", "7", ""]),
        pa.chunked_array(pa.array(part).dictionary_encode() for part in (["7"], ["8", None])),
    ],
)
@pytest.mark.parametrize("kind", [pa.float64(), pa.float32(), pa.string()])
def test_types_of_one_data_frame(tails, kind):
    cost = pa.array([0.1, None, None]).cast(kind)
    table = pa.table({"from": tails, "to": ["8", "9", None], "cost": cost})
    listed = feint.swarm_game(agents=1, edges=[{"from": 7, "to": 8, "cost": 0.1}, [8, 9]])
    assert feint.swarm_game(agents=1, edges=table).fingerprint == listed.fingerprint


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("loss", 1.5, "'1.5'; give a probability"),
        ("hide", 0.5, "'0.5'; give a whole number"),
        ("hide", float("inf"), "'inf'; give a whole number"),
        ("cost", float("nan"), "'nan'; give a finite number"),
    ],
)
def test_a_bad_number_in_a_data_frame(key, value, message):
    table = pa.table({"from": ["a", None, "b"], "to": ["b", None, "c"], key: [1.0, None, value]})
    with pytest.raises(feint.InputError, match=f"row 3 below the header: '{key}' is {message}"):
        feint.swarm_game(agents=1, edges=table)


def frames():
    whole = pd.DataFrame({"from": [*"xba"], "to": [*"ycb"], "cost": [9, 1 / 3, 0.5]})
    plain = whole.iloc[[2, 1]].reset_index(drop=True)
    yield whole[whole["from"] != "x"].sort_values("from")
    yield pd.concat([plain[:1], plain[1:].reset_index(drop=True)])
    yield pd.concat({"north": plain[:1], "south": plain[1:]})
    yield plain.set_index(["from", "to"])
    yield plain.set_index("from", drop=False)
    yield plain.set_axis([7, 3]).rename_axis("edge")
    yield plain.reset_index()
    yield plain.astype("category")


@pytest.mark.parametrize("frame", list(frames()))
def test_data_frames_as_pandas_leaves_them(frame):
    listed = [{"from": "a", "to": "b", "cost": 0.5}, {"from": "b", "to": "c", "cost": "1/3"}]
    frame.to_parquet("e.parquet")
    for edges in (frame, "e.parquet"):
        game = feint.swarm_game(agents=1, edges=edges)
        assert game.fingerprint == feint.swarm_game(agents=1, edges=listed).fingerprint


def test_mixed_columns_long_float_ids_and_a_saved_index():
    a, b, c = 12345678901, 12345678902, 10**15
    frame = pd.DataFrame({"from": [a, b], "to": [float(b), float(c)], "cost": [0.5, "1/3"]})
    frame.astype({"cost": str}).to_parquet("e.parquet")
    frame.astype({"to": int}).to_csv("e.csv")
    for edges in (frame, frame.to_dict("records"), "e.parquet", "e.csv"):
        network = feint.swarm_game(agents=1, edges=edges, horizon=2, start=float(a)).network
        assert network.names == [str(a), str(b), str(c)]
        assert [edge.cost for edge in network.edges] == [0.5, 1 / 3]
    for edges in (frame.assign(to=[b, 1e17]), [[a, b], [b, float("nan")]]):
        with pytest.raises(feint.InputError, match="no number, or has lost digits"):
            feint.swarm_game(agents=1, edges=edges)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("road", "ROAD"),
        ("2", "2.00"),
        ("2", "2,0"),
        ("7", "007"),
        ("road", "road."),
        ("road", "ｒｏａｄ"),
        ("12345678901", "1.2345678901e+10"),
        ("north gate", "north_gate"),
        ("north gate", "north  gate"),
        ("road", "ro\u200bad"),
    ],
)
def test_twins_are_refused_unless_they_are_meant(one, other):
    keys = {"agents": 1, "edges": [["camp", one], [other, "post"]]}
    with pytest.raises(feint.InputError, match=r"look like one node.*exact_names"):
        feint.swarm_game(**keys)
    assert len(feint.swarm_game(**keys, exact_names=True).network.names) == 4


def test_names_that_only_resemble_each_other_stay_apart():
    names = ["0", "01", "1", "1.1", "1.10", "x__", "_x_", "-1", "00"]
    game = feint.swarm_game(agents=1, edges=list(pairwise(names)))
    assert game.network.names == names


def test_a_stored_run_opens_with_its_twins():
    game = feint.swarm_game(agents=1, edges=[["a", "b"], ["B", "c"]], exact_names=True)
    feint.solve(game, out="run").verify()
    assert "exact_names" not in Path("run/game/game.json").read_text()
    assert feint.open_run("run").game.network.names == ["a", "b", "B", "c"]


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"edges": [["a", "\ud800"]]}, "lone surrogate"),
        ({"edges": pd.DataFrame({"from": ["a"], "to": ["\ud800"]}, dtype=object)}, "surrogate"),
        ({"weights": {"\udcff": 1}}, "lone surrogate"),
        ({"captions": [["a", "b", "\ud800"]]}, "lone surrogate"),
        ({"\ud800": 1}, "unknown key"),
        ({"edges": "\ud800.csv"}, "cannot be opened"),
        ({"edges": "e" * 5000}, "name too long"),
        ({"edges": "e\0.csv"}, "cannot be opened"),
        ({"edges": "~no-such-user/e.csv"}, "cannot be opened"),
        ({"hide": 10**400}, "whole number"),
        ({"edges": pd.Series(["a", "b"])}, "not a table"),
    ],
    ids=lambda _: "",
)
def test_text_that_no_file_system_or_table_can_hold(keys, message):
    with pytest.raises(feint.InputError, match=message) as error:
        feint.swarm_game(**{"agents": 1, "edges": [["a", "b"]]} | keys)
    assert len(str(error.value).encode()) < 400


def test_surrogates_in_settings_builders_and_file_names():
    with pytest.raises(feint.InputError, match="--set goal: is not text in UTF-8"):
        parse_yaml("\udcff", Place("--set goal"))
    with pytest.raises(feint.InputError, match="lone surrogate"):
        feint.observer_game_from_arrays(
            horizon=0,
            prior=[1],
            transition=[[[1]]],
            shows=[[0]],
            payoff=[[0]],
            labels={"states": ["\ud800"]},
        )
    assert feint.swarm_game(agents=1, edges=[["a", "b"]], name="caf\udce9").name == "caf\ufffd"


@pytest.mark.slow
@pytest.mark.parametrize("source", ["e.csv", "e.parquet", "frame"])
def test_too_many_edges_are_refused_before_they_are_read(source):
    frame = pd.DataFrame({"from": range(2_000_001), "to": 0, "cost": "unread"})
    write = {"e.csv": frame.to_csv, "e.parquet": frame.to_parquet}
    if source in write:
        write[source](source)
    with pytest.raises(feint.InputError, match="more than the limit of 2,000,000 rows"):
        feint.swarm_game(agents=1, edges=source if source in write else frame)


def test_a_point_among_decimal_commas_is_not_guessed_at():
    with pytest.raises(feint.InputError, match=r"row 2 .*'1\.200' among decimal commas"):
        load("kind: swarm\nagents: 2\nedges: e.csv", e_csv="from;to;cost\na;b;0,5\nb;c;1.200\n")


def test_a_prior_from_a_table():
    game = "kind: swarm\nagents: 2\nedges: [[a, c], [b, c]]\nprior: "
    listed = load(game + "[{at: {a: 1, b: 1}, p: 1/4}, {at: {b: all}, p: 3/4}]")
    table = "case,node,count,p\nsplit,a,1,0.25\nsplit,b,1,\nmassed,b,all,0.75\n"
    assert load(game + "p.csv", p_csv=table).fingerprint == listed.fingerprint
    with pytest.raises(feint.InputError, match=r"row 2 .* differ in 'p'"):
        load(game + "p.csv", p_csv=table.replace("1,\n", "1,0.5\n"))


def test_positions_are_stored_but_are_no_part_of_the_game():
    graph = nx.DiGraph([("no", "010", {"cost": 0.5, "name": "Wood Street"}), ("010", "1.10")])
    graph.nodes["no"].update(Longitude="10", Latitude="60")
    game = feint.swarm_game(agents=2, graph=graph, positions=[("010", 1, 2)])
    assert game.positions == {0: pytest.approx((5, 60)), 1: (1, 2)}
    assert game.fingerprint == load(CLEAN).fingerprint
    feint.solve(game, out="run")
    stored = feint.open_run("run").game
    assert (stored.positions, stored.captions) == (game.positions, {(0, 1): "Wood Street"})


def test_the_published_schema():
    schema = json.loads((GAMES.parent.parent / "docs/game.schema.json").read_text())
    assert schema == feint.json_schema(), "run: feint schema > docs/game.schema.json"
    jsonschema.Draft7Validator.check_schema(schema)
    valid = jsonschema.Draft7Validator(schema).is_valid
    for file in GAMES.rglob("*.yaml"):
        game = yaml.load(file.read_text(), yaml.CSafeLoader)
        assert valid(game), file
    assert not valid(yaml.safe_load(CLEAN + "agnets: 3"))
    assert not valid(yaml.safe_load(CLEAN.replace("cost: 0.5", "loss: 1.5")))
    assert not valid(yaml.safe_load(CLEAN.replace("agents: 2", "agents: 0")))
    assert not valid(yaml.safe_load(CLEAN + "- [a, b, c]"))
    assert valid(yaml.safe_load(CLEAN + "hide:\nprior: {'no': all}\nstart: [1, a]"))
    assert not valid({"kind": "concealment", "initial": "a"})


def test_json_parquet_and_graph_files():
    clean, graph = load(CLEAN), nx.DiGraph([("no", "010", {"cost": 0.5}), ("010", "1.10")])
    pq.write_table(
        pa.table({"from": ["no", "010"], "to": ["010", "1.10"], "cost": [0.5, None]}), "e.parquet"
    )
    nx.write_graphml(graph, "g.graphml")
    nx.write_gml(graph, "g.gml")
    Path("g.json").write_text(json.dumps(nx.node_link_data(graph, edges="links")))
    for key, file in [
        ("edges", "e.parquet"),
        *(("graph", f"g.{x}") for x in ("graphml", "gml", "json")),
    ]:
        text = json.dumps({"kind": "swarm", "agents": 2, key: file}, indent="\t")
        assert load(text, "game.json").fingerprint == clean.fingerprint


def test_labels_name_nodes_unless_they_are_ambiguous():
    graph = nx.MultiGraph([(1, 2), (1, 2), (2, 3)])
    nx.set_node_attributes(graph, {1: "Paris", 2: "Twin", 3: "Twin"}, "label")
    keys = {"agents": 1, "graph": graph, "horizon": 1, "start": "Paris"}
    assert feint.swarm_game(**keys, goal=2).layers[0].legs == ("Paris->2#1", "Paris->2#2")
    with pytest.raises(feint.InputError, match="'Twin' labels the nodes with ids 2, 3"):
        feint.swarm_game(**keys, goal="Twin")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no keys"),
        ("kind: swram", "line 1, kind: unknown kind 'swram'; did you mean 'swarm'"),
        (CLEAN + "agnets: 3", "line 6, agnets: unknown key 'agnets'; did you mean 'agents'"),
        (CLEAN + "agents: 3", "line 6: the key 'agents' appears twice"),
        (CLEAN + "- [a, b", "not valid YAML"),
        (CLEAN.replace("2", "2.5"), "line 2, agents: '2.5' is not valid; give a whole number"),
        (
            CLEAN.replace("cost: 0.5", "loss: 1.5"),
            r"line 4, edges\[0\]: 'loss' is '1.5'; give a prob",
        ),
        (CLEAN.replace("0.5", "nan"), "give a finite number"),
        (CLEAN.replace("0.5", "'1,500'"), "decimals or thousands"),
        (CLEAN + "- ['1.10', 'no']", "the cycle .* -> no -> .*add 'horizon'"),
        (CLEAN + "weights: {n0: 2}", "weights.n0: there is no node 'n0'"),
        (CLEAN + "sensors: [['010', 'no']]", "no edge runs from '010' to 'no'; swap the two"),
        (CLEAN + "prior: {'010': 1}", "agents cannot begin at '010'"),
        (CLEAN + "prior: {'no': 3}", "places 3 agents, but 'agents' is 2"),
        (CLEAN + "prior: [{at: {}, p: 0.5}]", "sum to 0.5"),
        (CLEAN + "start: ['no']", "applies only to a graph with a 'horizon'"),
        (CLEAN + "horizon: 1\nstart: no\ngoal: 1.10", "is 2 steps from no"),
        (CLEAN + "horizon: 4\nstart: 1.10\ngoal: no", "no path leads"),
        ("kind: swarm\nagents: 1\nedges: gone.csv", "'gone.csv' does not exist"),
        (b"kind: swarm # caf\xe9\n", "save it as UTF-8"),
        ("a: " + "[" * 100, "nesting passes the limit"),
        (
            "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}, *a{i}]\n" for i in range(60)),
            "aliases expand past the limit",
        ),
        (
            PATROL.replace("p: 0.9", "p: 0.8"),
            r"line 6, moves\[0\]: .*'drift' in 'fishing' sum to 0.9",
        ),
        (PATROL.replace("slow, to: smuggling, p", "fast, to: smuggling, p"), "differ in 'shows'"),
        (PATROL.replace("to: fishing, p: 1/4", "to: fishng, p: 1/4"), "'fishng' can be reached"),
        (PATROL.replace("from: fishing, move: sp", "from: Fishing, move: sp"), "like one state"),
        (PATROL.replace("fast, to: fishing, reward", "Fast, to: fishing, reward"), "one observ"),
        (PATROL.replace("sprint", "Sprint", 1), "'sprint' and 'Sprint' look like one move"),
        (CLEAN.replace("1.10", "1.23457E+10"), "a spreadsheet has rounded"),
        (PATROL.rpartition("- {state")[0], "'board' has no value in the state 'smuggling'"),
        (PATROL + "- {state: fishing, guess: board, value: 2, stage: 1}", "has two values"),
        (PATROL + "- {state: fishing, guess: board, value: 1, stage: 9}", "'stage' is 9"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_messages_name_the_place_and_the_remedy(text, message):
    with pytest.raises(feint.InputError, match=message) as error:
        load(text)
    assert "game.yaml" in str(error.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"window": 0}, "window: 0 is not valid"),
        ({"windw": 2}, "did you mean 'window'"),
        ({"method": "cfr"}, "'cfr' is not valid; use one of .*regret"),
        ({"time_limit": "soon"}, "72h"),
        ({"best_response": "lp"}, "only to --method fictitious-play"),
        ({"memory": feint.Memory("bad", 0, lambda t, z, o: [z])}, r"update\(0, 0, .*unhashable"),
    ],
)
def test_bad_settings(settings, message):
    with pytest.raises(feint.InputError, match=message):
        feint.solve(feint.example("line"), **settings)


def test_stages_that_differ_are_refused_if_they_would_outlast_the_time_limit():
    def ring(states, horizon):
        moves = [
            {"from": x, "move": "on", "shows": "-", "to": (x + 1) % states} for x in range(states)
        ]
        payoffs = [(x, "here", x) for x in range(states)]
        return feint.observer_game(horizon=horizon, prior={0: 1}, moves=moves, payoffs=payoffs)

    with Budget(time_limit=30).in_force():
        assert feint.solve(ring(4, 50)).lower == pytest.approx(75)
        with pytest.raises(feint.TooLargeError, match=r"building 100,00\d stages that differ"):
            ring(2000, 100_000)


@pytest.mark.parametrize("reset", [False, True])
def test_a_saved_index_of_several_levels_is_skipped(reset):
    frame = pd.DataFrame({"from": ["no", "010"], "to": ["010", "1.10"], "cost": [0.5, 0]})
    both = pd.concat([frame[:1], frame[1:]], keys=["x", "y"])
    (both.reset_index() if reset else both).to_csv("e.csv")
    assert feint.swarm_game(agents=2, edges="e.csv").fingerprint == load(CLEAN).fingerprint


@pytest.mark.parametrize("name", ["game.yaml", "game.json", "e.csv", "e.parquet", "g.gml"])
def test_a_file_is_refused_unread_if_it_would_pass_the_memory_limit(name):
    rows, keys = [{"from": "a", "to": "b"}] * 20_000, {"kind": "swarm", "agents": 1}
    if name.startswith("game"):
        keys["edges"] = rows
    elif name.startswith("e"):
        getattr(pd.DataFrame(rows), f"to_{name[2:]}")(keys.setdefault("edges", name), index=False)
    else:
        nx.write_gml(nx.path_graph(2000), keys.setdefault("graph", name))
    with Budget(ram=1e6).in_force(), pytest.raises(feint.TooLargeError, match="reading"):
        load(json.dumps(keys), name if name.startswith("game") else "game.json")


def test_what_reading_holds_counts_against_later_work():
    edges = list(pairwise(range(1000)))
    with Budget(ram=1e6).in_force(), pytest.raises(feint.TooLargeError, match="laying out"):
        feint.swarm_game(agents=1, edges=edges, horizon=1, start=0)
