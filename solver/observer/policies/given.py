"""A user's own swarm or observer. It makes its choices with a function, or from a table."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import offsets
from feint.solver.core.errors import InputError, TooLargeError
from feint.solver.core.fields import show, sums_to_one
from feint.solver.core.places import Place
from feint.solver.observer.labels import Labels
from feint.solver.observer.policies.lotteries import Dice, Lotteries
from feint.solver.observer.policies.notation import Notation
from feint.solver.observer.policies.policy import ExplicitObserver, Swarm, Update
from feint.solver.observer.policies.rules import IllegalError, Rules

GIVEN = {"swarm": "state", "observer": "observation"}  # what each side's choice depends on
Seen = tuple[str, ...]  # the observations of earlier stages, oldest first
Odds = list[tuple[str, float]]
_MOST_CASES = 200_000  # of one stage, that a user's policy is asked about


class UnknownOddsError(InputError):
    """A function draws its own random numbers, so it can be played but not weighed."""


class Chooser(ABC):
    """A user's choices, which depend on at most the last `remembers` observations."""

    place: Place
    remembers: int

    @abstractmethod
    def play(self, t: int, given: str, seen: Seen) -> Odds:
        """The lottery of one episode."""

    def odds(self, t: int, given: str, seen: Seen) -> Odds:
        """The lottery of every episode in this case."""
        return self.play(t, given, seen)


class Function(Chooser):
    """`function(stage, state)` or `function(stage, observation)`, and `seen` or `rules` by name."""

    def __init__(
        self, function: Callable[..., Any], side: str, notation: Notation, rules: Any, place: Place
    ) -> None:
        self.place, self._function, self._notation = place, function, notation
        self._given = GIVEN[side]
        try:
            signature = inspect.signature(function)
            self._extras = {k: rules for k in ("seen", "rules") if k in signature.parameters}
            signature.bind(0, "", **self._extras)
        except (TypeError, ValueError):
            raise place.error(
                f"the function must take (stage, {self._given}); after those it may take "
                "arguments named `seen` and `rules`"
            ) from None
        self.remembers = 2**62 * ("seen" in self._extras)
        self._answers: dict[int, int] = {}  # the hash of each case's first answer, by its own
        self._random_at: str | None = None

    def play(self, t: int, given: str, seen: Seen) -> Odds:
        value, extras = self._notation.value, self._extras
        if self.remembers:
            extras = extras | {"seen": tuple(map(value, seen))}
        try:
            answer = self._function(t, value(given), **extras)
        except Exception as error:
            problem = f"the function raised {type(error).__name__}: {error}"
            raise self.place.error(f"{self._where(t, given)}, {problem}") from error
        try:
            odds = self._notation.lottery(answer)
            if not sums_to_one(total := sum(p for _, p in odds)):
                raise ValueError(f"its probabilities sum to {total:.7g}, so make that 1")
        except ValueError as error:
            problem = f"{show(answer)} is not valid; {error}"
            raise self.place.error(f"{self._where(t, given)}, {problem}") from None
        digest = hash(tuple(sorted(odds)))
        if self._answers.setdefault(hash((t, given, seen)), digest) != digest:
            self._random_at = self._random_at or self._where(t, given)
        return odds

    def odds(self, t: int, given: str, seen: Seen) -> Odds:
        self.play(t, given, seen)
        odds = self.play(t, given, seen)
        if self._random_at:
            raise UnknownOddsError(
                f"{self.place}: the function gave different answers {self._random_at}, so its odds "
                "are unknown; let it return {choice: probability} and draw nothing itself"
            )
        return odds

    def _where(self, t: int, given: str) -> str:
        return f"at stage {t}, for the {self._given} {self._notation.titled(given)!r}"


@contextmanager
def refusing(place: Place) -> Iterator[None]:
    """Lay an illegal move or guess at the door of the policy that this place names."""
    try:
        yield
    except IllegalError as error:
        raise place.error(str(error)) from None


class _Given:
    """Its node is the number of what it has seen. An episode asks the user's policy for itself."""

    def __init__(self, rules: Rules, chooser: Chooser) -> None:
        self._rules, self._chooser = rules, chooser
        self._seen: list[Seen] = [()]
        self._numbers: dict[Seen, int] = {(): 0}

    def _remember(self, t: int, node: Labels, observation: Labels) -> Labels:
        numbers = []
        for number, shown in zip(node.tolist(), observation.tolist(), strict=True):
            seen = (*self._seen[number], shown)
            seen = seen[max(len(seen) - self._chooser.remembers, 0) :]
            numbers.append(self._numbers.setdefault(seen, len(self._seen)))
            if numbers[-1] == len(self._seen):
                self._seen.append(seen)
        return Labels.of(pa.array(numbers, pa.int64()))

    def _weigh(self, t: int, node: Labels, given: Labels) -> Lotteries:
        if len(given) > _MOST_CASES:
            raise TooLargeError(
                f"{self._chooser.place}: stage {t} has {len(given):,} cases to weigh, and the "
                f"limit is {_MOST_CASES:,}; play fewer episodes, or mix fewer choices"
            )
        return self._ask(self._chooser.odds, t, node, given)

    def _draw(self, t: int, node: Labels, given: Labels, dice: Dice) -> list[Labels]:
        return self._ask(self._chooser.play, t, node, given).draw(np.arange(len(given)), dice.rng)

    def _ask(self, ask: Callable[..., Odds], t: int, node: Labels, given: Labels) -> Lotteries:
        cases = zip(given.tolist(), node.tolist(), strict=True)
        odds = [[row for row in ask(t, x, self._seen[n]) if row[1]] for x, n in cases]
        choice, weight = zip(*(row for lottery in odds for row in lottery), strict=True)
        asked = Lotteries(offsets(list(map(len, odds))), np.array(weight), [])
        with refusing(self._chooser.place):
            outcomes = self._legal(t, given.take(asked.case), Labels.of(pa.array(choice)))
        return asked._replace(outcomes=[labels.take for labels in outcomes])

    @abstractmethod
    def _legal(self, t: int, given: Labels, choice: Labels) -> tuple[Labels, ...]: ...


class GivenSwarm(_Given, Swarm):
    def moves(self, t: int, node: Labels, state: Labels) -> Lotteries:
        return self._weigh(t, node, state)

    @property
    def leave(self) -> Update:
        return self._remember

    def step(
        self, t: int, node: Labels, state: Labels, dice: Dice
    ) -> tuple[Labels, Labels, Labels]:
        move, observation = self._draw(t, node, state, dice)
        return move, observation, dice.follow(self._remember, t, node, observation)

    def _legal(self, t: int, given: Labels, choice: Labels) -> tuple[Labels, ...]:
        return self._rules.legal_moves(t, given, choice)


class GivenObserver(_Given, ExplicitObserver):
    def guesses(self, t: int, node: Labels, observation: Labels) -> Lotteries:
        return self._weigh(t, node, observation)

    def onward(self, t: int, node: Labels, observation: Labels) -> Lotteries:
        return Lotteries.sure(self._remember(t, node, observation))

    def step(self, t: int, node: Labels, observation: Labels, dice: Dice) -> tuple[Labels, Labels]:
        (guess,) = self._draw(t, node, observation, dice)
        return guess, dice.follow(self._remember, t, node, observation)

    def _legal(self, t: int, given: Labels, choice: Labels) -> tuple[Labels, ...]:
        return (self._rules.legal_guesses(t, given, choice),)
