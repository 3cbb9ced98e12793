"""The method flow, against brute force on small swarms and against closed forms on large ones."""

import functools
import random
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from conftest import GAMES, assert_holds, feint_json
from oracles import counted

import feint
from feint.solver.core.result import Tables
from feint.solver.families import family
from feint.solver.observer.labels import Labels
from feint.solver.observer.policies.forms import stored_pair
from feint.solver.observer.policies.lotteries import Dice
from feint.solver.observer.swarm import cuts

SEEDS = range(60)
DRAWS = 200


@functools.cache
def solved(seed):
    swarm = counted.random_swarm(seed)
    return swarm, feint.solve(swarm.game(), method="flow", max_iterations=2, threads=1)


class EvenDraws:
    """In place of a generator: draws that are spread evenly, so that means are exact to 1/DRAWS."""

    def random(self, count):
        return (np.arange(count) + 0.5) / count


def stored_guesses(swarm, solution):
    """The mean of the stored observer's own guesses after each history. None may pass the cap."""
    observer = stored_pair(solution.game, solution.answer.facts(), solution.tables).observer

    @functools.cache
    def after(history):
        node, t = after(history[:-1])[1] if history[1:] else observer.start(DRAWS), len(history) - 1
        shown = Labels.single(counted.spell(swarm, t, history[-1]), DRAWS)
        guess, node = observer.step(t, node, shown, Dice(EvenDraws()))
        labels, times = np.unique(guess.tolist(), return_counts=True)
        counts = np.array([counted.counts_of(swarm, t, label) for label in labels])
        assert counts.sum(axis=1).max() <= swarm.agents and np.ptp(counts, axis=0).max() <= 1
        return times @ counts / DRAWS, node

    return lambda history: after(history)[0]


@pytest.mark.parametrize("seed", SEEDS)
def test_the_interval_holds_the_exact_value(seed):
    swarm, solution = solved(seed)
    assert_holds(solution, swarm.value())
    assert solution.verify() == pytest.approx(solution.bounds, abs=1e-9)
    assert "model" not in vars(solution.game)


@pytest.mark.parametrize("seed", SEEDS)
def test_the_bayes_observer_concedes_at_least_the_lower_bound(seed):
    swarm, solution = solved(seed)
    assert counted.earned_against_bayes(swarm, solution.tables) >= solution.lower - 1e-12


def test_no_swarm_earns_more_than_the_upper_bound_also_where_the_cap_binds(monkeypatch):
    guesses, capped, tight = cuts.guesses, set(), 0

    def watched(low, width, weight, agents, luck):
        midpoints = (np.maximum(low, 0) + np.maximum(low + width, 0) * (weight > 0)) / 2
        capped.update([seed] * bool(midpoints.sum(axis=1).max() > agents + 0.01))
        return guesses(low, width, weight, agents, luck)

    monkeypatch.setattr("feint.solver.observer.policies.cuts.guesses", watched)
    for seed in SEEDS:
        swarm, solution = solved(seed)
        earned = counted.best_response(swarm, stored_guesses(swarm, solution))
        slack = sum(map(sum, swarm.weights)) / DRAWS
        assert earned <= solution.upper + slack, seed
        tight += earned >= solution.upper - slack
    assert len(capped) >= 10 and tight >= 20


def test_the_capped_guess_keeps_the_bound_on_every_split_of_the_agents():
    """Exactly, for the mean guess: the worst y fills the nodes where an agent is worth the most."""
    rng = np.random.default_rng(0)
    for _ in range(200):
        weight, width = rng.choice([0.5, 1, 7], 5), rng.integers(0, 6, 5).astype(float)
        low, luck = np.tile(rng.integers(0, 2, 5), (1000, 1)), EvenDraws().random(1000)
        agents = int(low[0].sum() + rng.integers(0, 6))
        drawn = cuts.guesses(low.astype(float), width, weight, agents, luck)
        assert drawn.sum(axis=1).max() <= agents
        truths = low[0] + np.indices(width.astype(int) + 1).reshape(5, -1).T
        worst = (abs(truths[truths.sum(axis=1) <= agents] - drawn.mean(axis=0)) @ weight).max()
        assert worst <= weight @ width / 2 + weight.sum() / 1000


