"""All that playing a game asks of it, in the user's labels."""

from abc import ABC, abstractmethod
from functools import cached_property, lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.core.arrays import Floats, Ints
from feint.solver.core.errors import InputError, VerificationError, suggest
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.labels import Labels, distinct_cases
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.policies.bayes import best_guesses
from feint.solver.observer.policies.lotteries import Lotteries
from feint.solver.observer.stored import StageRows, StageWords
from feint.solver.observer.tabular import NO_GUESS


class IllegalError(InputError):
    """A move or a guess that the game does not allow."""

    @classmethod
    def move(cls, t: int, state: str, move: str, reason: str) -> "IllegalError":
        return cls(f"at stage {t}, in the state {state!r}, the move {move!r} is illegal: {reason}")

    @classmethod
    def guess(cls, t: int, observation: str, guess: str, reason: str) -> "IllegalError":
        where = f"at stage {t}, after the observation {observation!r}"
        return cls(f"{where}, the guess {guess!r} is illegal: {reason}")


class Rules(ABC):
    """Each method takes a stage, and a label of each kind for each of many cases."""

    @abstractmethod
    def prior(self) -> Lotteries:
        """One lottery, over the first state."""

    @abstractmethod
    def next_states(self, t: int, state: Labels, move: Labels) -> Lotteries:
        """Where each move may lead. Only the Bayes observer needs every possibility."""

    @abstractmethod
    def advance(
        self, t: int, state: Labels, move: Labels, rng: np.random.Generator
    ) -> tuple[Floats, Labels]:
        """Each move's reward, and a next state drawn for it. The last stage leaves the state."""

    @abstractmethod
    def rewards(self, t: int, state: Labels, move: Labels) -> Floats: ...

    @abstractmethod
    def legal_moves(self, t: int, state: Labels, move: Labels) -> tuple[Labels, Labels]:
        """Moves from outside the game, as it spells them, and what they show. Or IllegalError."""

    @abstractmethod
    def legal_guesses(self, t: int, observation: Labels, guess: Labels) -> Labels:
        """Likewise. The observations serve only to say where a guess was illegal."""

    @abstractmethod
    def payoffs(self, t: int, state: Labels, guess: Labels) -> Floats: ...

    @abstractmethod
    def best_guesses(self, t: int, state: Labels, posteriors: Distributions) -> Labels:
        """The guess that pays least under each posterior, whose items are positions in `state`."""

    @abstractmethod
    def random_guesses(self, t: int, count: int, rng: np.random.Generator) -> Labels:
        """All guesses are equally likely."""


