"""Logged runs that just stop. Each log is compared with the whole runs that it was made from."""

import random
from collections import Counter

import pytest

import feint

AVERAGE = {
    "home": {"search": 0.7, "leave": 0.3},
    "item": {"add": 0.4, "back": 0.45, "leave": 0.15},
    "cart": {"pay": 0.4, "leave": 0.6},
}
STAYERS = {"home": {"search": 1}, "item": {"add": 0.4, "back": 0.6}, "cart": {"pay": 1}}
NEXT_THEN_STOP = [(0, ("home", "next")), (1, ("end", None))]
RULES = [
    {"from": "home", "player": "search", "to": "item"},
    {"from": "item", "player": "back", "to": "home"},
    {"from": "item", "player": "add", "opponent": "allow", "to": "cart"},
    {"from": "item", "player": "add", "opponent": "check", "to": "cart", "p": 0.3},
    {"from": "item", "player": "add", "opponent": "check", "to": "item", "p": 0.7},
    {"from": "cart", "player": "pay", "to": "paid"},
    *({"from": state, "player": "leave", "to": "gone"} for state in AVERAGE),
]


def visits(count=4000, seconds=1e6, average=AVERAGE):
    """Whole runs, as far as they go in the seconds that are logged."""
    rng, rows = random.Random(0), []
    for run in range(count):
        state, time = "home", rng.uniform(0, seconds)
        while state in AVERAGE and time < seconds:
            (action,) = rng.choices(list(average[state]), average[state].values())
            reply = rng.choice(["allow", "check"]) if action == "add" else None
            rules = [
                rule
                for rule in RULES
                if (rule["from"], rule["player"], rule.get("opponent")) == (state, action, reply)
            ]
            step = {"run": run, "step": 1.8e9 + time, "state": state}
            rows.append(step | {"player": action, "opponent": reply})
            state = rng.choices(rules, [rule.get("p", 1) for rule in rules])[0]["to"]
            time += rng.expovariate(1 / 10)
    return rows


WHOLE = visits()


def raw(rows, pages=("home",)):
    """Leaving has no row, but at these pages one that gives only the state."""
    kept = (row for row in rows if row["player"] != "leave" or row["state"] in pages)
    return [row | {"player": None} if row["player"] == "leave" else row for row in kept]


def counted(rows):
    steps = Counter()
    return [steps.update([row["run"]]) or row | {"step": steps[row["run"]]} for row in rows]


def shop(log, rules=RULES, **keys):
    average = {"log": log, "resamples": 0} | keys
    return feint.concealment_game(
        initial="home", winning="paid", transitions=rules, average=average
    )


@pytest.mark.parametrize("pages", [AVERAGE, ["home"]])
@pytest.mark.parametrize("replies", [{}, {"opponent": None}])
def test_timestamps_show_that_visitors_left_and_the_rules_where(pages, replies):
    game = shop([row | replies for row in raw(WHOLE, pages)])
    error = 0.001 if pages is AVERAGE else 0.02  # one run is cut off; or last states are fitted
    assert game.average == pytest.approx(shop(WHOLE).average, abs=error)


def test_the_result_says_how_the_stops_were_read():
    solution = feint.solve(shop(raw(WHOLE)), out="run")
    left = sum(row["player"] == "leave" for row in WHOLE)
    assert solution.summary()["abandoned_runs"] == pytest.approx(left, abs=1)
    assert "taken to have left" in str(solution) and feint.open_run("run").verify()
    assert solution.upper == pytest.approx(feint.solve(shop(WHOLE)).upper, abs=0.05)


def test_runs_at_the_end_of_a_short_log_do_not_all_count_as_leaving():
    whole = visits(seconds=150)
    assert shop(whole).estimate.stopped > 400  # cut off, and so not refused
    for keys in ({}, {"abandoned": "leave"}):
        assert shop(raw(whole), **keys).average == pytest.approx(shop(WHOLE).average, abs=0.035)


def test_without_timestamps_the_user_must_say_what_a_stop_means():
    log = counted(raw(WHOLE, AVERAGE))
    with pytest.raises(feint.InputError, match=r"`abandoned: leave`.*`cut_off: true`") as caught:
        shop(log)
    assert "`abandoned: leave`" in caught.value.headline
    assert shop(log, abandoned="leave").fingerprint == shop(WHOLE).fingerprint
    shown = [row for row in log if row["player"]]
    assert shop(log, cut_off=True).seen.sum() == len(shown)
    with pytest.raises(feint.InputError, match="did you mean 'leave'"):
        shop(log, abandoned="leaves")


