"""Evaluating policies, learning an opponent, and detecting an attacker."""

import json
import math
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from conftest import feint_command, feint_json
from oracles.concealment import Toy, nested, random_toy
from scipy.stats import binom

import feint
from feint.solver.concealment.results.answer import meaning
from feint.solver.families import family

GREEDY = 0.5 * 0.7 * 0.1 * 0.5  # the chance that an average client makes the greedy one's run
STOPPING = "prefer:stop=0.2"  # the pursuer of the paper's §7.3


def play_runs(toy, opponent, runs, seed):
    rng, rows = np.random.default_rng(seed), []

    def pick(odds):
        return list(odds)[rng.choice(len(odds), p=list(odds.values()))]

    for run in range(runs):
        state = "s0"
        while state in toy.moves:
            action, reply = pick(toy.average[state]), pick(opponent[state])
            rows.append((run, len(rows), state, action, reply))
            state = pick(toy.moves[state][action][reply])
    return pd.DataFrame(rows, columns=["run", "step", "state", "player", "opponent"])


def uniform(toy):
    return {s: dict.fromkeys(toy.replies(s), 1 / len(toy.replies(s))) for s in toy.moves}


def test_a_defender_sees_what_each_server_costs_honest_clients():
    Path("accept.csv").write_text(
        "state,action,p\n" + "".join(f"s{i},accept,1\n" for i in (1, 3, 4, 5))
    )
    servers = [f"--opponent={name}" for name in ("accept.csv", "uniform", "equilibrium")]
    results = feint_json("evaluate", "example:cyber", *servers, "--out", "report")["results"]
    assert [row["kl"] for row in results] == pytest.approx([0.557, 0.960, 1.933], abs=5e-4)
    refused = [
        sum(r["share"] for r in row["average_players"]["replies"] if r["opponent"] == "reject")
        for row in results
    ]
    assert refused[0] == 0 < refused[1] < refused[2] == pytest.approx(0.5, abs=0.03)
    assert pd.read_parquet("report/results.parquet")["kl"].tolist() == [r["kl"] for r in results]


@pytest.mark.parametrize("alpha", [None, 2])
@pytest.mark.parametrize("seed", range(12))
def test_best_responses_agree_with_the_oracle(seed, alpha):
    toy, rng = random_toy(seed, alpha=alpha), np.random.default_rng(seed)
    sure, player, opponent = toy.regions()[1], {}, uniform(toy)
    for s in toy.moves:
        actions = (seed % 2 and toy.within(s, sure)) or [a for a, p in toy.average[s].items() if p]
        player[s] = dict(zip(actions, rng.dirichlet(np.ones(len(actions))), strict=True))
    *others, pair, worst = feint.evaluate(toy.game(), player=player, opponent=opponent)["results"]
    assert (pair["kl"], pair["win_probability"]) == pytest.approx(toy.meet(player, opponent))
    ordinary = toy.meet(toy.average, opponent)[1]
    assert pair["average_players"]["win_probability"] == pytest.approx(ordinary)
    outcomes = [toy.meet(player, pure) for pure in toy.pure_opponents()]
    least = min(win for _, win in outcomes)
    most = max(kl + (alpha or 0) * (1 - win) for kl, win in outcomes)
    if alpha is None and least < 1 - 1e-9:
        assert worst["value"] is None and worst["win_probability"] == pytest.approx(least)
    else:
        assert worst["value"] == (None if most > 1e6 else pytest.approx(most))
    if (value := toy.against(opponent).values()["s0"]) < math.inf:
        assert others[0]["value"] == pytest.approx(value, abs=1e-7)


def test_policies_that_give_themselves_away_or_never_end():
    toy = Toy(
        {"s0": {"stay": {"b": {"s0": 1}}, "go": {"b": {"win": 1}}, "fly": {"b": {"win": 1}}}},
        {"s0": {"stay": 0.5, "go": 0.5}},
    )
    report = feint.evaluate(toy.game(), player=["prefer:stay", "prefer:fly", "average"])
    found = [(row["kl"], row["win_probability"]) for row in report["results"]]
    assert found == [(None, 0), (None, 1), (0, 1)]
    assert feint.detect(toy.game(), player="prefer:stay", samples=1000)["tests"][0]["auc"] == 1


