"""Episodes of an observer game, all played together a stage at a time."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats
from feint.solver.core.errors import VerificationError
from feint.solver.observer.policies.lotteries import Dice, OffPolicyError
from feint.solver.observer.policies.policy import Observer, Swarm
from feint.solver.observer.policies.rules import Rules

_Step = tuple[pa.Array, pa.Array, pa.Array, pa.Array, Floats, Floats]  # see `_by_episode`


def play(
    rules: Rules, swarm: Swarm, observer: Observer, episodes: int, stages: int, seed: int
) -> pa.Table:
    """A row for each of the first `stages` of each episode."""
    dice, own_dice = map(Dice, np.random.default_rng(seed).spawn(2))
    (state,) = rules.prior().draw(np.zeros(episodes, np.int64), dice.rng)
    node, observer_node, steps = swarm.start(episodes), observer.start(episodes), list[_Step]()
    try:
        for t in range(stages):
            move, observation, node = swarm.step(t, node, state, dice)
            reward, ahead = rules.advance(t, state, move, dice.rng)
            guess, observer_node = observer.step(t, observer_node, observation, own_dice)
            labels = state.cells, swarm.recorded(t, move).cells, observation.cells, guess.cells
            steps.append((*labels, rules.payoffs(t, state, guess), reward))
            state = ahead
    except OffPolicyError as error:
        raise VerificationError(
            "a policy has no rows for a case in play; run `feint verify`"
        ) from error
    return _by_episode(steps, episodes)


def _by_episode(steps: Sequence[_Step], episodes: int) -> pa.Table:
    episode, stage = np.divmod(np.arange(episodes * len(steps)), len(steps))
    *labels, payoff, reward = zip(*steps, strict=True)
    columns = [*map(pa.concat_arrays, labels), np.concatenate(payoff), np.concatenate(reward)]
    table = pa.table(columns, ["state", "move", "observation", "guess", "payoff", "reward"])
    table = table.take(stage * episodes + episode)
    return table.add_column(0, "episode", [episode]).add_column(1, "stage", [stage])
