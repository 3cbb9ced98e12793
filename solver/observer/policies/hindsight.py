"""A run's observer beside the Bayes observer: their payoffs at each stage, and the beliefs."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats
from feint.solver.core.errors import TooLargeError
from feint.solver.observer.labels import Labels
from feint.solver.observer.policies.exact import expectations
from feint.solver.observer.policies.filtering import BayesObserver, Posterior
from feint.solver.observer.policies.policy import ExplicitObserver, Observer


class StagePayoffs(NamedTuple):
    """[episode, stage] values whose means are the expected payoffs. Exact ones do not vary."""

    stored: Floats
    bayes: Floats
    exact_stages: tuple[int, int]  # how many of the first stages are exact, for each


def at(steps: pa.Table, key: str, t: int, stages: int) -> Labels:
    """[episode] a label at one stage."""
    return Labels.of(*steps[key].take(np.arange(t, len(steps), stages)).chunks).compact


def posteriors(bayes: BayesObserver, steps: pa.Table, stages: int) -> Iterator[Posterior]:
    """The Bayes observer's beliefs at each stage of some episodes."""
    known = bayes.start(len(steps) // stages)
    for t in range(stages):
        seen = at(steps, "observation", t, stages)
        yield (posterior := bayes.posterior(t, bayes.prospect(t, known()), seen))
        known = posterior.later


def bayes_payoffs(bayes: BayesObserver, steps: pa.Table, stages: int) -> Floats:
    """[episode, stage] what the Bayes observer would have paid in some episodes."""
    paid = (
        bayes.rules.payoffs(t, at(steps, "state", t, stages), posterior.guess)
        for t, posterior in enumerate(posteriors(bayes, steps, stages))
    )
    return np.column_stack(list(paid))


def stage_payoffs(
    bayes: BayesObserver, observer: Observer, steps: pa.Table, stages: int, most: float
) -> StagePayoffs:
    """Exact for as many stages as `most` rows allow, and from the observer's `steps` after that.

    A sampled guess is scored by its mean payoff given all that was seen. By that score the Bayes
    guess is the best in every episode, so noise cannot put the two observers in the wrong order.
    Where one of them is exact, only their difference is sampled.
    """
    rules, exact = bayes.rules, np.full((2, stages), np.nan)
    for row, each in zip(exact, (observer, bayes), strict=True):
        if isinstance(each, ExplicitObserver | BayesObserver):
            with suppress(TooLargeError):
                for t, expected in enumerate(expectations(rules, bayes.swarm, each, stages, most)):
                    row[t] = expected.payoff
    known, scores = ~np.isnan(exact), np.zeros((2, len(steps) // stages, stages))
    for t, posterior in enumerate(() if known.all() else posteriors(bayes, steps, stages)):
        if not known[:, t].all():
            guesses = at(steps, "guess", t, stages), posterior.guess
            scores[:, :, t] = [posterior.payoffs(rules, t, guess) for guess in guesses]
    regret = np.maximum(scores[0] - scores[1], 0)
    stored = np.select(list(known), [exact[0], exact[1] + regret], scores[1] + regret)
    best = np.where(known[1], np.minimum(exact[1], stored), stored - regret)
    return StagePayoffs(stored, best, tuple(known.sum(axis=1).tolist()))


def beliefs(bayes: BayesObserver, steps: pa.Table, stages: int) -> pa.Table:
    """The chance that the Bayes observer gives each state, at each stage of one episode."""
    rows = []
    told = steps.select(["state", "observation"]).to_pylist()
    for t, (step, posterior) in enumerate(zip(told, posteriors(bayes, steps, stages), strict=True)):
        odds = zip(
            posterior.state.take(posterior.odds.items).tolist(), posterior.odds.weight, strict=True
        )
        seen = {"stage": t, "observation": step["observation"]}
        rows += [seen | {"state": x, "belief": p, "is_true": x == step["state"]} for x, p in odds]
    return pa.Table.from_pylist(rows)
