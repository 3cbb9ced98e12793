"""Logs as they come: their columns, timestamps and impossible steps, and the bootstrap."""

import math
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from scipy.stats import beta

import feint
from feint.experiments.studies.figures import resampled
from feint.solver.concealment.results import bootstrap
from feint.solver.families import family

RULES = [
    {"from": "home", "player": "search", "to": "list"},
    {"from": "home", "player": "leave", "to": "gone"},
    {"from": "list", "player": "back", "to": "home"},
    {"from": "list", "player": "buy", "to": "paid"},
]
COLUMNS = {"run": "Session", "step": "when", "state": "description", "player": "action"}
VISIT = [("home", "search"), ("list", "back"), ("home", "leave")]  # possible in no other order


def shop(log, alpha=None, **keys):
    average = {"log": log, "resamples": 0} | keys
    return feint.concealment_game(
        initial="home", winning="paid", transitions=RULES, average=average, alpha=alpha
    )


def visit(times, order=(1, 0, 2), run="a"):
    return [
        {"ip": [1], "Session": run, "when": times[i], "description": VISIT[i][0]}
        | {"action": VISIT[i][1], "state": "Ohio"}
        for i in order
    ]


def seen(game):
    rows = game.document()["seen"].to_pandas()
    return rows.groupby("action", observed=True)["count"].sum().to_dict()


@pytest.mark.parametrize("form", ["list", "frame", "indexed", "arrow", "csv", "parquet"])
def test_columns_are_mapped_and_the_others_ignored(form):
    rows = visit(pd.date_range("2026-03-01", periods=3, freq="s", tz="Europe/Paris"))
    frame = pd.DataFrame(rows)
    frame.to_csv("log.csv", sep=";")
    frame.to_parquet("log.parquet")
    logs = {"list": rows, "frame": frame, "indexed": frame.set_index("when")}
    log = (logs | {"arrow": pa.table(frame)}).get(form, f"log.{form}")
    assert seen(shop(log, columns=COLUMNS)) == {"search": 1, "back": 1, "leave": 1}


@pytest.mark.parametrize(
    "times",
    [
        ["2026-03-01T23:59:59", "2026-03-02 00:00:00.5", "2026-03-02T00:01"],
        ["2026-10-25T02:59:00+02:00", "2026-10-25T02:01:00+01:00", "2026-10-25 01:02:00 UTC"],
        ["2026-03-01 09:00:00,900", "2026-03-01 09:00:01,100", "2026-03-01 09:00:01,200"],
        [
            "[30/Apr/2026:23:00:00 -0700]",
            "[01/May/2026:07:00:00 +0000]",
            "[01/May/2026:07:00:01 +0000]",
        ],
        ["28/02/2026 23:59", "01/03/2026 00:00", "01/03/2026 00:01"],
        ["1/2/2026 12:59:00 AM", "1/2/2026 11:59:00 AM", "1/2/2026 1:00:00 PM"],
        ["2026-01-02 11:00:00 AM", "2026-01-02 01:00:00 PM", "2026-01-03 12:00:00 AM"],
        ["31.12.25 23:59", "01.01.26 00:00", "01.01.26 00:01"],
        ["1772323199.5", "1772323200", "1772323200.25"],
        [1772323200000000001, 1772323200000000002, 1772323200000000003],
        [9, 10, 11],
    ],
)
def test_timestamps_order_the_steps(times):
    assert sum(seen(shop(visit(times), columns=COLUMNS)).values()) == 3
    with pytest.raises(feint.InputError, match="impossible step"):
        shop(visit(times[::-1]), columns=COLUMNS)


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["01/02/2026 10:00", "02/01/2026 10:00", "02/02/2026 10:00"], "depends on whether"),
        (["2026-03-01T10:00", "2026-03-01T10:01Z", "2026-03-01T10:02Z"], r"log\[1\].*no time zone"),
        (["2026-03-01", "2026-03-02", "soon"], r"log\[2\].*'soon', which does not fit"),
        ([1772323200, 1772323201, 1772323202000], "seconds among milliseconds"),
        (["10:00:00", "10:00:01", "10:00:02"], "time_format"),
    ],
)
def test_timestamps_that_are_not_clear_are_named(times, message):
    with pytest.raises(feint.InputError, match=message):
        shop(visit(times), columns=COLUMNS)


