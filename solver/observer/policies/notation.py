"""How users write states, moves, observations and guesses, and how their functions receive them."""

import re
from collections.abc import Callable, Hashable, ItemsView, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import starmap
from typing import Any

from feint.solver.core.errors import suggest
from feint.solver.core.fields import show, to_count, to_name, to_probability
from feint.solver.observer.labels import QUOTED, quote
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.swarm.captions import renamed
from feint.solver.observer.swarm.game import SwarmGame

_PART = re.compile(
    rf'((?:{QUOTED}|[^",:]++)+):\s*(\d{{1,9}})\s*(?:\(\s*(\d{{1,9}})\s*hidden\s*\)\s*)?(?:,|$)'
)
_ARROW = re.compile(rf"({QUOTED})|\s*(->)\s*")
_KEPT = 2**14  # results of each function
_NOBODY = "empty", "nothing", "nobody moves"
_COLUMNS = {
    "state": ("moves", "from"),
    "move": ("moves", "move"),
    "observation": ("moves", "shows"),
    "guess": ("payoffs", "guess"),
}


def _place(key: Any) -> str:
    """A node's or an edge's name. An edge may be given as its two ends."""
    return "->".join(quote(str(end)) for end in key) if isinstance(key, tuple) else str(key)


class Counts(Mapping[str, int]):
    """The agents on each node or edge. Any other has 0. Its `str` is its label, which it equals.

    `name` gives a place as labels spell it, however the user does.
    """

    def __init__(self, label: str, name: Callable[[Any], str] = _place) -> None:
        self._label, self._counts = label, {place: n for place, n, _ in parts(label)}
        self._name = name

    def __getitem__(self, place: Any) -> int:
        return self._counts.get(self._name(place), 0)

    def __contains__(self, place: Any) -> bool:
        return self[place] > 0

    def __iter__(self) -> Iterator[str]:
        return iter(self._counts)

    def __len__(self) -> int:
        return len(self._counts)

    def items(self) -> ItemsView[str, int]:
        return self._counts.items()

    def __eq__(self, other: object) -> bool:
        return self._label == other if isinstance(other, str) else self._counts == other

    def __hash__(self) -> int:
        return hash(self._label)

    def __str__(self) -> str:
        return self._label

    def __repr__(self) -> str:
        return repr(self._counts)


@lru_cache(_KEPT)
def parts(label: str) -> Sequence[tuple[str, int, int]]:
    """Each place that has agents, with them and those hidden, however the label is spaced."""
    named, at = [], len(label) if label.casefold() in _NOBODY else 0
    while at < len(label):
        if not (found := _PART.match(label, at)):
            raise ValueError("write counts, as in 'a: 2, b: 1' or 'a->b: 2 (1 hidden), a->c: 1'")
        name, at = _unspaced(found[1]), found.end()
        named.append((name, int(found[2]), int(found[3] or 0)))
    return [part for part in named if any(part[1:])]


@lru_cache(_KEPT)
def _unspaced(place: str) -> str:
    return _ARROW.sub(r"\1\2", place.strip())