def test_learning_the_pursuer():
    game = feint.example("pursuit", can_stop=True)
    blind = feint.learn(game, opponent=STOPPING, runs=100_000, samples=300_000)
    assert blind["optimal_kl"] == pytest.approx(0.404821741, abs=1e-9)
    assert blind["average_lose_probability"] == pytest.approx(0.038420277, abs=1e-9)
    assert (blind["known_states"], blind["kl"]) == (0, 0)
    assert blind["lose_probability"] == pytest.approx(blind["average_lose_probability"])
    stored = feint.evaluate(game, player=blind.save("blind").folder, opponent=STOPPING)
    assert stored["results"][1]["kl"] == 0
    sharp = feint.learn(game, opponent=STOPPING, runs=1_000_000, samples=1000)
    assert sharp["kl"] == pytest.approx(0.404821741, abs=0.01) and sharp["lose_probability"] < 1e-3
    again, other = (feint.learn(game, opponent=STOPPING, seed=seed) for seed in (0, 1))
    assert again.summary() == feint.learn(game, opponent=STOPPING).summary() != other.summary()


def test_learning_from_a_log_switches_on_entering_an_unknown_state():
    moves = {
        "s0": {
            "on": {"l": {"s1": 0.2, "s0": 0.4, "win": 0.4}, "r": {"win": 1}},
            "off": {"l": {"lose": 1}, "r": {"lose": 1}},
        },
        "s1": {"on": {"l": {"s0": 1}}, "off": {"l": {"lose": 1}}},
    }
    toy = Toy(moves, {"s0": {"on": 0.5, "off": 0.5}, "s1": {"on": 0.75, "off": 0.25}})
    log = play_runs(toy, uniform(toy), 200, seed=1)
    terms = {"epsilon": 0.5, "lose": 0.001, "delta": 0.1, "steps": 2, "beta": 0.6}
    report = feint.learn(toy.game(), log=log, samples=100, opponent="uniform", **terms)
    left = (log.query("state == 's0'").opponent[:100] == "l").mean()
    assert nested(report.tables["opponent_estimate"]) == {
        "s0": {"l": left, "r": pytest.approx(1 - left)}
    }
    assert nested(report.tables["learned_policy"]) == {"s0": {"on": 1}}
    wins = toy.meet(toy.average, uniform(toy))[1]  # from s0, once the switch has been made
    assert report["kl"] == pytest.approx(math.log(2) / 0.8)
    assert report["lose_probability"] == pytest.approx(0.1 / 0.8 * (1 - 0.75 * wins))
    stored = feint.evaluate(toy.game(), player=report.save("learned").folder, opponent="uniform")
    assert stored["results"][1]["lose_probability"] == report["lose_probability"]
    with pytest.raises(feint.InputError, match="never overwrites"):
        report.save("learned")


def test_the_guarantee_follows_the_papers_formulas():
    game = feint.example("cyber")
    report = feint.learn(game, opponent="uniform", lose=0.001, steps=20, beta=0.7, epsilon=0.5)
    terms, c_max = report["guarantee"], math.log(10)
    m = 4 * c_max**2 * 20**4 * (2 * math.log(2) * 3 + math.log(2 * 10 / 0.05)) / 0.3**4 / 0.5**2
    w = (1.933228 + math.log(2) + 0.5) / 0.001
    assert terms["log10_m"] == pytest.approx(math.log10(m))
    assert terms["log10_n"] == pytest.approx((2 * w + math.log(math.log(80) / 2)) / math.log(10))
    assert terms["contraction_allowed"] == pytest.approx(0.7 - 0.5 * 0.3**2 / (c_max * 20))
    assert terms["contraction_holds"] and 0 < terms["contraction"] < terms["least_beta"] < 0.7
    short = feint.learn(game, opponent="uniform", steps=1, beta=0.7)["guarantee"]
    assert short["contraction"] == pytest.approx(1) and not short["contraction_holds"]
    assert feint.learn(game, opponent="uniform")["guarantee"]["contraction_holds"]


