"""Learning an opponent passively, from average players' runs."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from feint.experiments.reports.text import records, table_lines
from feint.experiments.studies.policies import PolicyReader, Source
from feint.experiments.studies.report import Report, Several
from feint.experiments.studies.unseen import response_warnings
from feint.solver.concealment.game.logs import LogFormat, read_log
from feint.solver.concealment.policies.play import Play
from feint.solver.concealment.policies.sampling import sample_replies
from feint.solver.concealment.results.unseen import unseen_sentences, unseen_taken
from feint.solver.concealment.studies.learning import MOST_STEPS, LearnedPolicy, count_replies
from feint.solver.core.arrays import Floats, Ints
from feint.solver.core.fields import Count, Number
from feint.solver.core.loop import Bounds
from feint.solver.core.places import Place
from feint.solver.core.units import finite

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CURVE = "learning_curve"
Chance = Annotated[Number, Field(gt=0, le=1)]
_AGAINST_TRUE = (
    "Against the true opponent its KL is {kl:.7g} nats (the best safe policy: {best_safe_kl:.7g}; "
    "the best of all: {optimal_kl:.7g}), and it loses with probability {lose_probability:.7g} "
    "(an average player: {average_lose_probability:.7g})."
)


class LearningSettings(LogFormat):
    """The settings of `feint learn`."""

    log: Any = None
    opponent: Any = None
    runs: Count | None = None
    samples: Several[Annotated[Count, Field(ge=1)]] = Field([100])
    epsilon: Annotated[Number, Field(gt=0)] = 0.1
    lose: Chance = 0.1
    delta: Chance = 0.05
    steps: Annotated[Count, Field(ge=1, le=MOST_STEPS)] | None = None
    beta: Annotated[Number, Field(ge=0, lt=1)] | None = None
    seed: Count = 0


@dataclass(frozen=True, eq=False)
class Learning(Report):
    """The learned policy, and the table `learning_curve` with a row for each number of samples."""

    def plot(self) -> "Figure":
        """A matplotlib figure of the learning curve."""
        from feint.experiments.studies.figures import learning_curve

        return learning_curve(self.tables[CURVE], self.figures)

    def plots(self) -> dict[str, "Figure"]:
        return {CURVE: self.plot()} if len(self.tables[CURVE]) > 1 else {}


def learn(game: Source, **settings: Any) -> Learning:
    """Algorithm 1 of the identity paper: the best safe policy against an estimated opponent.

    It learns from `log`, a table of average players' runs, or from `runs` (default 10,000) that it
    samples against `opponent` with `seed`. A state is known once it has `samples` (m, default 100)
    of the opponent's actions. Given the true `opponent`, the learned policy is evaluated exactly.
    `epsilon`, `lose` (λ), `delta`, `steps` (L) and `beta` are the terms of the guarantee.

    A list of `samples` gives a learning curve, and the rest of the result is for the last of them.
    `columns`, `time_format`, `drop_impossible` and `abandoned` say how to read the log.
    """
    return learn_at(Place("learn"), PolicyReader(game, "learn"), settings)


def learn_at(place: Place, read: PolicyReader, settings: dict[str, Any]) -> Learning:
    game, model, asked = read.game, read.game.model, LearningSettings.read(settings, place)
    if game.alpha is not None:
        raise place.error(
            f"learning is for a player who must win, and the game has alpha {game.alpha:g}; remove "
            "that, as with --set alpha=null"
        )
    if asked.log is None and asked.opponent is None:
        raise place.error("there is nothing to learn from; give a log, or an opponent to sample")
    if asked.log is not None and asked.runs is not None:
        raise (place / "runs").error("it applies only to sampling, and a log is given; keep one")
    asked.require_log(asked.log, place)
    read.require_feasible()
    true = None if asked.opponent is None else read.opponent(asked.opponent, place / "opponent")
    log = None if asked.log is None else read_log(asked.log, asked, place, model)
    runs = len(log.names) if log else 10_000 if asked.runs is None else asked.runs

    def observed(kept: int) -> tuple[Ints, Ints]:
        """Each state's samples, and the replies among the first. The runs are always the same."""
        if log is not None:
            return count_replies(game, log, kept)
        assert true is not None
        rng = np.random.default_rng(asked.seed)
        return sample_replies(read.average_play(true), runs, rng, kept)

    *others, kept = asked.samples
    samples, replies = observed(kept)
    learned = LearnedPolicy.fit(game, samples, replies, kept)
    fits = {m: LearnedPolicy.fit(game, *observed(m), m) for m in set(others) - {kept}}
    points = {m: _point(m, fit, true) for m, fit in sorted((fits | {kept: learned}).items())}
    curve = pa.Table.from_pylist(list(points.values()))
    read.warn_of_unseen()
    if taken := unseen_taken(game, learned.player.policy):
        answer = "no policy is sure to win, so there is none to learn"
        if (seen := game.seen_only).feasible:
            other = LearnedPolicy.fit(seen, samples, replies, kept)
            kl = Play(seen, other.player.policy, other.estimate, other.player.switch).kl
            answer = f"the policy learned has a KL of {kl:.7g} nats against the estimated opponent"
        read.warnings += unseen_sentences("The learned policy can take", taken, answer)
    value = read.value
    terms = learned.guarantee(
        value, asked.epsilon, asked.lose, asked.delta, asked.steps, asked.beta
    )
    candidates, known = game.regions.sure & ~model.over, learned.known
    figures = {
        "runs": runs,
        **records(pa.Table.from_pylist([point := points[kept]]))[0],
        CURVE: records(curve),
        "equilibrium_value": finite(value),
        "guarantee": terms,
    }
    lines = [
        f"From {runs:,} runs, {known.sum():,} of {candidates.sum():,} states are known, with "
        f"{kept:,} samples each: {model.named(known, 8) or 'none'}.",
        "The learned policy switches to average play for good on entering any other state.",
        f"Against the estimated opponent its KL is {point['estimated_kl']:.7g} nats, and it "
        f"switches with probability {figures['estimated_switch_probability']:.4g}.",
        f"At the equilibrium of the game, the KL is at most {Bounds(0, value).text()[1]} nats.",
    ]
    if true is not None:
        found, best, safe = learned.against(read.average_play(true))
        read.warnings += response_warnings(best, "the true opponent")
        if safe is not best:
            read.warnings += response_warnings(safe, "the true opponent", safe=True)
        figures |= {key: finite(figure) for key, figure in found.items()}
        lines.append(_AGAINST_TRUE.format(**point, **found))
    lines += _guarantee_lines(terms)
    if len(curve) > 1:
        title = f"The learning curve. The policy that is kept is the one for {kept:,} samples."
        note = (
            "More samples estimate a state better, but leave more states unknown. A policy that "
            "switches to average play there has a lower KL, and may lose."
        )
        lines = [title, *table_lines(curve, None), note, "", *lines]
    report = Learning(game, figures, lines, learned.tables() | {CURVE: curve})
    return report.of_log(log).warned(read.warnings)


