"""The values that a sweep gives to one key, and their short names."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fractions import Fraction
from operator import methodcaller
from os import PathLike
from typing import Any, NamedTuple

from feint.solver.core.places import Place

_LONGEST = 32  # characters of a value that serves as its own name


class Option(NamedTuple):
    value: Any
    text: str  # the whole value, as `--set` takes it
    name: str


def read_options(given: Any, place: Place) -> list[Option]:
    """From a list of values, or from a mapping of names to values."""
    if isinstance(given, str | bytes) or not isinstance(given, Iterable):
        raise place.error(f"{given!r} is not a list of values; write [{given!r}]")
    values = list(given.values() if isinstance(given, Mapping) else given)
    texts = [_text(value, number) for number, value in enumerate(values, start=1)]
    if isinstance(given, Mapping):
        names = [str(name).strip() for name in given]
        if not all(names) or len(set(names)) < len(names):
            raise place.error(f"the names {names} must differ, and none may be empty")
        if repeated := [text for text, count in Counter(texts).items() if count > 1]:
            raise place.error(f"the value {repeated[0]} has two names; keep one")
        return list(map(Option, values, texts, names))
    distinct = dict(zip(texts, values, strict=True))
    names = short_names(list(distinct))
    return list(map(Option, distinct.values(), distinct, names))


def short_names(texts: list[str]) -> list[str]:
    """A name for each of these different values. One that is cut short gets its number."""
    bare = [_unquoted(text) for text in texts]
    uses = Counter(bare)
    return [
        name if len(name) <= _LONGEST and uses[name] == 1 else f"#{n} {_cut(name)}"
        for n, name in enumerate(bare, start=1)
    ]


def _unquoted(text: str) -> str:
    """JSON as people write it: with no quotes, and with every letter as itself."""
    with suppress(ValueError):
        if isinstance(value := json.loads(text), list | dict):
            return json.dumps(value, ensure_ascii=False).replace('"', "")
    return text


def _cut(text: str) -> str:
    """Both ends are kept, since paths and growing lists differ at the last."""
    return text if len(text) <= _LONGEST - 4 else f"{text[:11]}…{text[-16:]}"


def _text(value: Any, number: int) -> str:
    """What JSON cannot spell, such as a graph, is known by its type and its place in the list."""
    if isinstance(value, str | PathLike | Fraction):
        return str(value)
    try:
        return json.dumps(value, default=methodcaller("tolist"))  # NumPy's numbers and arrays
    except (AttributeError, TypeError, ValueError):
        return f"{type(value).__name__} #{number}"