@pytest.mark.parametrize(
    ("player", "opponent", "aucs"),
    [
        ("equilibrium", "equilibrium", [0.9277, 0.9895]),
        ("equilibrium", "uniform", [0.8722, 0.9601]),
        ("prefer:request", "equilibrium", [1 - GREEDY / 2, 1 - GREEDY**2 / 2]),
    ],
)
def test_the_cyber_games_roc(player, opponent, aucs):
    report = feint.detect(feint.example("cyber"), player=player, opponent=opponent, runs=[1, 2])
    for test, auc in zip(report["tests"], aucs, strict=True):
        assert test["auc"] == pytest.approx(auc, abs=5e-5 + test["auc_ci95"])
        assert test["auc_ci95"] < 5e-4
    assert len(report.plot().axes[0].lines) == 3


@pytest.mark.parametrize("samples", [1000, None])
def test_scores_are_right_whether_paths_are_followed_or_sampled(samples):
    """A run of n waits has the chance 0.1 * 0.9^n from the attacker, and 0.2 * 0.8^n otherwise."""
    rules = {"s0": {"wait": {"b": {"s0": 1}}, "go": {"b": {"win": 1}}}}
    game = Toy(rules, {"s0": {"wait": 0.8, "go": 0.2}}).game()
    (test,) = feint.detect(game, player="prefer:wait=0.9", samples=samples)["tests"]
    longer, tied = 0.2 * 0.9 / (1 - 0.72), 0.2 * 0.1 / (1 - 0.72)
    rounding = 1e-5  # of the scores
    assert test["auc"] == pytest.approx(longer + tied / 2, abs=2 * test["auc_ci95"] + rounding)
    assert test["auc_ci95"] < (1e-3 if samples else 1e-6)


def test_the_test_for_a_biased_coin_is_binomial():
    toy = Toy({"s0": {a: {"b": {"win": 1}} for a in "ht"}}, {"s0": {"h": 0.5, "t": 0.5}})
    rate, coin = 1e-3, {"s0": {"h": 0.7, "t": 0.3}}

    def exact(runs):
        heads = binom.isf(rate, runs, 0.5)
        tie = (rate - binom.sf(heads, runs, 0.5)) / binom.pmf(heads, runs, 0.5)
        threshold = heads * math.log(1.4) + (runs - heads) * math.log(0.6)
        return threshold, binom.sf(heads, runs, 0.7) + tie * binom.pmf(heads, runs, 0.7)

    report = feint.detect(toy.game(), player=coin, runs=[1, 50], false_positive_rate=rate)
    for test in report["tests"]:
        found = test["threshold"], test["detection_rate"]
        assert found == pytest.approx(exact(test["runs"]), abs=0.01)
    needed = next(runs for runs in range(1, 200) if exact(runs)[1] >= 0.95)
    assert report["runs_needed"] == pytest.approx(needed, abs=1)
    blind = feint.detect(toy.game(), player="average", samples=1000)
    assert (blind["tests"][0]["auc"], blind["runs_needed"]) == (0.5, None)


def test_a_log_is_scored_unfinished_runs_too():
    solution = feint.solve(feint.example("cyber"), gap=1e-9, out="run")
    Path("log.csv").write_text(
        "run,step,state,player,opponent\n"
        "=hit,0,s1,request,accept\n=hit,1,s3,request,accept\n"
        "gone,0,s1,leave,\ngone,1,s11,,\n"
        "open,0,s1,request,reject\nopen,1,s2,,\n"
    )
    policy = nested(solution.player_policy)
    first, second = math.log(policy["s1"]["request"] / 0.5), math.log(policy["s3"]["request"] / 0.1)
    result = feint_json("detect", "run", "--log", "log.csv", "--false-positive-rate", "40%")
    assert [
        (row["run"], row["score"], row["finished"], row["flagged"]) for row in result["scores"]
    ] == [
        ("=hit", pytest.approx(first + second), True, True),
        ("gone", None, True, False),
        ("open", pytest.approx(first), False, False),
    ]
    path = [("s1", "reject"), ("s2", "accept"), ("s3", "reject"), ("s7", "accept")]
    log = [
        {"run": 1, "step": i, "state": s, "player": "request", "opponent": b}
        for i, (s, b) in enumerate(path)
    ]
    tied = feint.detect(solution, log=log, samples=1000)["scores"][0]
    share = tied["flag_probability"] / (0.05 * math.e**1.933228)  # of that for a known opponent
    assert not tied["flagged"] and 0.98 < share <= 1
    assert "not for every attacker" in result["caveat"] and result["runs_needed"] == 1