class Notation:
    """That of a general game, where all things are plain names. Faults raise ValueError."""

    def __init__(self, game: ObserverGame) -> None:
        self._game = game

    def value(self, label: str) -> Any:
        """A state or an observation, as a user's function receives it."""
        return label

    def titled(self, label: str) -> str:
        """A label as messages give it."""
        return label

    def key(self, label: str) -> Hashable:
        """What all spellings of one label share."""
        return to_name(label)

    def label(self, choice: Any) -> str:
        """A move or a guess, from a user's value."""
        return to_name(choice if isinstance(choice, str | float | list | None) else str(choice))

    def known(self, kind: str, text: str) -> str:
        """A label in a user's table, once the game is known to have all that it names."""
        label, known = self.label(text), self._known[kind]
        for name in self._names(label):
            if name not in known:
                title, titles = self.titled(name), map(self.titled, known)
                raise ValueError(f"the game has no {title!r}; {suggest(title, titles)}")
        return label

    def lottery(self, answer: Any) -> list[tuple[str, float]]:
        """A function's answer: one choice, `{choice: probability}`, or a list of such pairs."""
        if isinstance(answer, Mapping) and not self._is_counts(answer):
            answer = list(answer.items())
        if not isinstance(answer, list):
            return [(self.label(answer), 1.0)]
        if not all(isinstance(pair, tuple | list) and len(pair) == 2 for pair in answer):
            raise ValueError("a list must hold pairs of a choice and its probability")
        return [(self.label(choice), to_probability(p)) for choice, p in answer]

    def _is_counts(self, answer: Mapping[Any, Any]) -> bool:
        return False

    def _names(self, label: str) -> list[str]:
        return [label]

    @cached_property
    def _known(self) -> dict[str, dict[str, None]]:
        document = self._game.document()
        return {
            kind: dict.fromkeys(document[table][column].unique().drop_null().to_pylist())
            for kind, (table, column) in _COLUMNS.items()
        }


class SwarmNotation(Notation):
    """Labels count agents, and may list them in any order."""

    _game: SwarmGame

    def __init__(self, game: SwarmGame) -> None:
        super().__init__(game)
        self._numbers = {title: name for name, title in game.junctions.items()}
        # A function is asked at each stage of each episode, and says the same things again.
        for method in ("value", "_name", "_relabel", "_part", "_is_label"):
            setattr(self, method, lru_cache(_KEPT, typed=True)(getattr(self, method)))

    def value(self, label: str) -> Counts:
        return Counts(label, self._name)

    def _name(self, place: Any) -> str:
        return renamed(_place(place), self._numbers)

    def titled(self, label: str) -> str:
        return self._game.titled(label)

    def key(self, label: str) -> Hashable:
        return tuple(sorted(parts(label)))

    def label(self, choice: Any) -> str:
        if isinstance(choice, str):
            return self._relabel(choice)
        if not isinstance(choice, Mapping):
            raise ValueError(f"{show(choice)} is neither a label nor a dictionary of counts")
        try:
            return ", ".join(filter(None, starmap(self._part, choice.items()))) or _NOBODY[0]
        except TypeError:  # a count cannot be hashed
            raise ValueError("give each place its agents, or a tuple (agents, hidden)") from None

    def _relabel(self, text: str) -> str:
        named = (self._part(x, (n, hidden)) for x, n, hidden in parts(to_name(text)))
        return ", ".join(named) or _NOBODY[0]

    def _part(self, place: Any, amount: Any) -> str:
        agents, hidden = map(to_count, amount if isinstance(amount, tuple) else (amount, 0))
        part = f"{_place(place)}: {agents}" + f" ({hidden} hidden)" * (hidden > 0)
        return renamed(part, self._numbers) if agents or hidden else ""

    def _is_counts(self, answer: Mapping[Any, Any]) -> bool:
        return not any(map(self._is_label, answer))

    def _is_label(self, key: Any) -> bool:
        """Whether a key of an answer is a whole label, and not a place."""
        if key in _NOBODY:
            return key not in self._known["state"] or isinstance(key, Counts)
        return bool(_PART.match(str(key)))

    def _names(self, label: str) -> list[str]:
        return [name for name, *_ in parts(label)]

    @cached_property
    def _known(self) -> dict[str, dict[str, None]]:
        network = self._game.network
        layers = {id(layer): layer for layer in self._game.layers}.values()
        nodes = dict.fromkeys([*network.quoted, *(x for each in layers for x in each.positions)])
        edges = dict.fromkeys(x for layer in layers for x in layer.legs)
        edges |= dict.fromkeys(name for leaving in network.leaving() for _, name in leaving)
        return {"state": nodes, "guess": nodes, "move": edges, "observation": edges}


def notation_of(game: ObserverGame) -> Notation:
    return SwarmNotation(game) if isinstance(game, SwarmGame) else Notation(game)
