"""Labels for the rows of policy tables."""

import json
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Ints, renumber

LABEL = pa.dictionary(pa.int32(), pa.string())
NO_HISTORY, SEPARATOR = "none", " | "  # in the labels of memories
PAGE = 1024  # labels that cost little more to spell than one
_MOST_KEPT = 2**17  # labels of one kind


class Words:
    """The labels of `count` things, `unique` if no two share one. `spell` makes many at once.

    Once twice as many have been asked for as there are, all are spelt and kept for a while, so a
    long run of like stages does not spell them again at each.
    """

    def __init__(self, count: int, spell: Callable[[Ints], pa.Array], unique: bool = True) -> None:
        self.count, self._spell, self.unique = count, spell, unique
        self._key, self._asked = object(), PAGE

    @classmethod
    def listed(cls, words: Sequence[str]) -> "Words":
        return cls(len(words), pa.array(words, pa.string()).take, len(set(words)) == len(words))

    def take(self, indices: Ints) -> pa.Array:
        if self.count <= min(self._asked, _MOST_KEPT):
            return self.all().take(indices)
        self._asked += len(indices) // 2
        return self._spell(indices)

    def all(self) -> pa.Array:
        if self.count > _MOST_KEPT:
            return self._spell(np.arange(self.count))
        return self._kept(0, self.count)

    def __call__(self, index: int) -> str:
        first = int(index) // PAGE * PAGE
        return str(self._kept(first, min(first + PAGE, self.count))[index - first].as_py())

    def _kept(self, first: int, end: int) -> pa.Array:
        recent = _recent_pages if end - first <= PAGE else _recent_wholes
        if not (kept := recent(self._key, first)):
            kept.append(self._spell(np.arange(first, end)))
        return kept[0]


def _place(key: object, first: int) -> list[pa.Array]:
    """A place for some labels. It holds text alone, so that it keeps no game in memory."""
    return []


_recent_pages, _recent_wholes = lru_cache(256)(_place), lru_cache(4)(_place)


def quote(name: str) -> str:
    """A name as a part of a longer label: quoted only if it could be taken for punctuation."""
    return json.dumps(name, ensure_ascii=False) if re.search(r'->|[,:|#"\n]', name) else name


def history_part(observation: str) -> str:
    """An observation as a part of a memory's label."""
    return quote(observation) if "|" in observation or observation[0] == '"' else observation


def history_parts(observations: pa.Array) -> pa.Array:
    """The same for many. Few hold a mark that matters, so their bytes are searched first."""
    text = observations.buffers()[2].to_pybytes()
    if b"|" in text or b'"' in text:
        return pa.array(map(history_part, observations.to_pylist()), pa.string())
    return observations


def label(indices: Ints, words: Words) -> pa.DictionaryArray:
    """A column of labels. Each distinct index is spelt once. It is null if they are all -1."""
    if not len(indices) or indices[0] < 0:
        return pa.nulls(len(indices), LABEL)
    used, codes = renumber(indices)
    spelt = words.take(used)
    if not words.unique:  # two states may have moves of one name
        encoded = spelt.dictionary_encode()
        codes, spelt = encoded.indices.to_numpy()[codes], encoded.dictionary
    return pa.DictionaryArray.from_arrays(codes, spelt, safe=False)
