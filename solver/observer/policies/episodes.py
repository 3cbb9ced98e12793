"""Episodes of an observer game, all played together a stage at a time."""

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Ints, owners
from feint.solver.observer.labels import label
from feint.solver.observer.model import Model
from feint.solver.observer.policies.lotteries import Lotteries
from feint.solver.observer.policies.observers import Observer
from feint.solver.observer.policies.swarms import Swarm
from feint.solver.observer.stored import StageWords


def play(
    model: Model,
    swarm: Swarm,
    observers: list[Observer],
    episodes: int,
    seed: int,
    stages: int = 0,
) -> list[pa.Table]:
    """For each observer of the same episodes, a row for each stage, or for the first `stages`."""
    rng, *own = np.random.default_rng(seed).spawn(1 + len(observers))
    node: Ints = np.zeros(episodes, np.int64)
    state = Lotteries(np.zeros(len(model.prior), np.int64), model.prior).draw(node, rng)
    pieces: list[list[pa.Table]] = [[] for _ in observers]
    for t in range(stages or len(model.stages)):
        stage, names = model.stages[t], model.names[t]
        turn = swarm.turn(words := StageWords(model, t))
        if turn.memory is not None:
            node = turn.memory
        elif turn.links is not None:
            node = turn.links.node[turn.links.lotteries.draw(node * stage.states + state, rng)]
        row = Lotteries(turn.case, turn.probability).draw(node * stage.states + state, rng)
        move, shown = turn.move[row], turn.shows[row]
        step = {
            "episode": np.arange(episodes),
            "stage": np.full(episodes, t),
            "state": label(state, names.state),
            "move": turn.names(row),
            "observation": label(shown, names.observation),
        }
        for observer, luck, steps in zip(observers, own, pieces, strict=True):
            guess = observer(words, turn, shown, luck)
            paid = {"payoff": stage.payoff[state, guess], "reward": stage.reward[move]}
            steps.append(pa.table(step | {"guess": label(guess, names.guess)} | paid))
        if len(stage.chance):
            swarm.see(words, shown, rng)
            links = Lotteries(owners(stage.successors.sizes), stage.chance)
            state = stage.successors.items[links.draw(move, rng)].astype(np.int64)
    by_episode = np.arange(episodes * (t + 1)).reshape(-1, episodes).T.ravel()
    return [pa.concat_tables(steps).combine_chunks().take(by_episode) for steps in pieces]
