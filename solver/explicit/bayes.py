"""What a swarm policy earns against an observer that forgets nothing, by sampling.

Each sampled path of observations is followed by the exact Bayes filter. The path scores the best
guess's expected payoff and the expected rewards, so only the observations add noise.
"""

import numpy as np

from feint.solver.arrays import Floats, Ints, distinct, kernel
from feint.solver.explicit.policies import Policies
from feint.solver.explicit.skeleton import Skeleton
from feint.solver.observer.model import Model

_WORK = 1e8  # roughly, the multiplications to spend
_FEWEST_PATHS, _MOST_PATHS = 400, 10_000


def against_recall(
    model: Model, skeleton: Skeleton, policies: Policies, seed: int
) -> dict[str, float]:
    """The mean, and the half-width of its 95% confidence interval."""
    work = sum(
        4 * (stage.states + stage.payoff.shape[1]) + layer.decisions.mean() + 50
        for stage, layer in zip(model.stages, skeleton.layers, strict=True)
    )
    paths = int(np.clip(_WORK / work, _FEWEST_PATHS, _MOST_PATHS))
    rng, earned = np.random.default_rng(seed), np.zeros(paths)
    belief, memory = np.tile(model.prior, (paths, 1)), np.zeros(paths, np.int64)
    for t, (stage, layer) in enumerate(zip(model.stages, skeleton.layers, strict=True)):
        rows = policies.moves_at(t, distinct(memory))
        ahead = np.zeros((paths, model.stages[t + 1].states if len(stage.chance) else 0))
        runs = np.searchsorted(rows.memory, np.stack([memory, memory + 1], axis=1))
        shown = _filter(
            (runs, rows.move.astype(np.int64), rows.probability.copy()),
            (stage.state, stage.shows, stage.reward, stage.payoff),
            (*stage.successors, stage.chance),
            rng.random(paths),
            (belief, ahead, earned),
        )
        belief, memory = ahead, layer.follow(memory, shown)
    return {"mean": float(earned.mean()), "ci95": float(1.96 * earned.std(ddof=1) / paths**0.5)}


@kernel
def _filter(
    policy: tuple[Ints, Ints, Floats],
    stage: tuple[Ints, Ints, Floats, Floats],
    transitions: tuple[Ints, Ints, Floats],
    luck: Floats,
    paths: tuple[Floats, Floats, Floats],
) -> Ints:
    """Draw each path's next observation, score the stage, and set the next belief."""
    (runs, move, probability), (state, shows, reward, payoff) = policy, stage
    (first, successor, chance), (belief, ahead, earned) = transitions, paths
    shown, paid = np.zeros(len(luck), np.int64), np.empty(payoff.shape[1])
    posterior = np.empty(len(payoff))
    for i in range(len(luck)):
        left = luck[i]
        for row in range(runs[i, 0], runs[i, 1]):
            flow = belief[i, state[move[row]]] * probability[row]
            earned[i] += flow * reward[move[row]]
            if flow > 0 and left >= 0:
                shown[i] = shows[move[row]]
                left -= flow
        total = 0.0
        posterior[:] = 0
        for row in range(runs[i, 0], runs[i, 1]):
            m = move[row]
            if shows[m] == shown[i]:
                flow = belief[i, state[m]] * probability[row]
                total += flow
                posterior[state[m]] += flow
                for k in range(first[m], first[m + 1]):
                    ahead[i, successor[k]] += flow * chance[k]
        paid[:] = 0
        for s in range(len(posterior)):
            if posterior[s] > 0:
                for g in range(len(paid)):
                    paid[g] += posterior[s] / total * payoff[s, g]
        earned[i] += paid.min()
        for s in range(ahead.shape[1]):
            ahead[i, s] /= total
    return shown