def _point(kept: int, learned: LearnedPolicy, true: Floats | None) -> dict[str, Any]:
    """A row of the learning curve."""
    game, (policy, switch) = learned.game, learned.player
    expected, candidates = Play(game, policy, learned.estimate, switch), game.regions.sure
    point = {
        "samples": kept,
        "known_states": int(learned.known.sum()),
        "unknown_states": int((candidates & ~game.model.over & ~learned.known).sum()),
        "estimated_kl": expected.kl,
        "estimated_switch_probability": expected.chance(~game.model.over),
    }
    if true is None:
        return point
    play = Play(game, policy, true, switch)
    return point | {"kl": play.kl, "lose_probability": play.lose_probability}


def _guarantee_lines(terms: dict[str, Any]) -> list[str]:
    verdict = "holds" if terms["contraction_holds"] else "fails"
    check = (
        "Assumption 3 {verdict} for L = {L} and β = {beta:.6g}: the contraction is "
        "{contraction:.6g}, and {contraction_allowed:.6g} is allowed (the least β that passes is "
        "{least_beta:.6g})."
    )
    needs = (
        "For ε = {epsilon:g}, λ = {lambda:g} and δ = {delta:g}, Proposition 4 asks for m = "
        "10^{log10_m:.2f} samples a state and n = 10^{log10_n:.2f} runs; with fewer it promises "
        "nothing."
    )
    if terms["log10_n"] is None:
        needs = "Proposition 4 gives no finite sample sizes here; try a larger L."
    return [check.format(verdict=verdict, **terms), needs.format(**terms)]
