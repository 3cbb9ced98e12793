"""show, simulate and report, against the proven bounds, exact evaluation and hand calculation."""

import csv
import math
import re
import xml.etree.ElementTree as ElementTree
from functools import cache
from pathlib import Path

import networkx as nx
import pyarrow as pa
import pytest
from conftest import GAMES, feint_command, feint_json

import feint

PEAK = feint.Memory("peak", 0, lambda t, z, o: max(z, sum(o.values())))
SETTINGS = {
    "tree": {"window": "full"},
    "window": {"window": 1},
    "memory": {"memory": PEAK},
    "belief": {"method": "belief"},
}


@cache
def solved(how):
    return feint.solve(feint.example("ridge", agents=2, horizon=5), **SETTINGS[how])


def assert_near(played, value, slack=0.0):
    """Within four standard errors."""
    assert 0 < played.ci95 < 0.1 * abs(value)
    assert abs(played.mean - value) <= 2 * played.ci95 + slack


@pytest.mark.parametrize("how", SETTINGS)
def test_episodes_earn_the_proven_value(how):
    solution = solved(how)
    assert_near(feint.simulate(solution, episodes=3000), solution.lower, solution.gap)
    expected = solution.against_recall or {"mean": solution.lower, "ci95": solution.gap}
    bayes = feint.simulate(solution, observer="bayes", episodes=3000)
    assert_near(bayes, expected["mean"], 2 * expected["ci95"])


def test_baselines_by_hand():
    """One or two agents on a line. Only hiding one of two, and never one of one, leaves doubt."""
    prior = [{"at": {"a": 1}, "p": 0.5}, {"at": {"a": 2}, "p": 0.5}]
    solution = feint.solve(feint.swarm_game(agents=2, edges=[("a", "b")], prior=prior))
    for swarm, seen in (
        ("never-hide", {"a->b: 1", "a->b: 2"}),
        ("always-hide", {"nothing", "a->b: 1"}),
    ):
        played = feint.simulate(solution, swarm=swarm, observer="bayes")
        assert (played.mean, played.ci95) == (0, 0)
        assert set(played.steps.to_pandas().query("stage == 0").observation) == seen
        assert f"{swarm} keeps the run's routes" in str(played)
    # Guessing 0, 1 or 2 errs by 2/3 on one agent and by 1 on two, at each of two stages.
    assert_near(feint.simulate(solution, swarm="uniform", observer="uniform", episodes=4000), 5 / 3)
    assert solution.lower == pytest.approx(1, abs=1e-3)


def test_another_runs_policy():
    true, forgetful = solved("belief"), solved("window")
    held = feint.simulate(forgetful, observer=true, episodes=3000)
    assert held.mean + 2 * held.ci95 < true.upper < forgetful.lower
    assert held.mean == feint.simulate(true, swarm=forgetful, episodes=3000).mean
    assert held.mean != feint.simulate(forgetful, observer=true, episodes=3000, seed=1).mean
    with pytest.raises(feint.InputError, match="the same horizon"):
        feint.simulate(true, observer=feint.solve(feint.example("line")))
    with pytest.raises(feint.InputError, match="did you mean 'bayes'"):
        feint.simulate(true, observer="baeys")
    with pytest.raises(feint.InputError, match="sides are swarm and observer"):
        feint.simulate(true, player="average")
    with pytest.raises(feint.TooLargeError, match="ask for fewer"):
        feint.simulate(true, episodes=10**9)


def test_an_unconverged_policy_is_not_called_an_equilibrium():
    early = feint.solve(feint.example("ridge", agents=2, horizon=5), window=2, max_iterations=1)
    played = feint.simulate(early, observer="bayes")
    assert "swarm unconverged against observer bayes" in str(played)
    assert "not converged" in str(played) and played.summary()["swarm"] == "unconverged"
    assert feint.simulate(solved("window")).summary()["swarm"] == "equilibrium"


@pytest.mark.parametrize("settings", [{"window": 2}, {"window": 3}, {"method": "belief"}])
def test_episodes_follow_the_rules_and_the_filter_is_exact_with_losses(settings):
    game = feint.example("terrain", horizon=4, agents=2, hide=2, loss=0.2, seed=3)
    solution = feint.open_run(feint.solve(game, out="run", gap=1e-3, **settings).run)
    assert_near(feint.simulate(solution, episodes=5000), solution.lower, solution.gap)
    bayes, rules = feint.simulate(solution, observer="bayes", episodes=5000), solution.rules
    expected = solution.against_recall or {"mean": solution.lower, "ci95": solution.gap}
    assert_near(bayes, expected["mean"], 2 * expected["ci95"])
    for step in bayes.steps.slice(0, 1000).to_pylist():
        stage, state = step["stage"], step["state"]
        if stage == 0:
            possible = rules.prior
        move = rules.moves(stage, state)[step["move"]]
        assert state in possible and move.observation == step["observation"]
        assert rules.payoffs(stage, state)[step["guess"]] == step["payoff"]
        possible = move.next_states