def test_learn_stores_its_policy_and_refuses_bad_settings():
    result = feint_json("learn", "example:cyber", "--opponent", "uniform", "--runs", "1e5")
    assert result["kl"] == pytest.approx(result["optimal_kl"], abs=0.02)
    policy = pd.read_parquet(Path(result["folder"], "learned_policy.parquet"))
    assert policy.state.nunique() == result["known_states"] == 7
    done = feint_command("learn", "example:cyber", "--opponent=uniform", "--beta=1", status=2)
    assert "--beta: '1' is not valid" in done.stderr
    with pytest.raises(feint.InputError, match="is for concealment games"):
        feint.detect(feint.example("line"))


def test_a_run_that_stopped_early_does_not_pass_for_the_equilibrium():
    game = feint.example("cyber")
    early = feint.solve(game, max_iterations=1)
    for report in (
        feint.detect(early, samples=1000),
        feint.evaluate(early, player="equilibrium", opponent="equilibrium"),
        feint.learn(early, opponent="equilibrium", runs=100),
    ):
        (warning,) = report["warnings"]
        assert "[0, inf]" in warning and warning in str(report)
    assert "warnings" not in feint.evaluate(early, opponent="uniform").summary()
    assert "warnings" not in feint.detect(feint.solve(game), samples=1000).summary()


def test_the_guarantee_stays_finite_for_the_smallest_terms():
    game = feint.example("cyber")
    report = feint.learn(game, opponent="uniform", runs=100, epsilon=1e-320, delta=1e-320)
    assert 640 < report.save("learned")["guarantee"]["log10_m"] < 700


def test_a_player_who_gives_itself_away_is_still_made_to_lose_most_often():
    rows = [
        {"from": "s", "player": "run", "opponent": reply, "to": to, "p": p}
        for reply, caught in (("doze", 0.1), ("guard", 0.7))
        for to, p in (("lose", caught), ("win", 1 - caught))
    ]
    rows.append({"from": "s", "player": "walk", "to": "win"})
    average = {"s": {"walk": 1}}
    game = feint.concealment_game(initial="s", winning="win", average=average, transitions=rows)
    (result,) = feint.evaluate(game, player="prefer:run")["results"]
    assert (result["kl"], result["lose_probability"]) == (None, pytest.approx(0.7))


def courier(**keys):
    rows = [
        {"from": "gate", "player": "short", "opponent": "doze", "to": "town"},
        {"from": "gate", "player": "short", "opponent": "guard", "to": "caught"},
        {"from": "gate", "player": "long", "to": "town"},
    ]
    keys.setdefault("average", {"gate": {"short": 0.9, "long": 0.1}})
    return feint.concealment_game(initial="gate", winning="town", transitions=rows, **keys)


def test_the_best_response_takes_actions_that_only_other_opponents_punish():
    report = feint.evaluate(courier(), opponent=["prefer:doze", "uniform"])
    assert [row["kl"] for row in report["results"]] == pytest.approx([0, math.log(10)])
    assert report["safe_responses"] == [
        {"opponent": "prefer:doze", "kl": pytest.approx(math.log(10))}
    ]
    learned = feint.learn(courier(), opponent="prefer:doze")
    assert learned["optimal_kl"] == 0
    assert learned["kl"] == learned["best_safe_kl"] == pytest.approx(math.log(10))
    unwinnable = courier(average={"gate": {"short": 1}})
    dozing, guarding = feint.evaluate(unwinnable, opponent=["prefer:doze", "uniform"])["results"]
    assert (dozing["player"], dozing["value"], guarding["value"]) == ("best response", 0, None)


