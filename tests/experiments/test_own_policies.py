"""Users' own policies and runs of neighbouring games, against closed forms and enumeration."""

import random
from collections import defaultdict
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
import yaml
from conftest import GAMES, feint_json

import feint
from feint.solver.core.places import Place

PATROL = yaml.safe_load((GAMES / "patrol.yaml").read_text())
FORK = [("s", "a"), ("s", "b"), ("a", "t"), ("b", "t")]
exactly = lambda value: pytest.approx(value, abs=1e-9)  # noqa: E731


@cache
def patrol(**settings):
    return feint.solve(feint.load(GAMES / "patrol.yaml"), gap=1e-7, **settings)


def fork(method="lp", **keys):
    """One agent that hides goes by a or by b, so the observer errs by 1 at stage 1."""
    keys = {"agents": 1, "edges": FORK, "prior": {"s": "all"}} | keys
    return feint.solve(feint.swarm_game(**keys), method=method, time_limit=20)


def enumerated(swarm, observer=None):
    """Each stage's expected payoff and reward in the patrol game. No observer means Bayes's."""
    payoff = {(row["state"], row["guess"]): row["value"] for row in PATROL["payoffs"]}
    mass, stages = {((), "fishing"): 2 / 3, ((), "smuggling"): 1 / 3}, []
    for t in range(5):
        ahead, seen, reward = defaultdict(float), defaultdict(list), 0
        for (past, state), chance in mass.items():
            for row in (row for row in PATROL["moves"] if row["from"] == state):
                odds = {"3/4": 0.75, "1/4": 0.25}.get(row.get("p"), row.get("p", 1))
                p = chance * swarm(t, state, past).get(row["move"], 0) * odds
                if p:
                    ahead[(*past, row["shows"]), row["to"]] += p
                    seen[*past, row["shows"]].append((state, p))
                    reward += p * row.get("reward", 0)
        paid = 0
        for (*past, now), states in seen.items():
            pays = {g: sum(p * payoff[s, g] for s, p in states) for g in ("ignore", "board")}
            guesses = observer(t, now, tuple(past)) if observer else {min(pays, key=pays.get): 1}
            paid += sum(p * pays[guess] for guess, p in guesses.items())
        mass, stages = ahead, [*stages, (paid, reward)]
    return stages


def total(*policies):
    return sum(map(sum, enumerated(*policies)))


def wary(stage, state, seen):
    sprint = 0.2 if state == "fishing" else 0.3 if "fast" in seen[-1:] else 0.9
    return {"sprint": sprint, "drift": 1 - sprint}


def counting(stage, observation, seen):
    board = (*seen, observation).count("fast") / (stage + 1)
    return {"board": board, "ignore": 1 - board}


def stored(table, given, choice):
    """A policy over whole histories, from a run's table."""
    odds = defaultdict(dict)
    for row in table.to_pylist():
        odds[row["stage"], row["memory"], row[given]][row[choice]] = row["probability"]
    return lambda t, x, seen: odds[t, " | ".join(seen) or "none", x]


def assert_earns(played, value):
    assert played.exact == exactly(value)
    assert abs(played.mean - value) <= 2 * played.ci95 + 1e-9


def test_functions_earn_what_enumeration_says():
    run = patrol(method="lp")
    observer = stored(run.observer_policy, "observation", "guess")
    assert_earns(feint.simulate(run, swarm=wary, observer=counting), total(wary, counting))
    assert_earns(feint.simulate(run, swarm=wary, observer="bayes"), total(wary))
    swarm = stored(run.swarm_policy, "state", "move")
    assert_earns(feint.simulate(run, observer=counting), total(swarm, counting))
    played = feint.simulate(run, swarm=wary)
    assert_earns(played, total(wary, observer))
    assert played.against_bayes["exact"] == exactly(total(wary))
    assert "swarm wary against observer equilibrium" in played.lines[0]
    assert "does not adapt to this swarm" in str(played) and "the Bayes observer" in str(played)


@pytest.mark.parametrize("settings", [{"method": "lp"}, {"method": "belief"}])
def test_a_run_guarantees_its_bounds_against_any_policy(settings):
    run = patrol(**settings)
    assert run.lower <= feint.simulate(run, observer="bayes").exact + 1e-9 <= run.upper + 2e-9
    assert feint.simulate(run, swarm=wary).exact <= run.upper
    assert feint.simulate(run, observer=counting).exact >= run.lower


