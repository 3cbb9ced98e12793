"""The Bayes observer, who knows the swarm's policy. The terms are those of `bayes`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, offsets, renumber, runs
from feint.solver.core.errors import TooLargeError
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.labels import Labels, among_cases, distinct_cases
from feint.solver.observer.policies.bayes import condition, propagate
from feint.solver.observer.policies.lotteries import Dice, Lotteries, follow
from feint.solver.observer.policies.policy import Observer, Swarm
from feint.solver.observer.policies.rules import Rules

_AT_ONCE = 20_000  # pairs of a state and a guess


@dataclass
class Allowance:
    """How many more rows of lotteries and beliefs may be handled."""

    left: float = math.inf

    def spend(self, rows: int) -> None:
        self.left -= rows
        if self.left < 0:
            raise TooLargeError("the policies have too many cases to weigh")


class Knowledge(NamedTuple):
    """What the Bayes observer knows before a stage."""

    group: Ints  # [episode]
    beliefs: Distributions  # [group] over cases
    node: Labels  # [case]
    state: Labels  # [case]


class Prospect(NamedTuple):
    """Its knowledge once the swarm has drawn its node, with the swarm's moves in each case."""

    group: Ints
    beliefs: Distributions
    node: Labels
    state: Labels
    moves: Lotteries

    def observations(self, room: Allowance) -> tuple[Ints, Labels, Floats]:
        """All that each group may see next: the group, the observation, and its chance."""
        example, shows = distinct_cases(shown := self.moves.every(1))
        room.spend(np.diff(self.moves.start)[self.beliefs.items].sum())
        plays = Distributions(self.moves.start, shows, self.moves.probability)
        odds = propagate(self.beliefs, plays, len(example))
        possible = np.flatnonzero(odds.weight)
        return (
            odds.owner[possible],
            shown.take(example[odds.items[possible]]),
            odds.weight[possible],
        )


class Posterior(NamedTuple):
    """What it believes of a stage's state, after the observation."""

    group: Ints  # [episode]
    odds: Distributions  # [group] over `state`
    state: Labels
    guess: Labels  # [episode] the best
    later: Callable[[], Knowledge]  # a call, so that none is worked out for after the last stage

    def payoffs(self, rules: Rules, t: int, guess: Labels) -> Floats:
        """[episode] what a guess pays on average, given all that was seen."""
        pairs = self.group * len(guess) + distinct_cases(guess)[1]
        _, example, pair = np.unique(pairs, True, True)
        paid = []
        for first, end in runs(self.odds.support.sizes[self.group[example]], _AT_ONCE):
            odds = self.odds.take(self.group[example[first:end]])
            guessed = guess.take(example[first:end][owner := odds.owner])
            payoffs = rules.payoffs(t, self.state.take(odds.items), guessed)
            paid.append(np.bincount(owner, odds.weight * payoffs))
        return np.concatenate(paid)[pair]


@dataclass(eq=False)
class BayesObserver(Observer):
    """Knows the swarm's policy, forgets nothing, and makes the best guess.

    Its node gives its knowledge when called.
    """

    rules: Rules
    swarm: Swarm
    room: Allowance = field(default_factory=Allowance)

    def start(self, episodes: int) -> Callable[[], Knowledge]:
        prior = self.rules.prior()
        count = len(prior.weight)
        beliefs = Distributions(offsets([count]), np.arange(count), prior.probability)
        group = np.zeros(episodes, np.int64)
        return lambda: Knowledge(group, beliefs, self.swarm.start(count), prior.every())

    def step(
        self, t: int, node: Callable[[], Knowledge], observation: Labels, dice: Dice
    ) -> tuple[Labels, Callable[[], Knowledge]]:
        posterior = self.posterior(t, self.prospect(t, node()), observation)
        return posterior.guess, posterior.later

    def prospect(self, t: int, known: Knowledge) -> Prospect:
        if self.swarm.enter:
            links = self.swarm.enter(t, known.node, known.state)
            state_of_link = known.state.take(links.case)
            known = _onward(known.group, known.beliefs, links, links.every(), state_of_link)
        self.room.spend(len(known.beliefs.items))
        moves = self.swarm.moves(t, known.node, known.state)
        self.room.spend(len(moves.weight))
        return Prospect(*known, moves)

    def posterior(self, t: int, known: Prospect, observation: Labels) -> Posterior:
        moves, (example, shown) = known.moves, distinct_cases(observation)
        row, shows = among_cases([moves.every(1)], [observation.take(example)])
        order = np.lexsort((shows, case := moves.case[row]))
        row, shows, case = row[order], shows[order], case[order]  # [play]
        start = offsets(np.bincount(case, minlength=len(known.state)))
        groups, group = np.unique(known.group * len(example) + shown, return_inverse=True)
        parent, seen = np.divmod(groups, len(example))
        self.room.spend(known.beliefs.support.sizes[parent].sum() // 10)  # each is quick
        plays = Distributions(start, shows, moves.probability[row])
        joint = condition(known.beliefs, parent, seen, plays)
        distinct, state = distinct_cases(known.state)
        odds = propagate(joint, Distributions.pure(state[case]), len(distinct))
        guess = self.rules.best_guesses(t, states := known.state.take(distinct), odds)

        def later() -> Knowledge:
            play, number = renumber(joint.items)  # only those that some group finds possible
            node, state = known.node.take(case[play]), known.state.take(case[play])
            if self.swarm.leave:
                node = follow(self.swarm.leave, t, node, moves.outcomes[-1](row[play]))
            links = self.rules.next_states(t, state, moves.outcomes[0](row[play]))
            possible = joint._replace(items=number.astype(np.int64))
            return _onward(group, possible, links, node.take(links.case), links.every())

        return Posterior(group, odds, states, guess.take(group), later)


def _onward(
    group: Ints, beliefs: Distributions, links: Lotteries, node: Labels, state: Labels
) -> Knowledge:
    """The beliefs after lotteries whose rows lead to these nodes and states."""
    example, case = distinct_cases(node, state)
    beliefs = propagate(beliefs, Distributions(links.start, case, links.probability), len(example))
    return Knowledge(group, beliefs, node.take(example), state.take(example))