@pytest.mark.parametrize("alpha", [None, 2])
@pytest.mark.parametrize("seed", range(12))
def test_best_responses_to_pure_opponents_agree_with_the_oracle(seed, alpha):
    toy = random_toy(seed, alpha=alpha)
    opponents = list(toy.pure_opponents())[::7][:3]
    for opponent in opponents:
        (found,) = feint.evaluate(toy.game(), opponent=opponent)["results"]
        value = toy.against(opponent).values()["s0"]
        assert found["value"] == (None if value == math.inf else pytest.approx(value, abs=1e-6))


def turnstile():
    """The opponent decides how many coins the player tosses, and so how much evidence it gets."""
    ahead = {"s0": "s1", "s1": "s2", "s2": "s3", "s3": "win"}
    moves = {s: {a: {"pass": {"win": 1}, "hold": {q: 1}} for a in "ht"} for s, q in ahead.items()}
    toy = Toy(moves, {s: {"h": 0.5, "t": 0.5} for s in moves})
    return toy, {s: {"h": 0.8, "t": 0.2} for s in moves}


def highest_rate(toy, attacker, flag, runs=1, cut=math.inf, state="s0", score=0.0):
    """Of all opponents, with any memory, by going through every history."""
    if state not in toy.moves:
        return (
            flag(score) if runs == 1 else highest_rate(toy, attacker, flag, runs - 1, score=score)
        )
    if score >= cut:
        return 1
    return max(
        sum(
            x * p * highest_rate(toy, attacker, flag, runs, cut, to, score + evidence)
            for a, x in toy.average[state].items()
            for evidence in [math.log(attacker[state][a] / x)]
            for to, p in toy.moves[state][a][b].items()
        )
        for b in toy.replies(state)
    )


@pytest.mark.parametrize("rate", [0.03, 0.2, 0.4])
def test_a_logs_thresholds_hold_against_the_worst_opponent(rate):
    toy, attacker = turnstile()
    log = play_runs(toy, uniform(toy), 20, seed=0).drop(columns="opponent")
    settings = {"runs": [1, 2], "false_positive_rate": rate, "samples": 1000, "log": log}
    report = feint.detect(toy.game(), player=attacker, opponent="prefer:pass", **settings)
    for test in report["tests"]:

        def flag(score, test=test):
            tied = score >= test["threshold"] - test["tie_width"]
            return 1 if score > test["threshold"] else tied * test["tie_probability"]

        cut = math.inf if test["runs"] > 1 else -math.log(rate)
        worst = highest_rate(toy, attacker, flag, test["runs"], cut)
        assert 0.7 * rate < worst <= rate * (1 + 1e-9)


def turnstile_log(holds, runs=20_000):
    """`holds(run, tosses so far)` is the chance that the opponent holds the player."""
    rng, rows = np.random.default_rng(0), []
    for run in range(runs):
        tosses, held = "", True
        while held and len(tosses) < 4:
            held, toss = rng.random() < holds(run, tosses), "th"[int(rng.random() < 0.5)]
            rows.append((run, len(tosses), f"s{len(tosses)}", toss, "hold" if held else "pass"))
            tosses += toss
    return pd.DataFrame(rows, columns=["run", "step", "state", "player", "opponent"])


@pytest.mark.parametrize(
    ("holds", "least"),
    [
        (lambda run, tosses: 1, 0.09),
        (lambda run, tosses: 0, 0.09),
        (lambda run, tosses: 0.6, 0.09),
        (lambda run, tosses: run % 2, 0.08),
        (lambda run, tosses: tosses[:1] != "t", 0.04),
    ],
    ids=["holds", "passes", "mixes", "alternates", "reacts"],
)
def test_a_log_is_flagged_at_the_rate_whichever_opponent_it_met(holds, least):
    toy, attacker = turnstile()
    settings = {"opponent": "prefer:pass", "false_positive_rate": 0.1, "samples": 1000}
    report = feint.detect(toy.game(), player=attacker, log=turnstile_log(holds), **settings)
    assert least < report.tables["scores"]["flag_probability"].to_numpy().mean() < 0.105