def test_concealment_episodes_match_exact_evaluation_and_read_back_as_a_log():
    solution = feint.solve(feint.example("pursuit", can_stop=True))
    stops = {"opponent": "prefer:stop=0.2", "episodes": 20_000}
    ordinary = feint.simulate(solution, player="average", **stops)
    assert ordinary.mean == 0
    assert 1 - ordinary.summary()["win_rate"] == pytest.approx(0.038420277, abs=0.006)
    ordinary.save("log.csv")
    assert "'-y" in Path("log.csv").read_text()  # which a spreadsheet would take for a formula
    learned = feint.learn(solution, log="log.csv", samples=100, opponent=stops["opponent"])
    assert learned["runs"] == 20_000 and learned["known_states"] and learned["unknown_states"]
    played = feint.simulate(solution, player=learned, **stops)
    assert_near(played, learned["kl"])
    assert 1 - played.summary()["win_rate"] == pytest.approx(learned["lose_probability"], abs=0.004)
    weighted = feint.solve(feint.load(GAMES / "concealment/tiny-safe-actions.yaml", alpha=1))
    same = feint.simulate(weighted, episodes=20_000)  # its totals differ only by rounding
    assert same.mean == pytest.approx(0.8414349, abs=5e-8) and "±" not in str(same)
    values = feint.report(solution, player=learned, opponent=stops["opponent"]).tables["values"]
    steps = played.totals["steps"].to_numpy()
    spread = 4 * steps.std() / len(steps) ** 0.5
    assert values["visits"].to_numpy().sum() == pytest.approx(steps.mean() + 1, abs=spread)
    with pytest.raises(feint.InputError, match="with --player learned to play"):
        feint.show(learned.save("learned").folder)
    with pytest.raises(feint.InputError, match="never overwrites"):
        ordinary.save("log.csv")


def test_a_run_that_circles_for_ever_ends():
    rows = [{"from": "a", "player": "stay", "to": "a"}, {"from": "a", "player": "go", "to": "b"}]
    average = {"a": {"stay": 0.5, "go": 0.5}}
    game = feint.concealment_game(initial="a", winning="b", average=average, transitions=rows)
    played = feint.simulate(feint.solve(game), player="prefer:stay")
    assert played.mean == math.inf and played.summary()["win_rate"] == 0


@pytest.mark.parametrize("how", SETTINGS)
def test_show_gives_distributions(how):
    shown = feint.show(solved(how))
    for name, given in (("swarm", "state"), ("observer", "observation")):
        cases = shown[name].groupby(["stage", given])
        assert list(cases.chance.first().groupby("stage").sum()) == pytest.approx([1] * 6)
        likely = cases.chance.first() > 1e-3
        assert list(cases.probability.sum()[likely]) == pytest.approx([1] * likely.sum(), abs=1e-4)
    assert list(shown["swarm"].query("stage == 0").chance.round(9).unique()) == [0.333333333]


def test_show_filters_and_compares():
    solution = solved("window").save("run")
    rows = feint.show("run", stage=1, state="forest")["swarm"]
    assert set(rows.stage) == {1} and all("forest: " in state for state in rows.state)
    assert len(feint.show("run", table="observer_policy")["observer_policy"]) == len(
        solution.observer_policy
    )
    both = feint_json("show", "run", solved("tree").save("tree").run)["tables"]["runs"]
    assert [row["observer"] for row in both] == ["window 1", "perfect recall"]
    assert both[0]["lower"] == solution.lower
    for settings, message in (
        ({"stage": 9}, "run from 0 to 5"),
        ({"state": "camp: 7"}, "did you mean 'camp: "),
        ({"table": "swam"}, "did you mean 'swarm'"),
    ):
        with pytest.raises(feint.InputError, match=message):
            feint.show("run", **settings)
    client = feint.show(feint.solve(feint.example("cyber")), state="s3")["player"].set_index(
        "action"
    )
    assert client.average.to_dict() == {"wait": 0.85, "request": 0.1, "leave": 0.05}
    assert client.probability["leave"] == 0


