"""An observer game in Gambit's extensive form.

Guesses affect nothing but the payoff, so the tree need not branch on them at every stage. Chance
ends play after a stage that is uniform on 0..H; the observer then guesses, and that stage's payoff
and reward count H + 1 times. Every pair of policies earns what it does in the game itself. The
observer acts only once, so the tree has perfect recall whatever its memory is.
"""

import itertools
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from decimal import Decimal, localcontext
from fractions import Fraction
from functools import cache
from typing import Any

import numpy as np

from feint.solver.core.arrays import Floats, Ints, owners
from feint.solver.core.errors import TooLargeError
from feint.solver.core.memory import Memory
from feint.solver.core.settings import Settings
from feint.solver.observer.model import Model
from feint.solver.observer.recall import remember

MOST_NODES = 5_000_000
_Visit = tuple[int, int, Any]  # a stage, a state and the observer's memory


def count_nodes(model: Model) -> int:
    """The size of the tree, or a refusal as soon as it is known to pass the limit."""
    paths: Floats = np.ones(len(model.prior))
    nodes = 1.0
    for t, stage in enumerate(model.stages):
        moves, last = paths[stage.state], t + 1 == len(model.stages)
        nodes += paths.sum() + moves.sum() * (stage.payoff.shape[1] + (1 if last else 3))
        if nodes > MOST_NODES:
            raise TooLargeError(
                f"the game's tree passes the limit of {MOST_NODES:,} nodes by stage {t}; use a "
                "shorter horizon or fewer agents, or export it as .mps"
            )
        if not last:
            paths = np.bincount(stage.successors.items, moves[owners(stage.successors.sizes)])
    return int(nodes)


class Tree:
    """The lines of the file, depth first. A guess's outcomes come as one piece."""

    def __init__(self, model: Model, settings: Settings) -> None:
        window = settings.window if isinstance(settings.window, int) else len(model.stages)
        self.model, self.own_memory = model, settings.memory is not None
        recent = Memory("window", (), lambda _, seen, newest: (*seen, newest)[-window:])
        self.memory, self.remember = settings.memory or recent, cache(self._remember)
        self.chances, self.turns, self.outcomes = (itertools.count(1) for _ in range(3))
        self.infosets: dict[Hashable, int] = {}
        # The tree repeats the model's few texts many times.
        self.states, self.moves = cache(self._state), cache(self._moves)
        self.guesses, self.payoffs = cache(self._guesses), cache(self._payoffs)
        self.odds = cache(_odds)

    def lines(self, title: str) -> Iterator[str]:
        yield f'EFG 2 R {_text(title)} {{ "swarm" "observer" }}\n""\n'
        first = self.memory.initial
        stack = [self._draw(0, np.arange(len(self.model.prior)), self.model.prior, first)]
        while stack:
            item = next(stack[-1], None)
            if item is None:
                stack.pop()
            elif isinstance(item, str):
                yield item
            else:
                stack.append(self._turn(*item))

    def _draw(self, t: int, states: Ints, odds: Floats, memory: Any) -> Iterator[str | _Visit]:
        yield self._chance((self.states(t, state) for state in states.tolist()), odds.tolist())
        yield from ((t, state, memory) for state in states.tolist())

    def _turn(self, t: int, state: int, memory: Any) -> Iterator[str | _Visit]:
        stage, stages = self.model.stages[t], len(self.model.stages)
        yield f'p {self.states(t, state)} 1 {next(self.turns)} "" {{ {self.moves(t, state)} }} 0'
        for move in range(*stage.moves.start[state : state + 2]):
            after = self.remember(t, memory, int(stage.shows[move]))
            if (left := stages - t) > 1:
                yield self._chance(['"guess now"', '"go on"'], [1 / left, 1 - 1 / left])
            infoset = self.infosets.setdefault((t, after), len(self.infosets) + 1)
            yield f'p "" 2 {infoset} "" {{ {self.guesses(t)} }} 0'
            ends = self.payoffs(t, state, stage.reward[move])
            yield "\n".join([f't "" {next(self.outcomes)} "" {paid}' for paid in ends])
            if left > 1:
                links = slice(*stage.successors.start[move : move + 2])
                yield from self._draw(
                    t + 1, stage.successors.items[links], stage.chance[links], after
                )

    def _remember(self, t: int, memory: Any, shown: int) -> Hashable:
        observation = self.model.names[t].sight(shown) if self.own_memory else shown
        return remember(self.memory, t, memory, observation)

    def _chance(self, names: Iterable[str], odds: list[float]) -> str:
        return f'c "" {next(self.chances)} "" {{ {self.odds(tuple(names), tuple(odds))} }} 0'

    def _state(self, t: int, state: int) -> str:
        return _text(self.model.names[t].state(state))

    def _payoffs(self, t: int, state: int, reward: float) -> list[str]:
        paid = len(self.model.stages) * (self.model.stages[t].payoff[state] + reward)
        return [f"{{ {_number(value)} {_number(0 - value)} }}" for value in paid.tolist()]

    def _moves(self, t: int, state: int) -> str:
        moves = range(*self.model.stages[t].moves.start[state : state + 2])
        return " ".join(_text(self.model.names[t].move(move)) for move in moves)

    def _guesses(self, t: int) -> str:
        guesses = range(self.model.stages[t].payoff.shape[1])
        return " ".join(_text(self.model.names[t].guess(guess)) for guess in guesses)


def _text(name: str) -> str:
    """Readers differ on escapes and encodings, so all but plain ASCII is written as in a URL."""
    safe = re.sub(r'[^ -~]|["%\\]', lambda c: "".join(f"%{b:02X}" for b in c[0].encode()), name)
    return f'"{safe}"'


def _number(value: float) -> str:
    return f"{Decimal(repr(value)):f}"


def _odds(names: Sequence[str], odds: Sequence[float]) -> str:
    return " ".join(f"{name} {p}" for name, p in zip(names, _exact(odds), strict=True))


def _exact(odds: Sequence[float]) -> list[str]:
    """Probabilities whose sum is exactly 1, as Gambit requires."""
    simple = [Fraction(p).limit_denominator(10**6) for p in odds]
    if sum(simple) == 1 and all(abs(q - p) <= 1e-15 * p for p, q in zip(odds, simple, strict=True)):
        return [str(q) for q in simple]
    with localcontext(prec=400):
        decimals = [Decimal(repr(p)) for p in odds]
        decimals[odds.index(max(odds))] += 1 - sum(decimals)
    return [f"{p:f}" for p in decimals]