def test_studies_take_a_run_folder():
    solution = feint.solve(courier(), out="run")
    for folder in ("run", Path("run")):
        assert feint.detect(folder, samples=1000)["kl"] == pytest.approx(math.log(10))
        assert feint.evaluate(folder, player="equilibrium")["results"][0]["kl"] == solution.kl
        assert feint.learn(folder, opponent="uniform")["equilibrium_value"] == solution.upper


def test_every_field_is_an_attribute():
    log = [{"run": 1, "step": 0, "state": "gate", "player": "long"}]
    for game in (
        courier(alpha=1),
        courier(average={"log": log}),
        courier(average={"gate": {"short": 1}}),
    ):
        solution = feint.solve(game)
        for key in solution.summary().keys() - {"game"}:
            stated = solution.summary()[key]
            assert getattr(solution, key) == stated or (
                stated is None and key in ("lower", "upper")
            )
    assert (solution.alpha, solution.trap_states, solution.losing_sinks) == (None, 2, ["caught"])


def edits(value):
    """Each way to change one figure, name or sentence in a JSON value, or to empty a list."""
    if isinstance(value, dict):
        return [value | {key: other} for key in value for other in edits(value[key])]
    if isinstance(value, list):
        changed = [[*value[:i], e, *value[i + 1 :]] for i, v in enumerate(value) for e in edits(v)]
        return changed + [[]] * bool(value)
    if isinstance(value, str):
        return [value[:-2] + "x" + value[-2:]]
    return (
        [0.5] if value is None else [not value] if isinstance(value, bool) else [value + 0.01, None]
    )


def assert_no_edit_passes(run, spared=()):
    solution = feint.open_run(run)
    solution.verify()
    facts = solution.answer.facts()
    for key in facts.keys() - set(spared):
        for other in edits(facts[key]):
            edited = replace(solution, answer=replace(solution.answer, fields=facts | {key: other}))
            with pytest.raises(feint.VerificationError, match=key):
                family(solution.game).verify(solution.game, edited.summary(), solution.tables)
    stored = json.loads(Path(run, "manifest.json").read_text())["meaning"]
    assert meaning(solution.game, solution.summary(), solution.bounds) == stored


@pytest.mark.parametrize("kind", ["", "-alpha", "-infeasible", "-log", "-stopped"])
def test_verify_recomputes_every_fact(kind):
    assert_no_edit_passes(Path(__file__).parents[1] / f"released/format-1/concealment{kind}")


@pytest.mark.parametrize(
    ("name", "column"), [("states", "trap"), ("actions", "safe"), ("occupancy", "occupancy")]
)
def test_verify_recomputes_the_tables(name, column):
    solution = feint.solve(feint.example("cyber"))
    table = solution.tables[name]
    rolled = pa.array(np.roll(table[column].to_numpy(), 1))
    tables = {
        **solution.tables,
        name: table.set_column(table.column_names.index(column), column, rolled),
    }
    with pytest.raises(feint.VerificationError, match=f"{name} has been edited"):
        family(solution.game).verify(solution.game, solution.summary(), tables)


def test_a_stalled_run_verifies_with_its_reason():
    solution = feint.solve(feint.example("cyber"), gap=0, out="run")
    assert solution.status == "stalled" and feint.open_run("run").verify() == solution.bounds
    assert feint.open_run("run").explain() == solution.explain()