def test_a_time_format_settles_an_ambiguous_date():
    log = visit(["01/02/2026", "02/01/2026", "02/02/2026"])
    assert shop(log, columns=COLUMNS, time_format="%m/%d/%Y").dropped is None
    with pytest.raises(feint.InputError, match="impossible step"):
        shop(log, columns=COLUMNS, time_format="%d/%m/%Y")
    with pytest.raises(feint.InputError, match="'%Q' is not valid"):
        shop(log, columns=COLUMNS, time_format="%Q")


def test_steps_with_one_timestamp_take_an_order_that_is_possible():
    orders = [(0, 1, 2), (0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)]
    log = [row for n, o in enumerate(orders) for row in visit([1772323200 + n] * 3, o, run=n)]
    game = shop(log, columns=COLUMNS)
    assert seen(game) == {"search": 6, "back": 6, "leave": 6}
    scores = feint.detect(game, log=log, columns=COLUMNS, samples=1000)["scores"]
    assert all(row["finished"] for row in scores)
    with pytest.raises(feint.InputError, match="1 impossible step"):  # no tie may cross a second
        shop(visit([1772323201, 1772323201, 1772323200]), columns=COLUMNS)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({}, r"'run' is missing; say which of 'ip', 'Session'.*`columns: \{run: NAME\}`"),
        (COLUMNS | {"opponent": "acton"}, "no column 'acton'.*did you mean 'action'"),
        ({"Session": "run"}, "'Session' is none of feint's columns"),
        ("run=a,run=b", "twice"),
    ],
)
def test_a_wrong_mapping_is_refused(columns, message):
    with pytest.raises(feint.InputError, match=message):
        shop(visit([0, 1, 2]), columns=columns)


DIRTY = """\
run,step,state,player
a,0,home,search
a,1,list,buy
b,0,home,search
b,1,admin,buy
c,0,home,search
c,1,home,hover
d,0,home,leave
d,1,list,buy
,0,home,leave
e,0,home,leave
"""


def test_impossible_steps_are_listed_at_once_or_dropped_with_their_runs():
    Path("log.csv").write_text(DIRTY)
    with pytest.raises(feint.InputError, match="4 impossible steps, in 4 of its 6 runs") as caught:
        shop("log.csv")
    assert re.findall(r"row (\d+)", str(caught.value)) == ["4", "6", "7", "9"]
    game = shop("log.csv", drop_impossible=True)
    assert seen(game) == {"search": 1, "buy": 1, "leave": 1}
    feint.solve(game, out="run")
    run = feint.open_run("run")
    assert run.dropped == {"runs": 4, "of": 6, "steps": 4} and run.verify()
    assert "Dropped 4 of the log's 6 runs" in str(feint.show(run))
    for study, samples in ((feint.learn, 1), (feint.detect, 1000)):
        report = study(game, log="log.csv", drop_impossible=True, samples=samples)
        assert report["dropped"] == run.dropped
        assert report.tables["impossible_steps"]["run"].to_pylist() == ["b", "c", "d", None]