def test_a_swarm_report_is_exact_stands_alone_and_keeps_names_as_text():
    names = ["<script>alert(1)</script>", r"$\frac$", "=1+1", "Zoë"]
    graph = nx.DiGraph([(names[0], names[1]), (names[0], names[3]), (names[1], names[2])])
    graph.add_edge(names[2], names[3], hide=0)
    nx.set_node_attributes(graph, {name: (i, i * i) for i, name in enumerate(names[:3])}, "pos")
    solution = feint.solve(feint.swarm_game(name="<b>$x^$", agents=2, graph=graph), out="run")
    page = feint.report("run")
    text = page.path.read_text()
    assert "<script" not in text and "<b>" not in text and "&lt;script&gt;" in text
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', text)
    )
    assert set(page.figures) == {"convergence", "flows", "errors", "episode"}
    for name in page.figures:
        assert Path(f"run/report/{name}.png").read_bytes().startswith(b"\x89PNG")
        assert Path(f"run/report/{name}.pdf").read_bytes().startswith(b"%PDF")
    for file in Path("run/report").glob("*.csv"):
        with file.open() as rows:
            assert not any(cell.startswith("=") for row in csv.reader(rows) for cell in row)
    flows = {row["edge"]: row for row in page.tables["flows"].to_pylist()}
    leaving = sum(row["agents"] for edge, row in flows.items() if edge.startswith(names[0]))
    assert leaving == pytest.approx(1) == flows["Zoë->exit"]["agents"]  # the prior's mean
    assert flows["=1+1->Zoë"]["share_hidden"] == 0
    errors = page.tables["errors"].to_pandas()
    assert solution.lower <= errors.bayes.sum() <= errors.stored.sum() <= solution.upper
    assert feint.open_run("run").verify().lower == pytest.approx(solution.lower)
    with pytest.raises(feint.InputError, match="never overwrites"):
        feint.report("run", out="run/report")
    cells = ElementTree.fromstring(f"<div>{feint.show(solution)._repr_html_()}</div>").iter("td")
    assert f"{names[0]}: 1" in [cell.text for cell in cells]


@pytest.mark.mlflow
def test_a_concealment_report_joins_the_runs_mlflow_run():
    from mlflow import MlflowClient

    uri = f"sqlite:///{Path('store/mlflow.db').resolve()}"
    solution = feint.solve(feint.example("cyber"), out="run", tracking_uri=uri)
    Path("run/report").mkdir()
    done = feint_json("report", "run")
    assert done["mlflow_run_id"] == solution.mlflow_run_id
    client = MlflowClient(uri)
    logged = [file.path for file in client.list_artifacts(solution.mlflow_run_id, "report-2")]
    assert {"report-2/report.html", "report-2/roc.pdf", "report-2/player.png"} <= set(logged)
    assert client.get_run(solution.mlflow_run_id).info.status == "FINISHED"
    assert "1 run: AUC 0.927" in Path(done["page"]).read_text()


def test_reports_of_other_runs():
    patrol = feint.report(feint.solve(feint.load(GAMES / "patrol.yaml"), window=2), out="patrol")
    assert set(patrol.tables["episode"]["state"].to_pylist()) <= {"fishing", "smuggling"}
    lost = feint.solve(feint.load(GAMES / "concealment/cyber-literal.yaml"), out="lost")
    assert "No policy wins" in feint.report(lost).path.read_text()
    assert "No policy wins" in feint_command("simulate", "lost", status=2).stderr
    swept = feint.sweep("example:line", window=[1, 2], out="sweep", workers=0)
    trials = feint.report(swept.path).tables["trials"].to_pydict()
    assert trials["observer"] == ["window 1", "window 2", "perfect recall"]
    assert list(feint.show(swept.path)["trials"].observer) == trials["observer"]
    with pytest.raises(feint.InputError, match="one of the runs in sweep/trials"):
        feint.simulate(swept.path)


def texts(figure):
    from matplotlib.text import Text

    return {text.get_text() for text in figure.findobj(Text)}


def test_figures_name_their_policies():
    page = feint.report(feint.solve(feint.example("cyber")), out="page", player="prefer:request")
    assert "player: prefer:request" in texts(page.figures["player"])
    assert "player: prefer:request\nopponent: equilibrium" in texts(page.figures["roc"])


def test_a_crowded_map_names_its_streets_and_ends_and_the_episode_has_agents():
    graph = nx.MultiDiGraph()
    for node, x in enumerate([0, 10, 14, 18, 100]):
        graph.add_node(str(node), x=x, y=0)
    graph.add_edges_from([("0", "1"), ("1", "2"), ("2", "3")], name="Short Lane")
    graph.add_edge("3", "4", name="Long Road")
    prior = [{"at": {"0": 0}, "p": 0.9}, {"at": {"0": 2}, "p": 0.1}]
    game = feint.swarm_game(agents=2, graph=graph, horizon=4, start="0", goal="4", prior=prior)
    page = feint.report(feint.solve(game), out="page")
    assert {"Short Lane", "Short Lane (0)", "start", "goal"} <= texts(page.figures["flows"])
    labels = [text.get_text() for text in page.figures["flows"].axes[0].texts]
    assert labels.count("Long Road") == 2  # the street, and the goal at its end
    assert page.tables["episode"]["state"][0].as_py() == "0: 2"