def test_a_reason_verifies_in_whatever_order_the_game_is_read():
    reworded = 0
    for seed in range(40):
        game = random_toy(seed, states=7, exits=0.1).game()
        if not game.feasible:
            solution, document = feint.solve(game), game.document()
            rows = document["transitions"]
            document["transitions"] = rows.take(np.random.default_rng(seed).permutation(len(rows)))
            other = feint.concealment_game(**document)
            reworded += feint.solve(other).reason != solution.reason
            assert family(game).verify(other, solution.summary(), solution.tables).lower == math.inf
    assert reworded > 5


@pytest.mark.parametrize("reached", ["win", "lose"])
def test_a_state_that_no_step_leads_to_is_stored_with_the_game(reached):
    toy = Toy({"s0": {"go": {"b": {"win": 0, "lose": 0, reached: 1}}}}, {"s0": {"go": 1}})
    solution = feint.solve(toy.game(), out="run")
    assert feint.open_run("run").verify() == solution.bounds


def logged_courier(*actions, **keys):
    log = [{"run": n, "step": 0, "state": "gate", "player": a} for n, a in enumerate(actions)]
    return courier(average={"log": log}, **keys)


@pytest.mark.parametrize("alpha", [None, 3])
def test_a_win_by_an_unseen_action_leads_with_that(alpha):
    solution = feint.solve(logged_courier(*["short"] * 9, alpha=alpha), out="run")
    unseen = solution.unseen_actions
    assert unseen["needed"] and unseen["actions"] == [{"state": "gate", "action": "long"}]
    if alpha is None:
        assert solution.kl == pytest.approx(math.log(20))
        assert unseen["without"]["status"] == "infeasible"
    else:  # every courier takes the short road, and is caught
        assert unseen["without"]["lower"] == unseen["without"]["upper"] == 3
    first, second = solution.warnings
    assert "nobody in the log" in first and "'long' at 'gate'" in first
    assert second.startswith("Without unseen actions") and "no policy is sure to win" in second
    stored = feint.resume("run")
    for told in (
        solution,
        stored,
        feint.show("run"),
        feint.simulate("run"),
        feint.evaluate("run", opponent="uniform"),
        feint.detect("run", samples=1000),
    ):
        assert str(told).splitlines()[:2] == told.summary()["warnings"][:2] == [first, second]
    assert next(iter(stored.summary())) == "warnings"
    if alpha is None:
        assert feint.report("run").sections[0].words[:2] == [first, second]
        assert_no_edit_passes("run")


def test_an_unseen_action_that_only_helps_is_told_with_the_value_without_it():
    ends = {"walk": "win", "fly": "win", "fall": "lose"}
    rows = [{"from": "s", "player": action, "to": to} for action, to in ends.items()]
    taken = ["walk", "fall", "fall", "fall"]
    log = [{"run": n, "step": 0, "state": "s", "player": a} for n, a in enumerate(taken)]
    game = feint.concealment_game(
        initial="s", winning="win", transitions=rows, average={"log": log}
    )
    solution = feint.solve(game)
    without = solution.unseen_actions["without"]
    assert without["lower"] <= math.log(4) <= without["upper"] < without["lower"] + 1e-5
    assert solution.warnings == [] and "Without unseen actions, the value is in" in str(solution)
    assert solution.verify() == solution.bounds
    assert feint.solve(logged_courier("short", "long")).unseen_actions is None


def test_a_repeated_option_is_not_dropped():
    twice = "--opponent", "uniform", "--opponent=equilibrium"
    done = feint_command("detect", "example:cyber", *twice, status=2)
    assert "--opponent is given 2 times" in done.stderr


def logged_gate(taken, **keys):
    """Walking always wins, and climbing only against a guard who dozes."""
    rows = [
        {"from": "gate", "player": "leave", "to": "home"},
        {"from": "gate", "player": "climb", "opponent": "doze", "to": "town"},
        {"from": "gate", "player": "climb", "opponent": "guard", "to": "caught"},
        *({"from": "gate", "player": a, "to": "town"} for a in keys.pop("sure", ())),
    ]
    log = [{"run": n, "step": 0, "state": "gate", "player": a} for n, a in enumerate(taken)]
    return feint.concealment_game(
        initial="gate", winning="town", transitions=rows, average={"log": log}, **keys
    )