def test_tables_play_as_the_functions_that_they_spell():
    run = patrol(method="lp")
    Path("wary.csv").write_text(
        "State;Memory;Move;p\nfishing;;sprint;20%\nfishing;;drift;0,8\nsmuggling;;sprint;0,9\n"
        "smuggling;;drift;0,1\nsmuggling;fast;sprint;0,3\nsmuggling;fast;drift;0,7\n"
    )
    assert_earns(feint.simulate(run, swarm="wary.csv", observer="bayes"), total(wary))
    rows = [(None, "slow", "ignore"), (None, "fast", "board"), (2, "slow", "board")]
    frame = pd.DataFrame(rows, columns=["stage", "observation", "guess"])
    rule = lambda t, o, _: {"board" if o == "fast" or t == 2 else "ignore": 1}  # noqa: E731
    assert_earns(feint.simulate(run, swarm=wary, observer=frame), total(wary, rule))
    own = feint.simulate(run, swarm=run.swarm_policy, observer=run.observer_policy)
    assert own.exact == pytest.approx(run.lower, abs=1e-6)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("fishing,drift,1", r"no row for the state 'smuggling' at stage 0"),
        ("fishing,drift,0.5", r"row 1 below the header.*sum to 0.5"),
        ("fishing,drift,0.5\nfishing,drift,0.5", r"row 2 below.*two rows"),
        ("fishng,drift,1", r"row 1 below.*did you mean 'fishing'"),
        ("fishing,drift,-1", r"give a probability"),
    ],
)
def test_a_wrong_table_is_refused(rows, message):
    Path("own.csv").write_text(f"state,move,probability\n{rows}\n")
    with pytest.raises(feint.InputError, match=message):
        feint.simulate(patrol(method="lp"), swarm="own.csv")


def test_a_function_that_draws_for_itself_is_played_but_not_weighed():
    run, rng = patrol(method="lp"), random.Random(0)

    def drawing(stage, state, seen):
        return "sprint" if rng.random() < wary(stage, state, seen)["sprint"] else "drift"

    played = feint.simulate(run, swarm=drawing, observer=counting, episodes=2000)
    assert played.exact is None and abs(played.mean - total(wary, counting)) < 2 * played.ci95
    assert "odds are unknown" in str(feint.simulate(run, swarm=drawing))
    with pytest.raises(feint.InputError, match="different answers at stage 0"):
        feint.simulate(run, swarm=drawing, observer="bayes")


def test_a_move_that_the_solver_drops_is_still_legal():
    moves = [
        {"from": "x", "move": name, "shows": "same", "to": to, "reward": reward}
        for name, to, reward in [("away", "y", 0), ("cheap", "x", -1), ("dear", "x", -3)]
    ] + [{"from": "y", "move": "dear", "shows": "same", "to": "y", "reward": -5}]
    payoffs = [{"state": x, "guess": "g", "value": 0} for x in "xy"]
    run = feint.solve(feint.observer_game(horizon=2, prior={"x": 1}, moves=moves, payoffs=payoffs))
    assert_earns(feint.simulate(run, swarm=lambda t, x: "dear"), -9)
    assert_earns(feint.simulate(run, swarm="shortest-path"), -2)
    with pytest.raises(feint.InputError, match=r"stage 1, in the state 'y', the move 'away' is il"):
        feint.simulate(run, swarm=lambda t, x: "away")


def by_a(share):
    """All agents hide as far as they can, and so often go by a."""

    def swarm(stage, state, rules):
        ((node, agents),) = state.items()
        moves = [
            {x: (agents, min(way.hide, agents))} for x, way in rules.edges(stage)[node].items()
        ]
        return list(zip(moves, (share, 1 - share), strict=True)) if node == "s" else moves[0]

    return swarm


@pytest.mark.parametrize(("method", "agents"), [("lp", 1), ("belief", 1), ("flow", 2000)])
def test_a_swarm_of_any_size_plays_counts(method, agents):
    run = fork(method, agents=agents, hide=agents)
    played = feint.simulate(run, swarm=by_a(0.8), episodes=300)
    assert played.against_bayes["exact"] == exactly(2 * 0.2 * agents)  # it guesses a
    guesses = [{"s": agents}, f" b :{agents}", {f"t: {agents}": 1}]
    played = feint.simulate(run, swarm=by_a(0.8), observer=lambda t, o: guesses[t], episodes=300)
    assert_earns(played, 2 * 0.8 * agents)


