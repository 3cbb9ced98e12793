"""What a swarm policy with a memory earns against the Bayes observer, by sampling.

A sampled path of observations scores the best guess's expected payoff and the expected rewards, so
only the observations add noise. Runs store the result and `verify` recomputes it, so the number of
paths and the order of the draws cannot change.
"""

import numpy as np

from feint.solver.core.arrays import Ragged, offsets, owners, renumber
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.model import Model
from feint.solver.observer.policies.bayes import (
    best_guesses,
    condition,
    draw_observations,
    propagate,
)
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph
from feint.solver.observer.sequence_form.policies import PolicyRows

_WORK = 1e8  # roughly, the multiplications to spend
_FEWEST_PATHS, _MOST_PATHS = 400, 10_000


def against_recall(
    model: Model, graph: MemoryGraph, policies: PolicyRows, seed: int
) -> dict[str, float]:
    """The mean, and the half-width of its 95% confidence interval."""
    work = sum(
        4 * (stage.states + stage.payoff.shape[1]) + layer.decisions.mean() + 50
        for stage, layer in zip(model.stages, graph.layers, strict=True)
    )
    paths = int(np.clip(_WORK / work, _FEWEST_PATHS, _MOST_PATHS))
    rng, count, earned = np.random.default_rng(seed), np.array([paths]), np.zeros(1)
    beliefs = Distributions(offsets([len(model.prior)]), np.arange(len(model.prior)), model.prior)
    memory = np.zeros(1, np.int64)  # [group], as are `count` and `earned`
    for t, (stage, layer) in enumerate(zip(model.stages, graph.layers, strict=True)):
        held, number = renumber(memory)
        rows, group = policies.moves(t, held), owners(count)
        case = held.searchsorted(rows.memory) * stage.states + stage.state[rows.move]
        start = offsets(np.bincount(case, minlength=len(held) * stage.states))
        plays = Distributions(start, stage.shows[rows.move].astype(np.int64), rows.probability)
        first_case = number.astype(np.int64) * stage.states
        beliefs = beliefs._replace(items=first_case.repeat(beliefs.support.sizes) + beliefs.items)
        luck = Ragged(offsets(count), np.sort(group + rng.random(paths)) - group)
        shown = draw_observations(
            beliefs, plays, stage.reward[rows.move], stage.states, luck, earned
        )
        children, count = np.unique(group * stage.observations + shown, return_counts=True)
        parent, shown = np.divmod(children, stage.observations)
        joint = condition(beliefs, parent, shown, plays)
        posteriors = propagate(joint, Distributions.pure(stage.state[rows.move]), stage.states)
        earned = earned[parent] + best_guesses(posteriors, stage.payoff)[1]
        if len(stage.chance):
            links = Distributions(*stage.successors, stage.chance)
            moves = joint._replace(items=rows.move.astype(np.int64)[joint.items])
            beliefs = propagate(moves, links, model.stages[t + 1].states)
            memory = layer.follow(memory[parent], shown)
    earned = earned.repeat(count)
    return {"mean": float(earned.mean()), "ci95": float(1.96 * earned.std(ddof=1) / paths**0.5)}
