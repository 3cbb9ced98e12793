"""Episodes of an observer game, all played together a stage at a time."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from feint.solver.core.errors import VerificationError
from feint.solver.observer.policies.lotteries import Dice, OffPolicyError
from feint.solver.observer.policies.policy import Observer, Swarm
from feint.solver.observer.policies.rules import Rules


def play(
    rules: Rules, swarm: Swarm, observers: Sequence[Observer], episodes: int, stages: int, seed: int
) -> list[pa.Table]:
    """For each observer of the same episodes, a row for each of the first `stages`."""
    dice, *own_dice = map(Dice, np.random.default_rng(seed).spawn(1 + len(observers)))
    (state,) = rules.prior().draw(np.zeros(episodes, np.int64), dice.rng)
    node, nodes = swarm.start(episodes), [observer.start(episodes) for observer in observers]
    pieces: list[list[pa.Table]] = [[] for _ in observers]
    try:
        for t in range(stages):
            move, observation, node = swarm.step(t, node, state, dice)
            reward, ahead = rules.advance(t, state, move, dice.rng)
            step = {
                "episode": np.arange(episodes),
                "stage": np.full(episodes, t),
                "state": state.cells,
                "move": swarm.recorded(t, move).cells,
                "observation": observation.cells,
            }
            for i, observer in enumerate(observers):
                guess, nodes[i] = observer.step(t, nodes[i], observation, own_dice[i])
                paid = {"payoff": rules.payoffs(t, state, guess), "reward": reward}
                pieces[i].append(pa.table(step | {"guess": guess.cells} | paid))
            state = ahead
    except OffPolicyError as error:
        raise VerificationError(
            "a policy has no rows for a case in play; run `feint verify`"
        ) from error
    by_episode = np.arange(episodes * stages).reshape(-1, episodes).T.ravel()
    return [pa.concat_tables(steps).combine_chunks().take(by_episode) for steps in pieces]
