"""What two policies earn at each stage, with no sampling.

Each walk goes forward through all that can happen, and yields a stage's expected payoff and reward.
It raises TooLargeError once it has handled `most` rows, so its first stages may still be of use.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats
from feint.solver.observer.labels import Labels, distinct_cases
from feint.solver.observer.policies.filtering import Allowance, BayesObserver
from feint.solver.observer.policies.lotteries import Lotteries, each
from feint.solver.observer.policies.policy import ExplicitObserver, Observer, Swarm
from feint.solver.observer.policies.rules import Rules

_PER_STAGE = 500  # rows that cost as much as a stage with none


class Expected(NamedTuple):
    payoff: float
    reward: float


class _Rows:
    """A joint distribution: the chance of each row, and its labels by name."""

    def __init__(self, chance: Floats, labels: dict[str, Labels], room: Allowance) -> None:
        self.chance, self._labels, self._room = chance, labels, room

    def __getitem__(self, name: str) -> Labels:
        return self._labels[name]

    def over(self, *names: str) -> "_Rows":
        """The marginal distribution of these labels."""
        example, case = distinct_cases(*map(self.__getitem__, names))
        labels = {name: self[name].take(example) for name in names}
        return _Rows(np.bincount(case, self.chance), labels, self._room)

    def then(self, rule: Callable[..., Lotteries], t: int, given: str, drawn: str) -> "_Rows":
        """A row for each outcome of a rule. The last of those `drawn` is its last outcome."""
        lotteries = each(rule, t, *map(self.__getitem__, given.split()), spend=self._room.spend)
        owner, (*first, last) = lotteries.case, drawn.split()
        labels = {name: column.take(owner) for name, column in self._labels.items()}
        labels |= {name: lotteries.every(i) for i, name in enumerate(first)}
        labels[last] = lotteries.every(-1)
        return _Rows(self.chance[owner] * lotteries.probability, labels, self._room)


def expectations(
    rules: Rules, swarm: Swarm, observer: Observer, stages: int, most: float
) -> Iterator[Expected]:
    """Against an observer whose lotteries cannot be listed, each payoff is NaN."""
    if isinstance(observer, BayesObserver):
        rewards = _joint(rules, swarm, None, stages, Allowance(most))
        payoffs = _histories(BayesObserver(rules, swarm, Allowance(most)), stages)
        return (Expected(paid, both.reward) for both, paid in zip(rewards, payoffs, strict=True))
    explicit = observer if isinstance(observer, ExplicitObserver) else None
    return _joint(rules, swarm, explicit, stages, Allowance(most))


def _joint(
    rules: Rules, swarm: Swarm, observer: ExplicitObserver | None, stages: int, room: Allowance
) -> Iterator[Expected]:
    """Follow the joint distribution of the state, the swarm's node and the observer's memory."""
    rows = _Rows(np.ones(1), {"node": swarm.start(1), "memory": Labels.single(0)}, room)
    rows = rows.then(lambda *_: rules.prior(), 0, "node", "state")
    if observer:
        rows = rows.then(lambda *_: observer.opening(), 0, "memory", "memory")
    for t in range(stages):
        room.spend(_PER_STAGE)
        if swarm.enter:
            rows = rows.then(swarm.enter, t, "node state", "node").over("node", "state", "memory")
        rows = rows.then(swarm.moves, t, "node state", "move observation believed")
        payoff, made = np.nan, rows.over("state", "move")
        if observer:
            seen = rows.over("memory", "observation", "state")
            seen = seen.then(observer.guesses, t, "memory observation", "guess")
            payoff = float(seen.chance @ rules.payoffs(t, seen["state"], seen["guess"]))
        reward = made.chance @ rules.rewards(t, made["state"], made["move"])
        yield Expected(payoff, float(reward))
        if t + 1 == stages:
            return
        if leave := swarm.leave:
            rows = rows.then(lambda *x, f=leave: Lotteries.sure(f(*x)), t, "node believed", "node")
        if observer:
            rows = rows.then(observer.onward, t, "memory observation", "memory")
        rows = rows.then(rules.next_states, t, "state move", "state")
        rows = rows.over("node", "state", "memory")


def _histories(bayes: BayesObserver, stages: int) -> Iterator[float]:
    """Follow the Bayes observer's beliefs. Histories that lead to one belief are merged."""
    known = bayes.start(1)()
    chance: Floats = np.ones(1)  # [group]
    for t in range(stages):
        bayes.room.spend(_PER_STAGE)
        prospect = bayes.prospect(t, known)
        parent, observation, likelihood = prospect.observations(bayes.room)
        chance = chance[parent] * likelihood
        posterior = bayes.posterior(t, prospect._replace(group=parent), observation)
        yield float(chance @ posterior.payoffs(bayes.rules, t, posterior.guess))
        if t + 1 < stages:
            known = posterior.later()
            _, first, same = np.unique(known.beliefs.keys(1e-13), True, True)
            chance = np.bincount(same[known.group], chance)
            known = known._replace(beliefs=known.beliefs.take(first))
