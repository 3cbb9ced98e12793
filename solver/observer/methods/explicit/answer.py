"""The policies of an explicit method, under the user's labels."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from feint.solver.core.arrays import runs
from feint.solver.observer.labels import label
from feint.solver.observer.model import Model
from feint.solver.observer.policies.against_recall import against_recall
from feint.solver.observer.policies.pair import MEMORY_FORM, Pair, Side
from feint.solver.observer.recall import Recall
from feint.solver.observer.sequence_form.histories import MemoryLabels
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph
from feint.solver.observer.sequence_form.policies import MoveRows, PolicyRows
from feint.solver.observer.sequence_form.tabulated import memory_tables
from feint.solver.observer.tables import OBSERVER, OCCUPANCY, SWARM, Columns, by_stage, move_columns


@dataclass(frozen=True, eq=False)
class ExplicitAnswer:
    model: Model
    recall: Recall
    graph: MemoryGraph
    policies: PolicyRows
    seed: int

    def pair(self) -> Pair:
        stages, memory = range(len(self.model.stages)), memory_tables(self.model, self.graph)
        swarm = {SWARM: by_stage(self._swarm, stages), OCCUPANCY: by_stage(self._occupancy, stages)}
        observer = {OBSERVER: by_stage(self._observer, stages)}
        return Pair(
            Side(MEMORY_FORM, swarm | memory, self._swarm_facts),
            Side(MEMORY_FORM, observer | memory),
            self.recall,
        )

    @cached_property
    def _memories(self) -> MemoryLabels:
        return MemoryLabels(self.graph, self.model.names)

    def _decisions(self, t: int) -> Iterator[tuple[Columns, MoveRows]]:
        for piece in runs(self.graph.layers[t].decisions, self.graph.piece):
            yield self._piece(t, *piece)

    @cached_property
    def _piece(self) -> Callable[[int, int, int], tuple[Columns, MoveRows]]:
        """The policy and the occupancy have the same rows, and are written side by side."""

        model, policies, memories = self.model, self.policies, self._memories

        @lru_cache(1)
        def piece(t: int, first: int, end: int) -> tuple[Columns, MoveRows]:
            rows = policies.moves(t, np.arange(first, end))
            memory = label(rows.memory, memories.words(t))
            moves = move_columns(model.stages[t], model.names[t], rows.move)
            return {"memory": memory, **moves}, rows

        return piece

    def _swarm(self, t: int) -> Iterator[Columns]:
        for columns, rows in self._decisions(t):
            shown = label(self.model.stages[t].shows[rows.move], self.model.names[t].observation)
            yield {**columns, "observation": shown, "probability": rows.probability}

    def _occupancy(self, t: int) -> Iterator[Columns]:
        for columns, rows in self._decisions(t):
            yield {**columns, "occupancy": rows.occupancy}

    def _observer(self, t: int) -> Iterator[Columns]:
        names, updated = self.model.names, bool(self.graph.memory_names)
        memories = self._memories.words(t + updated)
        for rows in self.policies.guesses(t):
            yield {
                "memory": label(rows.memory, memories),
                "observation": label(rows.observation, names[t].observation),
                "guess": label(rows.guess, names[t].guess),
                "probability": rows.probability,
            }

    @cached_property
    def _against_recall(self) -> dict[str, float]:
        return against_recall(self.model, self.graph, self.policies, self.seed)

    def _swarm_facts(self) -> dict[str, Any]:
        return {"against_recall": dict(self._against_recall)} if self.recall.limited else {}
