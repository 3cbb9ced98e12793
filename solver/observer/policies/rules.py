"""All that playing a game asks of it, in the user's labels."""

from abc import ABC, abstractmethod
from functools import lru_cache

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Floats, Ints
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.labels import Labels
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.policies.bayes import best_guesses
from feint.solver.observer.policies.lotteries import Lotteries
from feint.solver.observer.stored import StageRows, StageWords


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
        start, move = words.stage.moves.entries(self._indices(t, "state", state))
        outcomes = (
            lambda row: words.move.words.spelt(move[row]),
            lambda row: words.observation.words.spelt(words.stage.shows[move[row]]),
        )
        return Lotteries(start, np.ones(len(move)), outcomes)

    def next_states(self, t: int, state: Labels, move: Labels) -> Lotteries:
        start, link = self._words(t).stage.successors.entries(self._moves(t, state, move))
        links = self._links(t)
        return Lotteries(start, links.weight[link], [lambda row: links.outcomes[0](link[row])])

    def advance(
        self, t: int, state: Labels, move: Labels, rng: np.random.Generator
    ) -> tuple[Floats, Labels]:
        stage, index = self._words(t).stage, self._moves(t, state, move)
        if len(stage.chance):
            (state,) = self._links(t).draw(index, rng)
        return stage.reward[index], state

    def payoffs(self, t: int, state: Labels, guess: Labels) -> Floats:
        index = self._indices(t, "state", state), self._indices(t, "guess", guess)
        return np.asarray(self._words(t).stage.payoff[index])

    def best_guesses(self, t: int, state: Labels, posteriors: Distributions) -> Labels:
        words, index = self._words(t), self._indices(t, "state", state)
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

    def _indices(self, t: int, kind: str, labels: Labels) -> Ints:
        return _rows(t, **{kind: labels}).indices(kind, getattr(self._words(t), kind))

    def _moves(self, t: int, state: Labels, move: Labels) -> Ints:
        return _rows(t, state=state, move=move).moves(self._words(t))


def _rows(t: int, **columns: Labels) -> StageRows:
    return StageRows("a policy", t, pa.table({key: c.cells for key, c in columns.items()}))
