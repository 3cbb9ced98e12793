"""Reading policy tables back as indices. Whatever the game cannot explain fails verification."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.core.arrays import Flags, Floats, Ints, Ragged, among, offsets, renumber
from feint.solver.core.errors import VerificationError
from feint.solver.core.result import Tables
from feint.solver.core.texts import hashes
from feint.solver.observer.labels import LABEL, PAGE, Labels, Words, keys_of
from feint.solver.observer.model import Model
from feint.solver.observer.tables import SWARM

ROUNDING = 1e-9  # allowed in a stored sum
_ALL, _REAL = -2, pa.float64()  # as the stage of some rows; the type of most numbers
_PIECE = 2**15  # labels that are spelt at once
_ROWS = 2**18  # that are decoded at once


class Lexicon:
    """Finds things by their labels. Hashes narrow the search, and the text itself decides it."""

    def __init__(self, words: Words) -> None:
        self.words = words

    @cached_property
    def _few(self) -> pa.Array:
        return self.words.all()

    @cached_property
    def _by_hash(self) -> tuple[Ints, Ragged]:
        """The distinct hashes, ascending, and the things that have each."""
        pieces = np.split(np.arange(self.words.count), range(_PIECE, self.words.count, _PIECE))
        known = np.concatenate([hashes(self.words.take(piece)) for piece in pieces])
        known = known[order := np.argsort(known)]
        start = np.flatnonzero(np.concatenate([[True], known[1:] != known[:-1], [True]]))
        return known[start[:-1]], Ragged(start, order)

    def matches(self, labels: pa.Array) -> Ragged:
        """For each label, the things that have it, ascending."""
        if self.words.unique and self.words.count <= 4 * PAGE:
            index = _integers(pc.index_in(labels, self._few), -1)
            return Ragged(offsets(index >= 0), index[index >= 0].astype(np.int64))
        (known, things), wanted = self._by_hash, hashes(labels)
        rank, nearest = np.argsort(wanted), np.empty(len(wanted), np.int64)
        nearest[rank] = known[:-1].searchsorted(wanted[rank])  # in order, it stays in the cache
        entry, label = things.positions(nearest)
        thing = things.items[entry]
        same = pc.equal(self.words.take(thing), labels.take(label)).to_numpy(False)
        return Ragged.of_pairs(label[same], thing[same], len(labels))


class StageWords:
    """One stage's lexicons, which all its rows share."""

    def __init__(self, model: Model, t: int) -> None:
        self.stage, names = model.stages[t], model.names[t]
        self.state, self.move, self.observation, self.guess = map(
            Lexicon, (names.state, names.move, names.observation, names.guess)
        )


