"""Text joined, and text and tables hashed, in Arrow's own buffers: labels may number millions."""

import hashlib
import json
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.core.arrays import Ints, Ragged, inlined, kernel

_ODD = np.uint64(0x9E3779B97F4A7C15)


def join(words: pa.Array, picks: Ragged, separator: str) -> pa.Array:
    """For each row of `picks`, those words with the separator between them."""
    lists = pa.LargeListArray.from_arrays(picks.start, words.take(picks.items))
    return pc.binary_join(lists, pa.scalar(separator, pa.string()))


def mix(words: Ints, odd: Any = _ODD) -> Ints:
    """Scramble 64-bit words. Stored fingerprints and checkpoints rest on it, so it cannot change.

    Neither NumPy nor Arrow offers a hash of each element that it promises to keep.
    """
    mixed: Ints = words * odd
    mixed ^= mixed >> 29
    return mixed


_mix_word = inlined(mix)


def hashes(words: pa.Array) -> Ints:
    """64 bits for each string. Run folders store sums of these, so the function cannot change."""
    return _hashes(*letters(words)) if len(words) else np.zeros(0, np.uint64)


def letters(words: pa.Array) -> Ragged:
    """The bytes of each string, not copied."""
    _, start, data = words.buffers()
    edges = np.frombuffer(memoryview(start).toreadonly(), np.int32, words.offset + len(words) + 1)
    return Ragged(edges[words.offset :], np.frombuffer(memoryview(data).toreadonly(), np.uint8))


def checksum(table: pa.Table) -> int:
    """A sum over the rows, which their order and their encoding do not change."""
    total = 0
    for batch in table.to_batches():
        row = np.zeros(len(batch), np.uint64)
        for cells in batch.select(sorted(batch.schema.names)).columns:
            if _numeric(cells):
                row += cells.to_numpy(False).astype(np.float64, copy=False).view(np.uint64)
            elif cells.null_count < len(cells):
                words = cells if pa.types.is_dictionary(cells.type) else cells.dictionary_encode()
                codes = np.append(hashes(words.dictionary.cast(pa.string())), np.uint64(0))
                row += codes.take(words.indices.fill_null(-1).to_numpy())
            _fold(row)
        total += int(_fold(_fold(row)).sum())  # else changes to the last column could cancel
    return total % 2**64


def _fold(row: Ints) -> Ints:
    """As `mix`, but in the form that the stored checksums were made with."""
    row ^= row >> np.uint64(31)
    row *= _ODD
    return row


def digest(table: pa.Table) -> str:
    """The SHA-256 of its rows in order, which their encoding does not change."""
    found = hashlib.sha256()
    for name in sorted(table.column_names):
        cells, words = table[name].combine_chunks(), None
        if not _numeric(cells):
            coded = cells.cast(pa.string()).dictionary_encode()
            cells, words = coded.indices, coded.dictionary.to_pylist()
        found.update(json.dumps([name, len(cells), words]).encode())
        found.update(cells.cast(pa.float64()).fill_null(np.nan).to_numpy())
    return found.hexdigest()


def _numeric(cells: pa.Array) -> bool:
    return bool(pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type))


@inlined
def _stir(state: np.uint64, data: Ints, at: np.uint64, count: np.uint64) -> np.uint64:
    word = np.uint64(0)
    for k in range(count):
        word |= np.uint64(data[at + np.uint64(k)]) << np.uint64(8 * k)
    return np.uint64(_mix_word(state ^ word, _ODD))  # type: ignore[arg-type]


@kernel
def _hashes(start: Ints, data: Ints) -> Ints:
    found, eight = np.empty(len(start) - 1, np.uint64), np.uint64(8)
    for i in range(len(found)):
        at, end = np.uint64(start[i]), np.uint64(start[i + 1])
        state = (end - at + eight) * _ODD
        while at + eight <= end:
            state = _stir(state, data, at, eight)
            at += eight
        found[i] = _stir(state, data, at, end - at)
    return found
