"""Labels for the rows of policy tables."""

import json
import re
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import pyarrow as pa

from feint.solver.arrays import Ints, renumber

LABEL = pa.dictionary(pa.int32(), pa.string())
NO_HISTORY, SEPARATOR = "none", " | "  # in the labels of memories
PAGE = 1024  # labels that cost little more to spell than one


class Words:
    """The labels of `count` things, `unique` if no two share one. `spell` makes many at once."""

    def __init__(self, count: int, spell: Callable[[Ints], pa.Array], unique: bool = True) -> None:
        self.count, self._spell, self.unique = count, spell, unique
        self._key = object()

    @classmethod
    def listed(cls, words: Sequence[str]) -> "Words":
        return cls(len(words), pa.array(words, pa.string()).take, len(set(words)) == len(words))

    def take(self, indices: Ints) -> pa.Array:
        return self._page(0).take(indices) if self.count <= PAGE else self._spell(indices)

    def all(self) -> pa.Array:
        return self._page(0) if self.count <= PAGE else self._spell(np.arange(self.count))

    def __call__(self, index: int) -> str:
        page, line = divmod(int(index), PAGE)
        return str(self._page(page)[line].as_py())

    def _page(self, page: int) -> pa.Array:
        if not (kept := _recent(self._key, page)):
            kept.append(self._spell(np.arange(page * PAGE, min((page + 1) * PAGE, self.count))))
        return kept[0]


@lru_cache(256)
def _recent(key: object, page: int) -> list[pa.Array]:
    """A place for a page. It holds text alone, so that it keeps no game in memory."""
    return []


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
