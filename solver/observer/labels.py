"""Labels: the user's words for states, moves, observations, guesses and memories."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache, reduce
from typing import Any

import numpy as np
import pyarrow as pa

from feint.solver.core.arrays import Ints, kernel, offsets, renumber
from feint.solver.core.texts import hashes

LABEL = pa.dictionary(pa.int32(), pa.string())
NO_HISTORY, SEPARATOR = "none", " | "  # in the labels of memories
PAGE = 1024  # labels that cost little more to spell than one
_MOST_KEPT = 2**17  # labels of one kind
_ODD = np.uint64(0x2545F4914F6CDD1D)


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

    def spelt(self, indices: Ints) -> "Labels":
        used, codes = renumber(indices)
        return Labels(self.take(used), codes)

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


QUOTED = r'"(?:[^"\\]|\\.)*"'  # what `quote` makes of a name


def quote(name: str) -> str:
    """A name as a part of a longer label: quoted only if it could be taken for punctuation."""
    return json.dumps(name, ensure_ascii=False) if re.search(r'->|[,:|#"\n]', name) else name


def history_parts(observations: pa.Array) -> pa.Array:
    """Observations as parts of memories' labels. Few need quotes, so their bytes are searched."""
    text = observations.buffers()[2].to_pybytes()
    if b"|" not in text and b'"' not in text:
        return observations
    parts = (quote(x) if "|" in x or x.startswith('"') else x for x in observations.to_pylist())
    return pa.array(parts, pa.string())


def label(indices: Ints, words: Words) -> pa.DictionaryArray:
    """A column of labels. Each distinct index is spelt once. It is null if they are all -1."""
    if not len(indices) or indices[0] < 0:
        return pa.nulls(len(indices), LABEL)
    labels = words.spelt(indices)
    if not words.unique:  # two states may have moves of one name
        return labels.cells
    return pa.DictionaryArray.from_arrays(labels.codes, labels.values, safe=False)


@dataclass(frozen=True, eq=False)
class Labels:
    """A label, or the number of a node, for each of many episodes or rows: values[codes]."""

    values: pa.Array
    codes: Ints
    _hashes: list[Ints] = field(default_factory=list)  # of `values`, once known; `take` shares it

    @classmethod
    def of(cls, *chunks: pa.Array) -> "Labels":
        parts = [c if isinstance(c, pa.DictionaryArray) else c.dictionary_encode() for c in chunks]
        if len(parts) == 1:
            return cls(parts[0].dictionary, parts[0].indices.to_numpy())
        first = offsets([len(part.dictionary) for part in parts]).tolist()
        codes = [part.indices.to_numpy() + at for part, at in zip(parts, first, strict=False)]
        return cls(pa.concat_arrays([part.dictionary for part in parts]), np.concatenate(codes))

    @classmethod
    def single(cls, value: str | int, count: int = 1) -> "Labels":
        """One label, so many times."""
        kind = pa.string() if isinstance(value, str) else pa.int64()
        return cls(pa.array([value], kind), np.zeros(count, np.int32))

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, index: Ints) -> "Labels":
        return Labels(self.values, self.codes[index], self._hashes)

    def tolist(self) -> list[Any]:
        if len(self) <= 4:  # for so few, `take` costs more than all the rest
            return [self.values[code].as_py() for code in self.codes.tolist()]
        return list(self.values.take(self.codes).to_pylist())

    @cached_property
    def item(self) -> Any:
        """The first label."""
        return self.values[self.codes[0]].as_py()

    @cached_property
    def compact(self) -> "Labels":
        """The same, with values that are just these labels, once each."""
        used, code = renumber(self.codes)
        values = self.values if len(used) == len(self.values) else self.values.take(used)
        encoded = values.dictionary_encode()
        return Labels(encoded.dictionary, encoded.indices.to_numpy()[code])

    @cached_property
    def cells(self) -> pa.DictionaryArray:
        """A column whose dictionary has just these labels, once each."""
        return pa.DictionaryArray.from_arrays(self.compact.codes, self.compact.values, safe=False)

    @property
    def keys(self) -> Ints:
        if not self._hashes:
            self._hashes.append(keys_of(self.values))
        return np.asarray(self._hashes[0][self.codes])


def keys_of(cells: pa.Array) -> Ints:
    """A 64-bit hash of each label. A number is its own."""
    if isinstance(cells, pa.DictionaryArray):
        return np.asarray(keys_of(cells.dictionary)[cells.indices.to_numpy()])
    if pa.types.is_integer(cells.type):
        return np.asarray(cells).astype(np.uint64)
    return hashes(cells if cells.type == pa.string() else cells.cast(pa.string()))


def case_keys(columns: Iterable[Ints]) -> Ints:
    """A hash of each row, from the keys of its columns."""
    return reduce(lambda keys, column: keys * _ODD + column, columns)


def distinct_cases(*columns: Labels) -> tuple[Ints, Ints]:
    """A row of each distinct case in these columns, and which of those cases each row has."""
    return _number(case_keys(column.keys for column in columns), len(columns[0]))


def among_cases(columns: Sequence[Labels], cases: Sequence[Labels]) -> tuple[Ints, Ints]:
    """The rows of some columns that have one of these distinct cases, and the case of each."""
    return among_keys(*(case_keys(column.keys for column in part) for part in (columns, cases)))


def among_keys(keys: Ints, wanted: Ints) -> tuple[Ints, Ints]:
    """The same, from the cases' keys."""
    case = _number(np.concatenate((wanted, keys)), len(wanted))[1][len(wanted) :]
    (rows,) = (case >= 0).nonzero()
    return rows, case[rows]


@kernel
def _number(keys: Ints, listed: int) -> tuple[Ints, Ints]:
    """Where each distinct key of the first `listed` first comes, and each key's number, or -1.

    Arrow's `dictionary_encode` and `index_in` do the same, but their calls slow small playbacks.
    """
    bits = int(np.log2(listed + 1)) + 2
    slots, count = np.full(1 << bits, -1, np.int32), 0
    example, case = np.empty(listed, np.int64), np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        slot = np.int64(keys[row] * _ODD >> np.uint64(64 - bits))
        while slots[slot] >= 0 and keys[example[slots[slot]]] != keys[row]:
            slot = (slot + 1) & (len(slots) - 1)
        if slots[slot] < 0 and row < listed:
            slots[slot], example[count] = count, row
            count += 1
        case[row] = slots[slot]
    return example[:count], case