@functools.cache
def town():
    return feint.solve(feint.example("grid", side=4, agents=30, cost=0.05), max_iterations=3)


def verify_with(name, edit):
    """Edit the rows of one table. The checksums of a run folder play no part."""
    solution = town()
    rows = solution.tables[name].to_pylist()
    edit(rows)
    changed = {**solution.tables, name: pa.Table.from_pylist(rows)}
    tables = Tables({key: functools.partial(iter, [table]) for key, table in changed.items()})
    return family(solution.game).verify(solution.game, solution.summary(), tables)


def hiding_row(rows):
    return next(row for row in rows if "(1 hidden)" in row["move"] and ": 1 (" not in row["move"])


def replace_in_move(old, new):
    def edit(rows):
        row = hiding_row(rows)
        row["move"] = row["move"].replace(old, new, 1)

    return edit


@pytest.mark.parametrize(
    ("name", "edit", "problem"),
    [
        ("observer_cuts", lambda rows: rows.pop(len(rows) // 2), "do not add up"),
        ("observer_cuts", lambda rows: rows.append(rows[-1]), "do not add up"),
        ("observer_cuts", lambda rows: rows[-1].update(sign=-1, ignored=0.0), "do not add up"),
        ("observer_cuts", lambda rows: rows[-1].update(edge_stage=99), "no such edge"),
        ("observer_cuts", lambda rows: rows[-1].update(ignored=1.5), "part ignored"),
        ("observer_cuts", lambda rows: [row.update(share=1.5) for row in rows], "more than 1"),
        ("observer_potentials", lambda rows: rows.pop(), "one potential for each"),
        ("observer_potentials", lambda rows: rows[3].update(potential=np.nan), "not a number"),
        ("swarm_policy", replace_in_move("(1 hidden)", "(2 hidden)"), "hides more"),
        ("swarm_policy", replace_in_move(" (1 hidden)", ""), "shows another"),
        ("swarm_policy", replace_in_move(": ", ": 1"), "no such move"),
        ("swarm_policy", lambda rows: rows.pop(len(rows) // 2), "no move for a state|sum to 1"),
        ("swarm_transitions", lambda rows: rows.pop(len(rows) // 2), "no next node|sum to 1"),
        ("occupancy", lambda rows: rows.pop(len(rows) // 2), "not the occupancy"),
    ],
)
def test_verify_refuses_a_tampered_table(name, edit, problem):
    with pytest.raises(feint.VerificationError, match=problem):
        verify_with(name, edit)


def test_verify_refuses_beliefs_that_play_does_not_lead_to():
    def tilt(rows):
        first = next(i for i, row in enumerate(rows) if row["probability"] == 0.5)
        rows[first]["probability"], rows[first + 1]["probability"] = 0.4, 0.6

    with pytest.raises(feint.VerificationError, match="proportions of its belief"):
        verify_with("swarm_beliefs", tilt)


@pytest.mark.parametrize("change", [-3.0, 3.0])
def test_a_tampered_potential_cannot_lower_the_bound(change):
    assert verify_with("observer_potentials", lambda rows: None) == pytest.approx(town().bounds)
    uppers = [
        verify_with("observer_potentials", lambda rows, i=i: shift(rows[i], change)).upper
        for i in range(0, len(town().tables["observer_potentials"]), 5)
    ]
    assert min(uppers) >= town().upper - 1e-9 and max(uppers) > town().upper + 1


def shift(row, change):
    row["potential"] += change


def test_a_run_folder_with_any_potential_changed_fails():
    town().save("run")
    rows = pq.read_table("run/observer_potentials.parquet").to_pylist()
    shift(rows[7], -1e-3)
    pq.write_table(pa.Table.from_pylist(rows), "run/observer_potentials.parquet")
    with pytest.raises(feint.VerificationError):
        feint.open_run("run").verify()


@pytest.mark.parametrize(("agents", "hide"), [(301, 1), (299, 3)])
def test_a_line_with_hundreds_of_agents_has_its_closed_form(agents, hide):
    """Totals n and n + hide pair up all the start states, and are hide / 2 from their middle."""
    solution = feint.solve(feint.example("line", agents=agents, hide=hide), method="flow")
    assert solution.status == "converged"
    assert_holds(solution, 5 * hide / 2)
    solution.verify()


def test_a_hundred_thousand_agents_on_two_roads():
    """Each of two nodes is off by half of what its road can hide."""
    edges = [("a", "b"), ("a", "c"), ("b", "d"), ("c", "d")]
    game = feint.swarm_game(agents=100_000, hide=700, edges=edges, prior={"a": "all"})
    solution = feint.solve(game)
    assert (solution.method, solution.status) == ("flow", "converged")
    assert_holds(solution, 700)
    solution.verify()
    with pytest.raises(feint.TooLargeError, match=r"at most 1,000 agents.*by the method flow"):
        feint.solve(game, window=1)


def test_names_with_punctuation():
    names = "a, b: 1", 'c->"d"', "e|#", "nothing"
    edges = [(names[0], x) for x in names[1:3]] + [(x, names[3]) for x in names[1:3]]
    solution = feint.solve(
        feint.swarm_game(agents=40, edges=edges), method="flow", max_iterations=3
    )
    assert solution.verify() == pytest.approx(solution.bounds)
    assert feint.simulate(solution, observer="bayes").mean >= solution.lower - 0.2


def test_what_it_refuses():
    with pytest.raises(feint.InputError, match="flow takes no losses"):
        feint.solve(feint.example("mesh", loss=0.1), method="flow")
    with pytest.raises(feint.TooLargeError, match="with no losses, any number of agents"):
        feint.solve(feint.example("mesh", loss=0.1, lanes=6, agents=60))
    many_starts = feint.swarm_game(agents=500, edges=[(x, "end") for x in "abcdef"])
    with pytest.raises(feint.TooLargeError, match=r"2.3e13 start states.*give a 'prior'"):
        feint.solve(many_starts)
    with pytest.raises(feint.TooLargeError, match="by the method flow"):
        feint.solve(feint.example("grid"), window=1)
    with pytest.raises(feint.TooLargeError, match="needs every move listed"):
        feint.simulate(town(), swarm="uniform")


def test_it_stalls_with_a_reason_and_says_what_the_gap_means():
    solution = feint.solve(feint.load(GAMES / "mesh2-h3-n3.yaml"), method="flow")
    assert (solution.status, solution.lower) == ("stalled", pytest.approx(4))
    assert "more time is unlikely to help" in solution.reason
    assert "The gap is not rounding" in str(solution)


def test_twins_that_part_at_a_bottleneck_toss_again():
    """One coin earns 4.5 here, and the value is 5.5."""
    game = feint.load(GAMES / "terrain-h4-n3.yaml")
    assert feint.solve(game, method="flow", max_iterations=6).lower > 5.2


def test_a_large_swarm_is_stepped_as_the_manual_says():
    solution, totals = town(), []
    rules, swarm, observer = solution.rules, solution.swarm_player(1), solution.observer_player(1)
    for _ in range(20):
        (state,), total = rules.prior, 0
        for stage in range(rules.horizon + 1):
            name, observation = swarm.step(state)
            move, guess = rules.moves(stage, state)[name], observer.step(observation)
            assert move.observation == observation
            total += rules.payoffs(stage, state)[guess] + move.reward
            state = next(iter(move.next_states), None)
        totals.append(total)
        swarm.reset(), observer.reset()
    assert solution.lower - 3 <= np.mean(totals) <= solution.upper + 3
    assert "r0c0->r0c1: 31" not in rules.moves(0, "r0c0: 30")
    assert "model" not in vars(solution.game)


def test_the_observer_answers_what_no_swarm_could_show():
    solution, rng = town(), random.Random(0)
    observer = solution.observer_player(0)
    for layer in solution.game.layers:
        guess = observer.step(", ".join(f"{leg}: {rng.randint(1, 40)}" for leg in layer.legs))
        assert sum(n for n, _ in counted.parse(guess).values()) <= 30


@pytest.mark.parametrize(
    "label",
    ["banana", "r0c0->r0c1:5", "r0c0->r0c1: 99999999999", "r0c0->r0c1: 1, r0c0->r0c1: 2", None],
)
def test_a_mistyped_observation_is_refused(label):
    with pytest.raises(feint.InputError, match="stage 0 has no such observation"):
        town().observer_player(0).step(label)


def test_only_a_legal_guess_has_a_payoff():
    payoffs = town().rules.payoffs(0, "r0c0: 30")
    assert payoffs["r0c0: 28"] == 2
    assert not any(guess in payoffs for guess in ("junk", "r0c0:5", "r0c0: 31"))


def test_many_start_states_are_packed_in_little_memory():
    """On one unwatched edge, the best guess is the median: the value is 2 E|x − N/2|."""
    agents, edges = 30_000, [["a", "b"]]
    game = feint.swarm_game(agents=agents, edges=edges, sensors=[])
    feint.solve(feint.swarm_game(agents=9, edges=edges), method="flow", max_iterations=1)
    tracemalloc.start()
    solution = feint.solve(game, method="flow", max_iterations=3, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < solution.size["bytes"]
    assert solution.lower <= 2 * abs(np.arange(agents + 1) - agents / 2).mean() <= solution.upper
    solution.verify()


def test_show_simulate_and_report_split_the_value():
    solution = town()
    shown, played = feint.show(solution), feint.simulate(solution, observer="bayes")
    error, costs, total = shown["earnings"]["lower"]
    assert total == solution.lower == pytest.approx(error + costs)
    for part, column in ((error, "payoff"), (costs, "reward")):
        assert sum(played.steps[column].to_pylist()) / 1000 == pytest.approx(part, rel=0.02)
    routes = shown["routes"]
    assert routes["agents"].sum() == pytest.approx(30)
    assert routes["agents"] @ routes["cost"] == pytest.approx(-costs)
    assert routes["route"].str.match(r"r0c0.* > r3c3").all()
    page = feint.report(solution, out="page")
    assert {"earnings", "routes", "flows"} <= set(page.tables) and "flows" in page.figures


def test_auto_runs_flow_before_a_slow_exact_method_and_resumes_from_either():
    game = feint.load(GAMES / "mesh2-h20-n3.yaml")
    first = feint.solve(game, time_limit=0, out="run")
    assert (first.method, first.settings["method"]) == ("flow", "belief")
    assert first.lower > 10
    first.verify()
    later = feint.resume("run", gap=0.1, time_limit=200)
    assert later.status == "converged" and "belief" in later.method
    assert later.lower >= first.lower and later.verify() == pytest.approx(later.bounds)
    assert_holds(later, 23.1252, 1e-4)


@pytest.mark.ray
@pytest.mark.mlflow
def test_on_ray_actors_it_finds_what_threads_do():
    flags = "example:grid", "--set", "side=4", "--set", "agents=30", "--set", "cost=0.05"
    result = feint_json("solve", *flags, "--max-iterations", "3", "--workers", "2")
    assert (result["lower"], result["upper"]) == pytest.approx(town().bounds)
    assert result["mlflow_run_id"] and feint_json("verify", result["run"])["lower"]