@pytest.mark.parametrize(
    ("alpha", "answer"), [(None, "no policy is sure to win against"), (3, "P(lose) = 3.")]
)
def test_a_best_response_by_an_unseen_action_leads_with_that(alpha, answer):
    report = feint.evaluate(logged_gate(["leave"] * 9, alpha=alpha), opponent="prefer:doze")
    first, second = report["warnings"]
    assert report.lines[:2] == [first, second] and "'climb' at 'gate'" in first
    assert second.startswith("Without unseen actions") and answer in second


def test_responses_and_learned_policies_give_their_figures_without_unseen_actions():
    game = logged_gate(["walk", "climb", "leave", "leave"], sure=["walk", "fly"])
    best, without, safe, safe_without = feint.evaluate(game, opponent="prefer:doze")["warnings"]
    assert "best response" in best and f"KL {math.log(2):.7g}" in without
    assert "safe response" in safe and f"KL {math.log(4):.7g}" in safe_without
    learned = feint.learn(game, opponent="prefer:doze", runs=200)
    assert learned.lines[: len(told := learned["warnings"])] == told and len(told) == 8
    assert "learned policy can take" in told[2] and f"KL of {math.log(4):.7g}" in told[3]
    assert told[5::2] == [without, safe_without]
    for player in ("equilibrium", "prefer:fly"):
        assert "'fly' at 'gate'" in feint.evaluate(game, player=player).lines[0]
    assert "warnings" not in feint.evaluate(game, player="prefer:walk").summary()


def test_a_study_of_a_game_that_needs_an_unseen_action_gives_the_answer_without():
    report = feint.learn(logged_courier(*["short"] * 9), opponent="uniform", runs=200)
    assert "'long' at 'gate'" in report.lines[0] and "infeasible" in report.lines[1]
    assert "none to learn" in report.lines[3]


def test_a_learning_curve_has_the_result_of_each_number_of_samples():
    game, settings = feint.example("cyber"), {"opponent": "uniform", "runs": 500}
    report = feint.learn(game, samples="1000,5,50", **settings)
    for row in report["learning_curve"]:
        alone = feint.learn(game, samples=row["samples"], **settings)
        assert row == {key: alone[key] for key in row}
    assert [row["samples"] for row in report["learning_curve"]] == [5, 50, 1000]
    assert report["samples"] == 50 and report["kl"] == report["learning_curve"][1]["kl"]
    drawn = report.plot().axes[0].lines[1]
    assert list(drawn.get_ydata()) == report.tables["learning_curve"]["kl"].to_pylist()
    assert (report.save("learned").folder / "learning_curve.png").is_file()


def test_several_attackers_are_overlaid_on_a_logarithmic_axis():
    game, players = courier(), ["equilibrium", "uniform"]
    report = feint.detect(game, player=players, opponent="uniform", samples=1000)
    for player, test in zip(players, report["tests"], strict=True):
        alone = feint.detect(game, player=player, opponent="uniform", samples=1000)
        assert alone["tests"] == [test]
    (axes,) = report.plot().axes
    false, true = axes.lines[0].get_data()  # a tenth of average players take the long road too
    assert axes.get_xscale() == "log" and true == pytest.approx(np.minimum(10 * false, 1), 1e-3)
    assert report["tests"][0]["auc_ci95"] == 0 and "±" not in str(report).splitlines()[1]
    with pytest.raises(feint.InputError, match="columns: it applies to a log"):
        feint.detect(game, columns={"run": "session"})


def test_a_digest_shows_a_negligible_chance_as_zero_and_says_so():
    shop = feint.load(Path(__file__).parents[1] / "faults/shop.yaml", alpha=12)
    shown = feint.show(solution := feint.solve(shop))
    assert solution.player_policy["p"].to_numpy().min() < 1e-5
    assert "e-05" not in str(shown).split("\n\n", 1)[1] and "may show as 0" in str(shown)
    assert (
        shown["player"].probability.min()
        == 0
        < feint.show(feint.solve(shop, gap=1e-9))["player"].probability.min()
    )