class StageRows:
    """Rows of a stored table that are all of one stage."""

    def __init__(self, name: str, stage: int, table: pa.Table) -> None:
        self.name, self.stage, self.table = name, stage, table

    @classmethod
    def split(
        cls, tables: Mapping[str, pa.Table], name: str, stages: range
    ) -> Iterator["StageRows"]:
        """All the rows of each stage, even if it has none."""
        table = tables[_present(tables, name)]
        found = dict(_cut(table, name, stages))
        return (cls(name, t, found[t] if t in found else table.slice(0, 0)) for t in stages)

    @classmethod
    def whole(cls, tables: Mapping[str, pa.Table], name: str) -> "StageRows":
        """The rows of all stages at once."""
        return cls(name, _ALL, tables[_present(tables, name)])

    @classmethod
    def pieces(cls, tables: Tables, name: str) -> Iterator["StageRows"]:
        """The same, a piece at a time."""
        return (cls(name, _ALL, piece) for piece in tables.pieces(_present(tables, name)))

    @classmethod
    def stream(cls, tables: Tables, name: str, stages: range) -> Iterator["StageRows"]:
        """All rows, a bounded number at a time. A stage may come up often, or never."""
        for piece in cls.pieces(tables, name):
            for t, rows in _cut(piece.table, name, stages):
                for batch in rows.to_batches(_ROWS):
                    yield cls(name, t, pa.Table.from_batches([batch]))

    def fail(self, problem: str, row: int | None = None) -> VerificationError:
        shown = f" in the row {self.table.slice(row, 1).to_pylist()[0]}" if row is not None else ""
        return failure(self.name, self.stage, problem + shown)

    def check(self, wrong: Flags, problem: str) -> None:
        """Fail on the first row that is wrong."""
        if wrong.any():
            raise self.fail(problem, int(np.argmax(wrong)))

    def column(self, key: str, kind: pa.DataType) -> pa.Array:
        return _column(self.table, self.name, key, kind)

    def finite(self, key: str, kind: pa.DataType = _REAL) -> Floats:
        """A column of finite numbers of either sign."""
        values: Floats = self.column(key, kind).to_numpy(False)
        self.check(~np.isfinite(values), f"{key} is not a number")
        return values

    def numbers(self, key: str) -> Floats:
        """A column of finite numbers, 0 or more."""
        values: Floats = self.column(key, _REAL).to_numpy(False)
        self.check(~(np.isfinite(values) & (values >= 0)), f"{key} is negative or not a number")
        return values

    def nodes(self, key: str, count: int) -> Ints:
        """A column of a controller's nodes, of which there are `count`."""
        node = _integers(self.column(key, pa.int64()), -1).copy()
        self.check((node < 0) | (node >= count), f"there is no such {key}")
        return node

    def labels(self, key: str) -> Labels:
        """A column of labels or of nodes, as it stands."""
        return Labels.of(*self._chunks(key))

    def keys(self, key: str) -> Ints:
        """`labels(key).keys`, with no text copied."""
        return np.concatenate([keys_of(chunk) for chunk in self._chunks(key)])

    def keyed(self, key: str) -> pa.Table:
        """The table, with a column's keys in place of its labels."""
        keys = self.keys(key) if self.table else np.zeros(0, np.uint64)
        return self.table.drop_columns(key).append_column(key, [keys])

    def indices(self, key: str, lexicon: Lexicon) -> Ints:
        """A column of labels that each name one thing."""
        found, code = self._matches(key, lexicon)
        index: Ints = found.items[found.start[:-1]].take(code)
        return index

    def moves(self, words: StageWords) -> Ints:
        """The move of each row, from its state and its name, and checked against what it shows."""
        state, (named, code) = self.indices("state", words.state), self._matches("move", words.move)
        states = Ragged(named.start, words.stage.state[named.items])
        move: Ints = named.items[self.within(states, code, state, "the state has no such move")]
        if "observation" in self.table.column_names:
            shown = self.indices("observation", words.observation)
            self.check(shown != words.stage.shows[move], "the move shows another")
        return move

    def within(self, options: Ragged, row: Ints, item: Ints, problem: str) -> Ints:
        """The position of each row's item among the options of its `row`."""
        position = options.find(row, item)
        self.check(position < 0, problem)
        return position

    def find(self, keys: Ints, wanted: Ints, problem: str) -> Ints:
        """The position of each row's key among sorted keys."""
        position = among(keys, wanted)
        self.check(position < 0, problem)
        return position

    def distributions(self, node: Ints, nodes: int) -> tuple[Floats, Flags]:
        """The probabilities, checked to sum to 1 at each node; and which nodes have any."""
        probability = self.numbers("probability")
        total = np.bincount(node, probability, nodes)
        self.check(abs(total[node] - 1) > ROUNDING, "the probabilities do not sum to 1")
        return probability / total[node], total > 0

    def _chunks(self, key: str) -> list[pa.Array]:
        if key not in self.table.schema.names or (cells := self.table[key]).null_count or not cells:
            raise self.fail(f"a {key} is missing")
        return list(map(_trimmed, cells.chunks))

    def _matches(self, key: str, lexicon: Lexicon) -> tuple[Ragged, Ints]:
        """What each distinct label of a column may name, and each row's label."""
        cells = self.column(key, LABEL)
        code, labels = _integers(cells.indices, -1), cells.dictionary
        self.check(code < 0, f"the {key} is missing")
        used, code = renumber(code)
        found = lexicon.matches(labels if len(used) == len(labels) else labels.take(used))
        if not found.sizes.all():
            self.check(found.sizes[code] == 0, f"the game has no such {key}")
        return found, code


def failure(name: str, stage: int, problem: str) -> VerificationError:
    return VerificationError(f"{name}{f', stage {stage}' * (stage != _ALL)}: {problem}")


def check_occupancy(name: str, stage: int, error: Floats) -> None:
    """Fail unless a stage's stored occupancy, less the true one, is nothing but rounding."""
    if not abs(error).sum() <= ROUNDING:
        raise failure(name, stage, f"it is not the occupancy measure of {SWARM}")


def _present(tables: Mapping[str, pa.Table], name: str) -> str:
    if name not in tables:
        raise VerificationError(f"the table {name} is missing")
    return name


def _cut(table: pa.Table, name: str, stages: range) -> Iterator[tuple[int, pa.Table]]:
    """The stages that have rows in a table, with those rows."""
    stage = _integers(_column(table, name, "stage", pa.int32()), -2)
    if not len(stage):
        return
    if (stage[1:] < stage[:-1]).any():
        order = np.argsort(stage, kind="stable")
        table, stage = table.take(order), stage[order]
    if not stages.start <= stage[0] <= stage[-1] < stages.stop:
        raise VerificationError(f"{name} has rows for stages that the game lacks")
    edges = np.searchsorted(stage, np.arange(stage[0], stage[-1] + 2, dtype=np.int32)).tolist()
    for t, (first, end) in enumerate(pairwise(edges), start=int(stage[0])):
        if end > first:
            yield t, table.slice(first, end - first)


def _trimmed(cells: pa.Array) -> pa.Array:
    """A stage's rows may carry the dictionary of all stages, which is too long to go through."""
    shared = isinstance(cells, pa.DictionaryArray) and len(cells.dictionary) > len(cells)
    return cells.dictionary_decode() if shared else cells


def _integers(cells: pa.Array, missing: int) -> Ints:
    values: Ints = (cells.fill_null(missing) if cells.null_count else cells).to_numpy()
    return values


def _column(table: pa.Table, name: str, key: str, kind: pa.DataType) -> pa.Array:
    try:
        cells = table[key] if table[key].type == kind else table[key].cast(kind)
        return cells.chunk(0) if cells.num_chunks == 1 else cells.combine_chunks()
    except (KeyError, pa.ArrowException):
        raise VerificationError(f"{name} has no readable column {key!r}") from None
