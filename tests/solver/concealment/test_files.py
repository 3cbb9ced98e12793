"""Reading concealment games, logs and policies."""

import math
from pathlib import Path

import pandas as pd
import pytest
from oracles.concealment import nested

import feint

GAME = """\
kind: concealment
initial: s
winning: [win]
average:
  s: {short: 0.9, long: 1/10}
transitions:
- {from: s, player: short, opponent: doze, to: win}
- {from: s, player: short, opponent: guard, to: lose, p: 0.5}
- {from: s, player: short, opponent: guard, to: s, p: 0.5}
- {from: s, player: long, to: win}
"""
HEADER = "run,step,state,player,opponent\n"


def load(old="", new="", **overrides):
    assert old in GAME
    Path("game.yaml").write_text(GAME.replace(old, new))
    return feint.load("game.yaml", **overrides)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("s, p: 0.5", "s, p: 0.4999", r"line 8.*'s', player 'short', opponent 'guard'.*to 0.9999"),
        ("s, p: 0.5", "s, p: -0.5", r"line 9.*'s', player 'short', opponent 'guard'.*'-0.5'"),
        ("s, p: 0.5", "s, p: .nan", r"line 9.*'s', player 'short', opponent 'guard'.*'.nan'"),
        ("short: 0.9", "short: 0.8", r"line 5.*state 's'.*sum to 0.9"),
        ("short: 0.9", "short: NaN", r"state 's', action 'short'.*'NaN'"),
        ("short: 0.9", "shorts: 0.9", "action 'shorts' has no transition from 's'"),
        ("initial: s", "initial: t", "line 2, initial: no transition names the state 't'"),
        ("[win]", "[winn]", "winning: .* did you mean 'win'"),
        ("  s: {", "  z: {", "average.z.*no transition names the state 'z'"),
        ("\n  s: {short: 0.9, long: 1/10}", " {}", "says nothing of s"),
        ("long, to", "long, opponent: doze, to", "'long' has no transition against .* 'guard'"),
        ("short, opponent: doze", "short", "name it in all of them or in none"),
        ("long, to: win", "long, to: Win", "'win' and 'Win' look like one state"),
        ("short, opponent: doze", "Short", "'short' and 'Short' look like one action"),
        ("guard, to: s", "Guard, to: s", "'guard' and 'Guard' look like one action"),
        ("long, to: win", "long", "'to' is missing"),
        ("long, to: win", "long, draw: coin", "not in `draws`"),
        ("initial: s", "initial: s\nalpha: -1", "alpha: '-1' is not valid"),
    ],
)
def test_a_bad_game_is_refused_by_name(old, new, message):
    with pytest.raises(feint.InputError, match=message):
        load(old, new)


def test_a_nearly_right_sum_is_rescaled_and_then_stable():
    solution = feint.solve(load("short: 0.9", "short: 0.900009"), gap=1e-10, out="run")
    assert solution.lower <= math.log(10.00009) <= solution.upper
    feint.open_run("run").verify()


def test_tables_draws_and_rows_after_the_end_give_the_same_game():
    Path("moves.csv").write_text(
        "\ufeffFrom;Player;Opponent;To;P\r\ns;long;;win;\r\ns;short;guard;s;0,5\r\n"
        "s;short;guard;lose;50%\r\n;;;;\r\ns;short;doze;win;1\r\nwin;rest;;win;\r\n"
    )
    rows = pd.DataFrame(
        [
            ("s", "short", "doze", "win", None),
            ("s", "short", "guard", None, "coin"),
            ("s", "long", None, "win", None),
        ],
        columns=["from", "player", "opponent", "to", "draw"],
    )
    coin = [{"draw": "coin", "to": to, "p": "1/2"} for to in ("s", "lose")]
    games = load(), load(transitions="moves.csv"), load(transitions=rows, draws=coin)
    assert len({game.fingerprint for game in games}) == 1


def test_a_game_may_start_at_its_end():
    assert feint.solve(load(initial="win")).bounds == (0, 0)
    assert feint.solve(load(initial="lose")).status == "infeasible"
    assert feint.solve(load(initial="lose", alpha=2)).verify() == (2, 2)
    assert feint.solve(load(winning=["s", "win"])).verify() == (0, 0)


def test_the_average_policy_from_a_log():
    Path("log.csv").write_text(
        HEADER + "b,1,s,long,\na,0,s,short,doze\nb,0,s,short,guard\nb,2,win,,\nc,0,s,short,\n"
    )
    solution = feint.solve(load(average={"log": "log.csv"}), gap=1e-9, out="run")
    assert solution.lower <= -math.log(1.5 / 5) <= solution.upper
    assert solution.summary()["rarely_seen"] == [{"state": "s", "steps": 4}]
    exact = load(average={"log": "log.csv", "smoothing": 0})
    assert nested(exact.document()["average"]) == {"s": {"short": 0.75, "long": 0.25}}
    Path("log.csv").unlink()
    feint.open_run("run").verify()


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("a,1,lose,,\na,0,s,short,doze\n", "row 2 .* cannot lead from 's' to 'lose'.* lead to win"),
        ("a,0,s,long,\na,1,s,long,\n", "row 1 .* cannot lead from 's' to 's'"),
        ("a,0,s,long,\na,1,win,,\na,2,s,long,\n", "row 2 .* over at 'win'"),
        ("a,0,s,fly,\n", "row 1 .* 'fly' has no transition"),
        ("a,0,s,short,nap\n", "row 1 .* use one of 'doze', 'guard'"),
        ("a,0,t,long,\n", "row 1 .* state 't'"),
        ("a,0,s,short,guard\na,0,s,long,\n", "row 2 .* twice"),
        ("a,0,s,,\na,1,win,,\n", "row 1 .* 'player' is missing"),
        ("", "no rows"),
    ],
)
def test_a_bad_log_is_refused_by_row(rows, message):
    Path("log.csv").write_text(HEADER + rows)
    with pytest.raises(feint.InputError, match=message):
        load(average={"log": "log.csv"})


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        ({"s": {"doze": 0.5}}, "sum to 0.5"),
        ({"s": {"nap": 1}}, "opponent's action 'nap' has no transition"),
        ({}, "no rows for s"),
        ([{"state": "s", "action": "doze", "p": 0.5}] * 2, "two rows"),
        ("prefer:dose", "did you mean 'doze'"),
        ("prefer:doze=2", "give a probability"),
        ("missing.csv", "neither a file nor a folder"),
    ],
)
def test_a_bad_policy_is_refused(policy, message):
    with pytest.raises(feint.InputError, match=message):
        feint.evaluate(load(), opponent=policy)