class ListedRules(Rules):
    """The rules as the game's tables list them."""

    def __init__(self, game: ObserverGame) -> None:
        self._game = game
        self._words = lru_cache(2)(lambda t: StageWords(game.model, t))

    def prior(self) -> Lotteries:
        prior, words = self._game.model.prior, self._words(0).state.words
        return Lotteries(np.array([0, len(prior)]), prior, [words.spelt])

    def moves(self, t: int, state: Labels) -> Lotteries:
        """Every move with what it shows, all equally likely."""
        words = self._words(t)
        start, move = words.stage.moves.entries(self.indices(t, "state", state))
        outcomes = (
            lambda row: words.move.words.spelt(move[row]),
            lambda row: words.observation.words.spelt(words.stage.shows[move[row]]),
        )
        return Lotteries(start, np.ones(len(move)), outcomes)

    def next_states(self, t: int, state: Labels, move: Labels) -> Lotteries:
        start, link = self._words(t).stage.successors.entries(self._moves(t, state, move)[0])
        links = self._links(t)
        return Lotteries(start, links.weight[link], [lambda row: links.outcomes[0](link[row])])

    def advance(
        self, t: int, state: Labels, move: Labels, rng: np.random.Generator
    ) -> tuple[Floats, Labels]:
        index, reward = self._moves(t, state, move)
        if len(self._words(t).stage.chance):
            (state,) = self._links(t).draw(index, rng)
        return reward, state

    def rewards(self, t: int, state: Labels, move: Labels) -> Floats:
        return self._moves(t, state, move)[1]

    def legal_moves(self, t: int, state: Labels, move: Labels) -> tuple[Labels, Labels]:
        index, words = self._moves(t, state, move)[0], self._words(t)
        return move, words.observation.words.spelt(words.stage.shows[index])

    def legal_guesses(self, t: int, observation: Labels, guess: Labels) -> Labels:
        known = self._words(t).guess.words.all().to_pylist()
        if known == [NO_GUESS]:
            return Labels.single(NO_GUESS, len(guess))
        for row in np.flatnonzero(~np.isin(guess.values.to_pylist(), known)[guess.codes])[:1]:
            seen, name = (labels.take(np.array([row])).item for labels in (observation, guess))
            raise IllegalError.guess(t, seen, name, f"there is none such; {suggest(name, known)}")
        return guess

    def payoffs(self, t: int, state: Labels, guess: Labels) -> Floats:
        index = self.indices(t, "state", state), self.indices(t, "guess", guess)
        return np.asarray(self._words(t).stage.payoff[index])

    def best_guesses(self, t: int, state: Labels, posteriors: Distributions) -> Labels:
        words, index = self._words(t), self.indices(t, "state", state)
        guess, _ = best_guesses(
            posteriors._replace(items=index[posteriors.items]), words.stage.payoff
        )
        return words.guess.words.spelt(guess)

    def random_guesses(self, t: int, count: int, rng: np.random.Generator) -> Labels:
        guesses = self._words(t).guess.words
        return guesses.spelt(rng.integers(guesses.count, size=count))

    def _links(self, t: int) -> Lotteries:
        """The next states of all the stage's moves."""
        stage, ahead = self._words(t).stage, self._words(t + 1).state.words
        start, state = stage.successors
        return Lotteries(start, stage.chance, [lambda row: ahead.spelt(state[row])])

    def indices(self, t: int, kind: str, labels: Labels) -> Ints:
        return _rows(t, **{kind: labels}).indices(kind, getattr(self._words(t), kind))

    def _moves(self, t: int, state: Labels, move: Labels) -> tuple[Ints, Floats]:
        """The listed move that shows the same and leads to the same as each, and its own reward."""
        words = self._words(t)
        try:
            index = _rows(t, state=state, move=move).moves(words)
        except VerificationError:
            example, case = distinct_cases(state, move)
            names = zip(state.take(example).tolist(), move.take(example).tolist(), strict=True)
            twins, rewards = zip(*(self._twin(t, *pair) for pair in names), strict=True)
            return np.array(twins)[case], np.array(rewards)[case]
        return index, words.stage.reward[index]

    @cached_property
    def _written(self) -> pa.Table:
        return self._game.document()["moves"]

    def _twin(self, t: int, state: str, move: str) -> tuple[int, float]:
        """The tables leave out a move that another makes redundant, so look in the game's rows."""
        words, stage = self._words(t), pc.field("stage")
        here = (pc.field("from") == state) & (stage.is_null() | (stage == t))
        options = self._written.filter(here).to_pylist()
        if not (rows := [row for row in options if row["move"] == move]):
            remedy = suggest(move, dict.fromkeys(row["move"] for row in options))
            raise IllegalError.move(t, state, move, f"there is none such; {remedy}")
        shows, reward = (next((x[k] for x in rows if x[k]), 0.0) for k in ("shows", "reward"))
        links, odds = words.stage.successors, {row["to"]: 0.0 for row in rows}
        for row in rows:
            odds[row["to"]] += row["p"]

        def overlap(listed: int) -> float:
            ahead = range(*links.start[listed : listed + 2])
            names = (self._words(t + 1).state.words(links.items[k]) for k in ahead)
            return sum(map(min, words.stage.chance[ahead], (odds.get(x, 0.0) for x in names)))

        (index,) = self.indices(t, "state", Labels.single(state))
        listed = range(*words.stage.moves.start[index : index + 2])
        alike = (m for m in listed if words.observation.words(words.stage.shows[m]) == shows)
        return max(alike, key=overlap), reward


def _rows(t: int, **columns: Labels) -> StageRows:
    return StageRows("a policy", t, pa.table({key: c.cells for key, c in columns.items()}))
