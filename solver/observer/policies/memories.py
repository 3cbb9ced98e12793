"""What a window or a user's memory holds in each episode, as a stored policy names it."""

from collections import deque
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.core.arrays import Ints
from feint.solver.observer.labels import LABEL, NO_HISTORY, SEPARATOR, history_parts, label
from feint.solver.observer.policies.lotteries import Lotteries
from feint.solver.observer.recall import Recall
from feint.solver.observer.stored import StageRows, StageWords
from feint.solver.observer.tables import MEMORY


class Memories:
    """`held` numbers each episode's memory among those that some episode now has."""

    def __init__(
        self, tables: Mapping[str, pa.Table], recall: Recall, stages: int, episodes: int
    ) -> None:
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
        kept, rest = memory >= 0, rows.table.drop_columns("memory")
        return StageRows(rows.name, rows.stage, rest.filter(kept)), memory[kept].astype(np.int64)

    def cases(
        self, rows: StageRows, words: StageWords, shown: Ints
    ) -> tuple[StageRows, Ints, Ints]:
        """The same rows; and memory and observation as one key, of each row and of each episode."""
        (rows, memory), count = self.select(rows), words.stage.observations
        keys = memory * count + rows.indices("observation", words.observation)
        return rows, keys, self.held * count + shown

    def see(self, words: StageWords, shown: Ints, rng: np.random.Generator) -> None:
        """Take in each episode's observation."""
        if self._updates is not None:
            rows, cases, case = self.cases(next(self._updates), words, shown)
            row = Lotteries(cases, np.ones(len(cases))).draw(case, rng)
            after = rows.table["next_memory"].take(row).combine_chunks().cast(pa.string())
        elif self._window.maxlen:
            seen = label(shown, words.observation.words)
            self._window.append(history_parts(seen.dictionary).take(seen.indices))
            after = pc.binary_join_element_wise(*self._window, SEPARATOR)
        else:
            return
        encoded = after.dictionary_encode()
        self._labels, self.held = encoded.dictionary, encoded.indices.to_numpy().astype(np.int64)