def test_a_long_list_of_impossible_steps_says_where_the_rest_is(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    log = [[n, 0, f"page {n % 40}", "leave"] for n in range(100)]
    with pytest.raises(
        feint.InputError, match=r"10 other problems.*No run would be left"
    ) as caught:
        shop(log, drop_impossible=True)
    listed = pd.read_csv(re.search(r"All 100 steps are listed in (\S+csv)", str(caught.value))[1])
    assert listed.run.tolist() == list(range(100))


def buyers(bought, left):
    rows = [[n, 0, "home", "search"] for n in range(bought)]
    return rows + [[bought + n, 0, "home", "leave"] for n in range(left)]


def gate(log, alpha=None, **keys):
    rules = [RULES[0] | {"to": "paid"}, RULES[1]]
    return feint.concealment_game(
        initial="home", winning="paid", transitions=rules, average={"log": log} | keys, alpha=alpha
    )


def test_the_bootstrap_matches_the_interval_of_a_binomial():
    found = feint.solve(gate(buyers(300, 700), alpha=2, resamples=199)).bootstrap
    for end, other, p in zip(
        ("low", "high"), ("high", "low"), beta.ppf([0.025, 0.975], 300, 700), strict=True
    ):
        total = p + (1 - p) * math.exp(-2)
        assert found["win_probability"][end] == pytest.approx(p / total, abs=0.008)
        assert found["value"][other] == pytest.approx(-math.log(total), abs=0.02)


def test_whole_runs_are_resampled_and_not_steps():
    """One long run has half of the log's steps. Its steps, drawn singly, would vary little."""
    rules = [RULES[0] | {"to": "home"}, RULES[3] | {"from": "home"}]
    rules.append({"from": "home", "player": "risk", "to": "home", "p": 0.5})
    rules.append({"from": "home", "player": "risk", "to": "gone", "p": 0.5})
    log = [[n, 0, "home", "buy"] for n in range(200)]
    log += [["long", step, "home", "risk"] for step in range(200)]
    average = {"log": log, "resamples": 39}
    game = feint.concealment_game(
        initial="home", winning="paid", transitions=rules, average=average
    )
    solution = feint.solve(game)
    assert solution.upper == pytest.approx(math.log(2), abs=0.01)
    assert solution.bootstrap["value"]["low"] < 0.01 and solution.bootstrap["value"]["high"] > 1


def test_rare_actions_widen_the_interval():
    never = feint.solve(gate(buyers(0, 200), resamples=39)).bootstrap["value"]
    assert never["low"] < -math.log(1 / 200) and never["high"] is None
    solution = feint.solve(gate(buyers(1, 199), smoothing=0, resamples=39), out="run")
    assert solution.bootstrap["value"]["high"] is None and 5 < solution.bootstrap["infinite"] < 25
    assert ", inf]" in str(solution) and solution.verify()
    (axes,) = resampled(solution.resamples, solution.summary()).axes
    assert f"{solution.bootstrap['infinite']} more are infinite" in axes.get_xlabel()


def corridor(safe):
    """Each of 60 states is logged 50 times, and this many of them took its safe action."""
    rules = [{"from": n, "player": a, "to": n + 1} for n in range(60) for a in ("safe", "fast")]
    rules = [rule | {"p": 0.5 if rule["player"] == "fast" else 1} for rule in rules]
    rules += [{"from": n, "player": "fast", "to": "lost", "p": 0.5} for n in range(60)]
    log = [[f"{n}-{k}", 0, n, "safe" if k < safe else "fast"] for n in range(60) for k in range(50)]
    average = {"log": log, "resamples": 39}
    return feint.concealment_game(initial=0, winning=60, transitions=rules, average=average)


def test_noise_at_many_states_does_not_take_the_interval_past_the_value():
    solution = feint.solve(corridor(safe=5))
    assert solution.bootstrap["value"]["low"] < solution.lower < 60 * math.log(10)
    assert solution.bootstrap["value"]["high"] > 60 * math.log(10)


def test_smoothing_at_many_states_does_not_take_the_interval_past_the_value():
    solution = feint.solve(corridor(safe=50))  # so that the value may well be 0
    assert solution.bootstrap["value"]["low"] < 0.01 and solution.lower > 0.5


def test_the_bootstrap_is_seeded_stored_and_guarded():
    log = buyers(10, 30)
    solution = feint.solve(gate(log, resamples=39), out="run")
    stored = feint.open_run("run")
    assert stored.bootstrap == solution.bootstrap and "not a proof" in str(feint.show("run"))
    for game in (gate(log[::-1], resamples=39), stored.game):
        assert feint.solve(game).bootstrap["value"] == pytest.approx(solution.bootstrap["value"])
    assert feint.solve(stored.game, seed=1).bootstrap != solution.bootstrap
    edited = stored.bootstrap | {"value": {"low": 1.3, "high": 1.4}}
    with pytest.raises(feint.VerificationError, match="bootstrap"):
        family(stored.game).verify(
            stored.game, stored.summary() | {"bootstrap": edited}, stored.tables
        )


def test_the_bootstrap_ends_at_the_time_limit():
    cut = feint.solve(gate(buyers(10, 30), resamples=100_000), time_limit=0.3, out="run")
    assert cut.bootstrap["resamples"] < cut.bootstrap["asked"] and "stopped after" in str(cut)
    cut.verify()
    none = feint.solve(gate(buyers(10, 30), resamples=39), time_limit=0, out="none")
    assert none.bootstrap["value"] is None and "There is no interval" in str(none)
    assert feint.solve(gate(buyers(1, 0))).bootstrap["value"] is None
    assert feint.solve(gate([["a", 0, "home", None]]), out="empty").verify()


def test_a_converged_run_goes_on_with_its_bootstrap():
    game = gate(buyers(10, 30), resamples=39)
    with pytest.MonkeyPatch.context() as patch:  # as if the time ran out once it had converged
        patch.setattr(bootstrap, "resample", lambda *_: bootstrap.COLUMNS.empty_table())
        assert feint.solve(game, out="run").status == "converged"
    assert feint.resume("run").bootstrap["resamples"] == 39 and feint.open_run("run").verify()


def test_a_key_of_the_average_can_be_set_alone():
    Path("log.csv").write_text(DIRTY)
    pd.DataFrame(RULES).to_csv("rules.csv")
    Path("shop.yaml").write_text(
        "{kind: concealment, initial: home, winning: paid, transitions: rules.csv, "
        "average: {log: log.csv}}"
    )
    assert feint.load("shop.yaml", **{"average.drop_impossible": "true"}).dropped.runs == 4
    with pytest.raises(feint.InputError, match="from 39"):
        feint.load("shop.yaml", **{"average.resamples": 10})


def test_a_resume_with_less_time_keeps_the_resamples_that_were_stored():
    whole = bootstrap.resample

    def only(count):
        return lambda game, _, *rest: whole(game, count, *rest)

    with pytest.MonkeyPatch.context() as patch:  # as if the time ran out after so many
        patch.setattr(bootstrap, "resample", only(39))
        first = feint.solve(gate(buyers(10, 30), resamples=50), out="run").bootstrap
        patch.setattr(bootstrap, "resample", only(3))
        with pytest.warns(UserWarning, match="is kept"):
            assert first["value"] and feint.resume("run").bootstrap == first


def test_a_sweep_goes_on_with_a_bootstrap_that_was_cut_short():
    def sweep():
        game = gate(buyers(10, 30), resamples=39)
        return feint.sweep(lambda alpha: game, vary={"alpha": [1]}, out="s").table.to_pylist()[0]

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(bootstrap, "resample", lambda *_: bootstrap.COLUMNS.empty_table())
        assert "cut short" in sweep()["warning"]
    row = sweep()
    assert row["value_low"] < row["lower"] < row["value_high"]


def test_a_sweep_stores_nothing_of_a_log_that_it_refuses():
    logs = {"bad": [["secret", 0, "/secret", "leave"]], "good": [["a", 0, "home", "search"]]}
    bad, good = feint.sweep(shop, vary={"log": logs}, out="s").table.sort_by("trial").to_pylist()
    assert "1 impossible step" in bad["error"] and "secret" not in bad["error"]
    assert "cut off" in good["warning"]


def test_a_servers_marks_for_no_value_are_blank_and_an_idle_reply_is_free():
    Path("log.csv").write_text(
        "run,step,state,player,opponent\n-,-,home,leave,-\na,1,home,search,allow\n"
        "a,2,list,back,-\na,3,home,NULL,-\n"
    )
    game = shop("log.csv", drop_impossible=True)
    assert seen(game) == {"search": 1, "back": 1} and game.dropped == (1, 2, 1)
    assert "may bias" in str(game.dropped)
    rules = [{"from": "home", "player": "-", "to": "paid"}]  # unless the game has that name
    average = {"log": [["a", 0, "home", "-"]]}
    game = feint.concealment_game(
        initial="home", winning="paid", transitions=rules, average=average
    )
    assert seen(game) == {"-": 1}


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("log.csv", "run,step,state,player,Oponent\na,0,home,leave,x", "looks like 'opponent'"),
        ("log.csv.gz", "", "is compressed"),
        ("log.jsonl", '{"run": "a"}', "is JSON"),
        ("log.csv", "secret,0,home,leave\nb,0,home,leave", "say which of 'secret'"),
        ("log.csv", "run,step,state,player\nsecret,0,/secret,leave", "state '/secret'"),
    ],
)
def test_a_log_that_is_refused_has_a_headline_that_quotes_none_of_it(name, text, message):
    Path(name).write_text(text)
    with pytest.raises(feint.InputError, match=message) as caught:
        shop(name)
    assert "average.log" in caught.value.headline and "secret" not in caught.value.headline