@pytest.mark.parametrize(
    ("move", "reason"),
    [
        ("s->t: 2", "no agent can take s->t at this stage; use s->a, s->b"),
        ("s->a: 1", "s has 2 of the agents, and it sends 1"),
        ({("s", "a"): 3}, "s has 2 of the agents, and it sends 3"),
        ({"s->a": (2, 2)}, "hides 2 on s->a, where at most 1"),
        ("s->a: 1, s->a: 1", "twice"),
        ({"s->a: 2": 1 - 1e-9, "s->b: 1": 1e-9}, "it sends 1"),  # no episode would draw it
    ],
)
def test_an_illegal_move_is_refused_with_its_stage_and_state(move, reason):
    onward = lambda t, x: by_a(1)(t, x, run.rules) if t else move  # noqa: E731
    run = fork(agents=2)
    with pytest.raises(feint.InputError, match=f"at stage 0, in the state 's: 2'.*{reason}"):
        feint.simulate(run, swarm=onward)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda t, o: "t: 1", "stage 0, after the observation 'nothing'.*no agent can be at t"),
        (lambda t, o: {"s": 2}, "places 2 agents, and the game has at most 1"),
        (lambda t, o: {"s": 0.5}, "give a whole number"),
        (lambda t, o: {"s: 1": 0.5}, "sum to 0.5"),
        (lambda t, o: None, "neither a label nor"),
        (lambda t, o: 1 / 0, "at stage 0.*raised ZeroDivisionError"),
        (lambda o: "s: 1", r"must take \(stage, observation\)"),
    ],
)
def test_a_wrong_observer_is_refused(function, message):
    with pytest.raises(feint.InputError, match=message):
        feint.simulate(fork(), swarm=by_a(0.5), observer=function)


def test_the_shortest_path_is_the_cheapest_and_then_the_earliest():
    costs = {("s", "t"): 0.7, ("s", "a"): 0.1, ("a", "t"): 0.2, ("s", "b"): 0, ("b", "a"): 0.1}
    edges = [{"from": x, "to": y, "cost": cost} for (x, y), cost in costs.items()]
    run = fork(agents=2, edges=edges, horizon=4, start="s", goal="t")
    played = feint.simulate(run, swarm="shortest-path", observer="bayes")
    moves = ["s->a: 2", "a->t: 2", "t->t: 2", "t->t: 2", "t->exit: 2"]
    assert played.steps["move"].to_pylist()[:5] == moves
    assert played.ci95 == 0 and "earns -0.6 in every episode" in played.lines[0]


def test_losses_follow_the_binomial_whatever_the_move():
    """The solver lists only the cheaper of two unwatched edges. Nobody sees who is lost."""
    edges = [{"from": "s", "to": "t", "loss": 0.25, "cost": cost} for cost in (1, 2)]
    run = fork(agents=2, edges=edges, sensors=[])
    swarm = lambda t, x: {"t->exit": x["t"]} if t else "s->t#2: 2"  # noqa: E731
    assert_earns(feint.simulate(run, swarm=swarm, observer="bayes"), -4 + 2 * 0.25)


@pytest.mark.parametrize("method", ["lp", "belief", "flow"])
def test_a_swarm_that_is_wrong_about_the_sensors(method):
    """It sees no need to hide, so one sensor tells which way it went."""
    blind, watched = fork(method, sensors=[]), fork(method, edges=FORK[::-1], sensors=[("s", "a")])
    played = feint.simulate(watched, swarm=blind)
    assert played.against_bayes["exact"] == 0 and watched.upper == pytest.approx(1, abs=1e-3)
    assert "differs in graph, sensors" in str(played)
    careful = feint.simulate(blind, swarm=watched, observer="bayes")
    assert careful.exact == pytest.approx(1, abs=1e-3)
    assert set(careful.steps["observation"].to_pylist()) == {"nothing"}
    unaware = feint.simulate(watched, observer=blind, episodes=2000)
    assert abs(unaware.mean - 1) <= 2 * unaware.ci95 + 1e-3
    with pytest.raises(feint.InputError, match="sensors that this game lacks, on s->a at stage 0"):
        feint.simulate(blind, observer=watched)
    with pytest.raises(feint.InputError, match=r"stage 0, in the state 's: 1'.*at most 0 can hide"):
        feint.simulate(fork(hide=0), swarm=watched)
    with pytest.raises(feint.InputError, match="no plan for the state 's: 2' at stage 0"):
        feint.simulate(fork(agents=2), swarm=blind)