def test_a_map_shows_the_part_that_matters_with_names_along_their_streets():
    from feint.experiments.reports.figures.maps import flow_map

    graph = nx.convert_node_labels_to_integers(nx.grid_2d_graph(5, 5), label_attribute="pos")
    for a, b, edge in graph.edges(data=True):
        edge["name"] = f"Avenue {a // 5}" if b == a + 1 else f"Street {a % 5}"
    graph.add_node(25, pos=(100, 4))
    graph.add_edge(14, 25, name="Long Road")
    game = feint.swarm_game(agents=1, graph=graph, horizon=9, start=0, sensors=["Long Road"])

    def drawn(edge):
        flows = pa.table({"edge": [edge], "agents": [1.0], "share_hidden": [0.0]})
        return flow_map(game, flows).axes[0]

    near, far = drawn("0->1"), drawn("14->25")
    assert near.get_xlim()[1] < 10 < 100 < far.get_xlim()[1]
    assert near.get_title() == "a part of the map, with 20 of 26 nodes" and not far.get_title()
    angles = {text.get_text(): text.get_rotation() % 180 for text in near.texts}
    assert {angles[f"Avenue {i}"] for i in range(4)} == {90}
    assert {angles[f"Street {i}"] for i in range(5)} == {0}
    (mark,) = (line for line in near.lines if line.get_marker() == "D")
    assert mark.get_xdata() == pytest.approx((2 + near.get_xlim()[1]) / 2)


def test_a_long_label_is_printed_with_its_largest_groups():
    from feint.experiments.reports.pages import cell_text

    label = ", ".join(f"node{n}: {n} (1 hidden)" for n in range(1, 30))
    assert cell_text(label, "move") == "node29: 29 (1 hidden), node28: 28 (1 hidden), ..."


def test_saving_cuts_off_no_text():
    from matplotlib.figure import Figure

    from feint.experiments.reports.figures.basics import save

    figure = Figure(figsize=(11, 2), layout="constrained")
    axes = figure.subplots()
    axes.set_yticks([0], ["123456789->87654321#step2"], size=8)
    save(figure, Path("figure.png"))
    figure.dpi = 150
    assert axes.get_yticklabels()[0].get_window_extent().x0 >= 0


@pytest.mark.parametrize(
    "keys",
    [
        {"edges": [("a", "a")], "horizon": 0, "start": "a"},
        {"edges": [("a", "b")], "prior": {"a": 0}},
        {"edges": [("a", "b"), ("a", "b"), ("b", "c"), ("a", "c")], "sensors": [("a", "c")]},
    ],
    ids=["one stage", "nobody", "parallel, long and unwatched edges"],
)
def test_reports_of_odd_graphs(keys):
    game = feint.swarm_game(agents=1, **{"prior": {"a": 1}} | keys)
    flows = feint.report(feint.solve(game), out="page").tables["flows"].to_pandas()
    assert flows.agents[flows.edge.str.startswith("a->")].sum() == pytest.approx(
        0 if "prior" in keys else 1
    )


def test_reproduce():
    page = feint.reproduce(quick=True, out="papers")
    tables = {name: table.to_pandas() for name, table in page.tables.items()}
    times = tables["swarm-figure-2"]
    assert len(times) == 15 and sorted(times.published_swarm_seconds.dropna()) == [4.5, 4.6, 186.4]
    gaps = tables["swarm-figure-3"].set_index("iteration")
    assert (
        len(gaps) == 100 and (gaps > 0).all(axis=None) and (gaps.loc[100] < gaps.loc[1] / 5).all()
    )
    aucs = [0.9277, 0.9895, 0.8722, 0.9601, 0.9913, 0.9999]
    assert list(tables["identity-figure-1"].auc) == pytest.approx(aucs, abs=0.003)
    rows = tables["identity-table-1"].set_index(["state", "source"])
    assert rows.stay["(1,0,O,O)"].to_dict() == pytest.approx(
        {"published": 0.74, "feint": 0.58}, abs=0.005
    )
    assert "Differs: the row (1,0,O,O)" in page.path.read_text()
    assert "Agrees: the row (1,0,O,C)" in page.path.read_text()
    starved = tables["identity-figure-2"].iloc[-1]
    assert (starved.kl, starved.lose_probability) == pytest.approx((0, 0.038420277))
    with pytest.raises(feint.InputError, match="did you mean 'swarm'"):
        feint.reproduce("swam")
