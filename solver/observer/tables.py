"""The columns that all policy tables of observer games share, and reading them back as indices."""

from collections.abc import Callable, Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.arrays import Flags, Floats, Ints, distinct
from feint.solver.errors import VerificationError
from feint.solver.observer.labels import LABEL, label
from feint.solver.observer.model import Names, Stage

SWARM, OBSERVER, OCCUPANCY = "swarm_policy", "observer_policy", "occupancy"
SWARM_BELIEFS, SWARM_TRANSITIONS = "swarm_beliefs", "swarm_transitions"  # of controllers
OBSERVER_NODES, OBSERVER_TRANSITIONS = "observer_nodes", "observer_transitions"
MEMORY = "memory"  # of a user's memory
SUM_TOLERANCE = 1e-9

Columns = Mapping[str, pa.Array | Floats]


def by_stage(
    columns: Callable[[int], Columns | Iterator[Columns]], stages: range
) -> Callable[[], Iterator[pa.Table]]:
    """A table that is made a stage, or part of one, at a time, with the stage as first column."""

    def pieces() -> Iterator[pa.Table]:
        for t in stages:
            made = columns(t)
            for part in [made] if isinstance(made, Mapping) else made:
                table = pa.table(dict(part))
                yield table.add_column(0, "stage", pa.array(np.full(len(table), t, np.int32)))

    return pieces


def move_columns(stage: Stage, names: Names, move: Ints) -> dict[str, pa.Array]:
    return {"state": label(stage.state[move], names.state), "move": label(move, names.move)}


class StageRows:
    """One stage's rows of a stored table. Whatever the game cannot explain fails verification."""

    def __init__(self, name: str, stage: int, table: pa.Table, rows: Ints) -> None:
        self.name, self.stage = name, stage
        self.table = table if len(rows) == len(table) else table.take(rows)

    @classmethod
    def split(
        cls, tables: Mapping[str, pa.Table], name: str, stages: range
    ) -> Iterator["StageRows"]:
        if name not in tables:
            raise VerificationError(f"the table {name} is missing")
        table = tables[name]
        stage = _column(table, name, "stage", pa.int64()).fill_null(-2).to_numpy()
        if len(stage) and not stages.start <= stage.min() <= stage.max() < stages.stop:
            raise VerificationError(f"{name} has rows for stages that the game lacks")
        order = np.argsort(stage, kind="stable")
        edges = np.searchsorted(stage[order], np.arange(stages.start, stages.stop + 1))
        for t, begin, end in zip(stages, edges, edges[1:], strict=False):
            rows = order[begin:end]
            first, last = (rows[0], rows[-1]) if len(rows) else (0, -1)
            yield cls(name, t, table.slice(first, last + 1 - first), rows - first)

    def fail(self, problem: str, row: int | None = None) -> VerificationError:
        shown = f" in the row {self.table.slice(row, 1).to_pylist()[0]}" if row is not None else ""
        return VerificationError(f"{self.name}, stage {self.stage}: {problem}{shown}")

    def check(self, wrong: Flags, problem: str) -> None:
        """Fail on the first row that is wrong."""
        if wrong.any():
            raise self.fail(problem, int(np.argmax(wrong)))

    def numbers(self, key: str) -> Floats:
        """A column of finite numbers, 0 or more."""
        values: Floats = _column(self.table, self.name, key, pa.float64()).to_numpy(False)
        self.check(~(np.isfinite(values) & (values >= 0)), f"{key} is negative or not a number")
        return values

    def nodes(self, key: str, count: int) -> Ints:
        """A column of a controller's nodes, of which there are `count`."""
        node: Ints = _column(self.table, self.name, key, pa.int64()).fill_null(-1).to_numpy().copy()
        self.check((node < 0) | (node >= count), f"there is no such {key}")
        return node

    def indices(self, key: str, known: pa.Array | Iterable[str]) -> Ints:
        """A column of labels, as positions in `known`."""
        words = _column(self.table, self.name, key, LABEL)
        known = known if isinstance(known, pa.Array) else pa.array(list(known), pa.string())
        found = np.append(pc.index_in(words.dictionary, known).fill_null(-1).to_numpy(), -1)
        index: Ints = found[words.indices.fill_null(-1).to_numpy()].astype(np.int64)
        self.check(index < 0, f"the game has no such {key}")
        return index

    def states(self, key: str, stage: Stage, names: Names) -> Ints:
        return self.indices(key, map(names.state, range(stage.states)))

    def observations(self, stage: Stage, names: Names) -> Ints:
        return self.indices("observation", map(names.observation, range(stage.observations)))

    def guesses(self, stage: Stage, names: Names) -> Ints:
        return self.indices("guess", map(names.guess, range(stage.payoff.shape[1])))

    def moves(self, stage: Stage, names: Names) -> Ints:
        """The move of each row, from its state and its name, and checked against what it shows."""
        state = self.states("state", stage, names)
        options = stage.moves.positions(distinct(state))[0]
        words = label(options, names.move)
        width = len(words.dictionary)
        keys = stage.state[options] * width + words.indices.to_numpy()
        order = np.argsort(keys)
        wanted = state * width + self.indices("move", words.dictionary)
        move = options[order[self.find(keys[order], wanted, "the state has no such move")]]
        if "observation" in self.table.column_names:
            self.check(
                self.observations(stage, names) != stage.shows[move], "the move shows another"
            )
        return move

    def find(self, keys: Ints, wanted: Ints, problem: str) -> Ints:
        """The position of each row's key among sorted keys."""
        position = np.searchsorted(keys, wanted)
        self.check(np.append(keys, -1)[position] != wanted, problem)
        return position

    def distributions(self, node: Ints, nodes: int) -> tuple[Floats, Flags]:
        """The probabilities, checked to sum to 1 at each node; and which nodes have any."""
        probability = self.numbers("probability")
        total = np.bincount(node, probability, nodes)
        self.check(abs(total[node] - 1) > SUM_TOLERANCE, "the probabilities do not sum to 1")
        return probability / total[node], total > 0

    def check_occupancy(self, stored: Ints, keys: Ints, occupancy: Floats) -> None:
        """Fail unless the rows, with the keys `stored`, hold this occupancy of these keys."""
        index = np.unique(np.append(stored, keys), return_inverse=True)[1]
        error = np.bincount(index, np.append(self.numbers("occupancy"), -occupancy))
        if abs(error).sum() > SUM_TOLERANCE:
            raise self.fail(f"it is not the occupancy measure of {SWARM}")


def _column(table: pa.Table, name: str, key: str, kind: pa.DataType) -> pa.Array:
    try:
        return table[key].cast(kind).combine_chunks()
    except (KeyError, pa.ArrowException):
        raise VerificationError(f"{name} has no readable column {key!r}") from None
