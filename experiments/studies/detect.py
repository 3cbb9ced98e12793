"""The defender's side: how well a likelihood-ratio test tells an attacker from average players."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import pyarrow as pa
from pydantic import Field

from feint.experiments.reports.naming import STORED, policy_name
from feint.experiments.studies.policies import PolicyReader, Source
from feint.experiments.studies.report import Report, Several
from feint.solver.concealment.game.logs import Log, LogFormat, read_log
from feint.solver.concealment.policies.play import Player
from feint.solver.concealment.studies.detection import (
    MOST_RUNS,
    SampledScores,
    affordable_samples,
    score_log,
)
from feint.solver.concealment.studies.thresholds import log_rules
from feint.solver.core.arrays import Floats
from feint.solver.core.fields import Count, Number
from feint.solver.core.places import Place
from feint.solver.core.units import finite, plural

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CAVEAT = (
    "These rates hold for the attacker modelled, not for every attacker: one who plays otherwise "
    "may be caught less often."
)


class DetectionSettings(LogFormat):
    """The settings of `feint detect`."""

    player: Any = STORED
    opponent: Any = STORED
    runs: Several[Annotated[Count, Field(ge=1, le=MOST_RUNS)]] = Field([1])
    false_positive_rate: Annotated[Number, Field(ge=1e-9, lt=1)] = 0.05
    detection_rate: Annotated[Number, Field(gt=0, le=1 - 1e-9)] = 0.95
    log: Any = None
    samples: Annotated[Count, Field(ge=1000, le=10**8)] | None = None
    seed: Count = 0


@dataclass(frozen=True, eq=False)
class Detection(Report):
    """The test's figures, its `roc` table, and with a log, each run's `scores`."""

    def plot(self) -> "Figure":
        """A matplotlib figure of the ROC curves, on a logarithmic false-positive axis."""
        from feint.experiments.studies.figures import roc_curves

        return roc_curves(self.tables["roc"], self["tests"], self["false_positive_rate"])

    def plots(self) -> dict[str, "Figure"]:
        return {"roc": self.plot()}


def detect(game: Source, **settings: Any) -> Detection:
    """The likelihood-ratio test for the attacker `player` against `opponent`.

    Both are the equilibrium's by default, and take any form that `evaluate` does. `player` may be a
    list of attackers, each of which gets its own test. `runs` is a number of runs seen together, or
    several. The threshold is for `false_positive_rate` (0.05), and the runs needed are for
    `detection_rate` (0.95). Each run in `log` gets a score, and the thresholds then keep to the
    rate against its opponent; the keywords for reading it are those of `learn`.
    The score's distribution is as precise as `samples` runs of each kind, drawn with `seed`.
    `game` may be a run folder.
    """
    return detect_at(Place("detect"), PolicyReader(game, "detect"), settings)


def detect_at(
    place: Place, read: PolicyReader, settings: dict[str, Any], effort: float = 1
) -> Detection:
    """`effort` scales the default number of samples."""
    game, asked = read.game, DetectionSettings.read(settings, place)
    asked.require_log(asked.log, place)
    named = read.named(asked.player, "player")
    players = {name: read.player(policy, place / "player") for name, policy in named}
    if not players or len(players) < len(named):
        raise (place / "player").error("give one or more attackers, each once")
    opponent = read.opponent(asked.opponent, place / "opponent")
    log = None if asked.log is None else read_log(asked.log, asked, place, game.model)
    found = [_attacker(read, asked, *each, opponent, log, effort) for each in players.items()]
    figures = {
        **(found[0].figures if len(found) == 1 else {}),
        "opponent": policy_name(read.solution, asked.opponent),
        "false_positive_rate": asked.false_positive_rate,
        "rate_holds_for": "this opponent" if log is None else "the log's opponent",
        "wanted_detection_rate": asked.detection_rate,
        "attackers": [one.figures for one in found],
        "tests": [test for one in found for test in one.tests],
        "caveat": CAVEAT,
    }
    tables = {key: pa.concat_tables(one.tables[key] for one in found) for key in found[0].tables}
    if log is not None:
        rows = tables["scores"].to_pylist()
        figures["scores"] = [row | {"score": finite(row["score"])} for row in rows]
    lines = [*(line for one in found for line in one.lines), CAVEAT]
    if log is not None and log.dropped:
        lines.insert(0, "Those runs have no score, and may be attackers' too.")
    return Detection(game, figures, lines, tables).of_log(log).warned(read.warnings)


class _Attacker(NamedTuple):
    figures: dict[str, Any]
    tests: list[dict[str, Any]]
    tables: dict[str, pa.Table]
    lines: list[str]


def _attacker(
    read: PolicyReader,
    asked: DetectionSettings,
    name: str,
    player: Player,
    opponent: Floats,
    log: Log | None,
    effort: float,
) -> _Attacker:
    """The test for one attacker. It does not depend on which others are asked for."""
    game, attacker = read.game, read.play(player, opponent)
    honest = read.play(player._replace(policy=game.average), opponent)
    samples = asked.samples or max(int(effort * affordable_samples(attacker, honest)), 1000)
    sampled, rate = SampledScores(attacker, honest, samples, asked.seed), asked.false_positive_rate
    rules = {} if log is None else log_rules(game, player, log, rate, {1, *asked.runs})
    found = [sampled.test(runs, rate, rules.get(runs)) for runs in dict.fromkeys(asked.runs)]
    tests, curves = zip(*found, strict=True)
    needed = sampled.one_run.runs_needed(rate, asked.detection_rate)
    against = f"{rate:g} against this opponent"
    if log is not None:
        against = f"at most {rate:g} against the log's opponent (detection is against this one)"
    lines = [
        f"Player {name} against opponent {policy_name(read.solution, asked.opponent)}: KL "
        f"{attacker.kl:.7g} nats a run. At a false-positive rate of {against}:",
        *map(_test_line, tests),
        f"Runs needed to detect {100 * asked.detection_rate:g}% of attackers, if the opponent is "
        f"known to be this one: {needed or f'over {MOST_RUNS:,}'}.",
    ]
    tables = {"roc": pa.concat_tables(curves)}
    if log is not None:
        tables["scores"] = score_log(game, player, log, rules[1], rate)
        lines += _score_lines(tables["scores"].to_pylist())
    return _Attacker(
        {"player": name, "kl": finite(attacker.kl), "samples": samples, "runs_needed": needed},
        [test | {"player": name} for test in tests],
        {key: t.append_column("player", pa.repeat(name, len(t))) for key, t in tables.items()},
        lines,
    )


def _test_line(test: dict[str, Any]) -> str:
    rule = f"every score that the attacker can get (a rate of {test['false_positive_rate']:.3g})"
    if test["threshold"] is not None:
        tied = f"up to {test['tie_width']:.2g} below" if test["tie_width"] else "equal to"
        rule = (
            f"total scores above {test['threshold']:.4f}, and {test['tie_probability']:.1%} of "
            f"those {tied} it,"
        )
    error = f" ± {test['auc_ci95']:.4f}" * (test["auc_ci95"] >= 5e-5)
    return (
        f"  {plural(test['runs'], 'run')}: AUC {test['auc']:.4f}{error}; "
        f"flagging {rule} detects {test['detection_rate']:.2%}"
    )


def _score_lines(rows: list[dict[str, Any]], most: int = 20) -> list[str]:
    flagged = sum(row["flagged"] for row in rows)
    rest = f"; the top {most} follow, and --json or --out gives all" if len(rows) > most else ""
    verb = "is" if flagged == 1 else "are"
    lines = [f"The log has {plural(len(rows), 'run')}, of which {flagged:,} {verb} flagged{rest}:"]
    for row in sorted(rows, key=lambda row: -row["score"])[:most]:
        notes = ", unfinished" * (not row["finished"]) + ", flagged" * row["flagged"]
        if 0 < row["flag_probability"] < 1:
            notes += f", at the threshold: flag with probability {row['flag_probability']:.1%}"
        lines.append(f"  {row['run']}: score {row['score']:.4f}, p ≤ {row['p_value']:.3g}{notes}")
    return lines