def test_a_swarm_that_is_wrong_about_the_prior_the_costs_and_what_it_shows():
    run = patrol(method="lp")
    moves = [
        row | {"reward": 0, "shows": "fast" if row["move"] == "drift" else "slow"}
        for row in PATROL["moves"]
    ]
    game = feint.load(GAMES / "patrol.yaml", moves=moves, prior={"fishing": 0.5, "smuggling": 0.5})
    other = feint.solve(game, method="lp")
    believed, swap = stored(other.swarm_policy, "state", "move"), {"slow": "fast", "fast": "slow"}
    value = total(lambda t, x, seen: believed(t, x, [swap[o] for o in seen]))
    assert_earns(feint.simulate(run, swarm=other, observer="bayes"), value)
    with pytest.raises(feint.InputError, match="of the kind 'swarm'"):
        feint.simulate(run, swarm=fork())


def test_the_command_line_takes_a_file_and_keeps_stdout_for_the_result():
    patrol(method="lp").save("run")
    Path("own.py").write_text("def calm(stage, state):\n    print(state)\n    return 'drift'\n")
    done = feint_json("simulate", "run", "--swarm", "own.py:calm", "--episodes", 10)
    assert done["against_bayes"]["exact"] == exactly(total(lambda *_: {"drift": 1}))
    for reference, message in (("own.py:clam", "did you mean 'calm'"), ("own.py", "own.py:NAME")):
        with pytest.raises(feint.InputError, match=message):
            feint.simulate("run", swarm=reference)


def sections(run):
    return {part.name: part for part in run.presenter().sections(Place("report"), {})}


@pytest.mark.parametrize("most", [10**6, 1500, 0])
def test_errors_are_exact_as_far_as_they_can_be_and_never_in_the_wrong_order(monkeypatch, most):
    monkeypatch.setattr("feint.experiments.reports.observer._MOST_EXACT", most)
    run = patrol(window=1)
    swarm = stored(run.swarm_policy, "state", "move")
    observer = stored(run.observer_policy, "observation", "guess")
    forgetful = [lambda t, x, seen, f=f: f(t, x, ()) for f in (swarm, observer)]
    errors = sections(run)["errors"].table.to_pandas()
    for key, policies in (("stored", forgetful), ("bayes", forgetful[:1])):
        paid = [payoff for payoff, _ in enumerated(*policies)]
        assert (abs(errors[key] - paid) <= 2 * errors[f"{key}_ci95"] + 1e-6).all()
    assert (errors.bayes <= errors.stored).all()
    assert errors.bayes_ci95.any() == (most < 10**6)


def test_beliefs_follow_bayes_rule():
    """A coin that is fair or has two heads. Each head in a row halves the odds that it is fair."""
    game = feint.observer_game_from_functions(
        horizon=29,
        prior={"fair heads": 0.05, "fair tails": 0.05, "loaded heads": 0.9},
        moves=lambda t, x: ["toss"],
        shows=lambda t, x, move: x.split()[1],
        transition=lambda t, x, move: {"fair heads": 0.5, "fair tails": 0.5} if "fair" in x else x,
        guesses=["fair", "loaded"],
        payoff=lambda t, x, guess: float(guess not in x),
    )
    part = sections(feint.solve(game, window=1))["beliefs"]
    loaded = part.table.to_pandas().query("state == 'loaded heads'")
    assert list(loaded.belief) == exactly([0.9 / (0.9 + 0.05 / 2**t) for t in range(30)])
    assert loaded.is_true.all() and "The first 25 of 30 stages" in part.figure.axes[0].get_title()


def test_digests_drop_the_solvers_residue_but_not_what_the_prior_makes_rare():
    edges = [{"from": x, "to": y} for x, y in FORK] + [{"from": "s", "to": "c", "cost": 1.5}]
    prior = [{"at": {"s": 1}, "p": 1 - 1e-6}, {"at": {"s": 0}, "p": 1e-6}]
    run = fork("regret", edges=[*edges, {"from": "c", "to": "t"}], prior=prior)
    assert any("c" in move for move in run.swarm_policy["move"].to_pylist())
    shown = feint.show(run)
    assert not shown["swarm"].move.str.contains("c").any()
    assert set(shown["routes"].route) == {"s > a > t", "s > b > t"}
    assert list(shown["swarm"].query("state == 'empty'").chance) == exactly([1e-6] * 3)
    assert shown["earnings"].lower.iloc[-1] == run.lower
    edges = [edge for i in range(120) for edge in (("s", f"a{i}"), (f"a{i}", "t"))]
    wide = feint.show(fork("regret", edges=edges), table="routes")["routes"]
    assert wide.route.iloc[-1] == "all other routes" and wide.agents.sum() == exactly(1)
    words = " ".join(sections(run)["flows"].words)
    assert "exact" not in words and "optimal" not in words and "may do as well" in words
