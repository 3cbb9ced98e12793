"""Labels for the rows of policy tables."""

import json
import re
from collections.abc import Callable, Sequence

import numpy as np
import pyarrow as pa

from feint.solver.arrays import Ints, renumber

LABEL = pa.dictionary(pa.int32(), pa.string())
NO_HISTORY, SEPARATOR = "none", " | "  # in the labels of memories
_PAGE = 128  # labels that are spelt together when one is asked for


class Words:
    """The labels of `count` things, `unique` if no two share one. `spell` makes many at once."""

    def __init__(self, count: int, spell: Callable[[Ints], pa.Array], unique: bool = True) -> None:
        self.count, self.spell, self.unique = count, spell, unique
        self._pages: dict[int, list[str]] = {}

    @classmethod
    def listed(cls, words: Sequence[str]) -> "Words":
        return cls(len(words), pa.array(words, pa.string()).take, len(set(words)) == len(words))

    def all(self) -> pa.Array:
        return self.spell(np.arange(self.count))

    def __call__(self, index: int) -> str:
        page, line = divmod(int(index), _PAGE)
        if page not in self._pages:
            indices = np.arange(page * _PAGE, min((page + 1) * _PAGE, self.count))
            self._pages[page] = self.spell(indices).to_pylist()
        return self._pages[page][line]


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
    spelt = words.spell(used)
    if not words.unique:  # two states may have moves of one name
        encoded = spelt.dictionary_encode()
        codes, spelt = encoded.indices.to_numpy()[codes], encoded.dictionary
    return pa.DictionaryArray.from_arrays(codes, spelt, safe=False)
