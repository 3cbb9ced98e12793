"""What a window or a user's memory holds in each episode, as a stored policy names it."""

from collections import deque
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.arrays import Ints
from feint.solver.episodes.lotteries import Lotteries
from feint.solver.observer.labels import LABEL, NO_HISTORY, SEPARATOR, history_part, label
from feint.solver.observer.model import Model
from feint.solver.observer.recall import Recall
from feint.solver.observer.tables import MEMORY, StageRows


class Memories:
    """`held` numbers each episode's memory among those that some episode now has."""

    def __init__(
        self, model: Model, tables: Mapping[str, pa.Table], recall: Recall, episodes: int
    ) -> None:
        self._model, stages = model, len(model.stages)
        self._window = deque[pa.Array](maxlen=(recall.window or stages) - 1)
        self._updates, first = None, NO_HISTORY
        if recall.memory is not None:
            self._updates = StageRows.split(tables, MEMORY, range(stages))
            first = tables[MEMORY].filter(pc.equal(tables[MEMORY]["stage"], 0))["memory"][0].as_py()
        self._labels, self.held = pa.array([first]), np.zeros(episodes, np.int64)

    def select(self, rows: StageRows) -> tuple[StageRows, Ints]:
        """The rows of the memories that are held, and the memory of each."""
        found = (
            pc.index_in(part.dictionary, self._labels).fill_null(-1).take(part.indices)
            for part in rows.table["memory"].cast(LABEL).chunks
        )
        memory = pa.chunked_array(found, pa.int32()).to_numpy()
        kept, rest = np.flatnonzero(memory >= 0), rows.table.drop_columns("memory")
        return StageRows(rows.name, rows.stage, rest, kept), memory[kept].astype(np.int64)

    def see(self, t: int, shown: Ints, rng: np.random.Generator) -> None:
        """Take in each episode's observation."""
        stage, names = self._model.stages[t], self._model.names[t]
        if self._updates is not None:
            rows, memory = self.select(next(self._updates))
            key = memory * stage.observations + rows.observations(stage, names)
            row = Lotteries(key, np.ones(len(key))).draw(
                self.held * stage.observations + shown, rng
            )
            after = rows.table["next_memory"].take(row).combine_chunks().cast(pa.string())
        elif self._window.maxlen:
            seen = label(shown, names.observation)
            parts = pa.array(map(history_part, seen.dictionary.to_pylist()), pa.string())
            self._window.append(parts.take(seen.indices))
            after = pc.binary_join_element_wise(*self._window, SEPARATOR)
        else:
            return
        encoded = after.dictionary_encode()
        self._labels, self.held = encoded.dictionary, encoded.indices.to_numpy().astype(np.int64)