def test_stops_are_refused_if_others_who_leave_have_a_row():
    def silent(one_in):
        return [row for row in WHOLE if row["player"] != "leave" or row["run"] % one_in]

    with pytest.raises(feint.InputError, match="may have left, or been cut off"):
        shop(silent(2))
    assert 0 < shop(silent(200)).estimate.stopped < 20  # too few to matter


def test_runs_that_reach_a_limit_on_steps_were_cut_off():
    assert shop([row for row in counted(WHOLE) if row["step"] <= 3]).estimate.stopped > 400


def first_steps(rows, limit):
    return [row for row, count in zip(rows, counted(rows), strict=True) if count["step"] <= limit]


def test_a_limit_on_steps_is_not_taken_for_leaving():
    whole = shop(WHOLE).average
    assert shop(first_steps(WHOLE, 3)).average == pytest.approx(whole, abs=0.02)
    assert shop(raw(first_steps(WHOLE, 3))).average == pytest.approx(whole, abs=0.03)
    short = first_steps(visits(500, average=STAYERS), 4)
    for log in (short, counted(short)):
        assert shop(log).fingerprint == shop(log, cut_off=True).fingerprint


def test_a_last_page_that_nobody_passes_is_no_limit_on_steps():
    rules = [{"from": a, "player": "next", "to": b} for a, b in (("home", "end"), ("end", "paid"))]
    rules.append({"from": "end", "player": "leave", "to": "gone"})
    log = [[run, 1.8e9 + 100 * run + k, *step] for run in range(100) for k, step in NEXT_THEN_STOP]
    assert shop(log, rules).estimate.left >= 99


def test_runs_before_a_break_in_the_logging_do_not_all_count_as_leaving():
    def daily(rows):
        """Each day logs the same few minutes of other visits."""
        return [row | {"step": row["step"] + row["run"] % 5 * 86400} for row in rows]

    whole = visits(seconds=150)
    assert shop(daily(whole)).fingerprint == shop(whole).fingerprint
    assert shop(daily(raw(whole))).average == pytest.approx(shop(whole).average, abs=0.025)
    with pytest.raises(feint.InputError, match="may have left, or been cut off"):
        shop(daily(visits(seconds=150, average=STAYERS)))


def test_a_log_of_a_few_pauses_length_allows_for_the_long_ones_that_it_misses():
    whole = visits(12000, seconds=60)
    game = shop(raw(whole, pages=()), abandoned="leave")
    assert game.average == pytest.approx(shop(whole).average, abs=0.025)


def test_visitors_with_no_row_are_told_from_those_who_return():
    log = raw(WHOLE, pages=())
    for game in (shop(log), shop(counted(log), abandoned="leave")):
        assert game.average == pytest.approx(shop(WHOLE).average, abs=0.02)
    returned = {row["run"] for row in log if row["player"] == "back"}
    with pytest.raises(feint.InputError, match="left at 'home' before a first step"):
        shop([row for row in log if row["run"] not in returned])


def test_rules_that_lack_the_way_that_visitors_left_are_refused():
    with pytest.raises(feint.InputError, match="no action for leaving at 'cart'"):
        shop(raw(WHOLE, AVERAGE), RULES[:-1])


def test_an_unlogged_win_is_not_taken_for_leaving():
    log = [row | {"player": None} if row["player"] == "pay" else row for row in raw(WHOLE, AVERAGE)]
    with pytest.raises(feint.InputError, match="such as at 'cart'"):
        shop(log)


def test_where_visitors_left_is_not_guessed():
    """Only the unlogged reply says whether they left at one door or at the other."""
    rules = [{"from": "home", "player": "go", "opponent": door, "to": door} for door in "ab"]
    for door in "ab":
        rules += [[door, "pay", "paid"], [door, "leave", "gone"]]
    rules[2:] = [dict(zip(("from", "player", "to"), rule, strict=True)) for rule in rules[2:]]
    log = [[run, 0, "home", "go"] for run in range(200)]
    log += [[run, 1, "ab"[run % 2], "pay"] for run in range(100)]
    with pytest.raises(feint.InputError, match="how many runs left at a, b"):
        shop(log, rules, abandoned="leave")


def test_a_study_reads_a_stop_as_leaving_only_if_told():
    game, log = shop(WHOLE), [["a", 0, "home", None], ["b", 0, "home", "search"]]
    for keys, finished in (({}, False), ({"abandoned": "leave"}, True)):
        scores = feint.detect(game, log=log, samples=1000, **keys).tables["scores"]
        assert scores["finished"].to_pylist() == [finished] * 2
