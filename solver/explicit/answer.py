"""The policies of an explicit method, under the user's labels."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import pyarrow as pa

from feint.solver.explicit.bayes import against_recall
from feint.solver.explicit.custom import memory_table
from feint.solver.explicit.policies import Guesses, Moves
from feint.solver.explicit.skeleton import Skeleton
from feint.solver.loop import Bounds
from feint.solver.observer.labels import label
from feint.solver.observer.model import Model
from feint.solver.observer.recall import Recall
from feint.solver.observer.tables import (
    MEMORY,
    OBSERVER,
    OCCUPANCY,
    SWARM,
    Columns,
    by_stage,
    move_columns,
)


@dataclass(frozen=True, eq=False)
class ExplicitAnswer:
    model: Model
    recall: Recall
    skeleton: Skeleton
    policies: Sequence[tuple[Moves, Guesses]]
    seed: int

    def tables(self) -> Mapping[str, Callable[[], Iterator[pa.Table]]]:
        makers: dict[str, Callable[[int], Columns]]
        makers = {SWARM: self._swarm, OBSERVER: self._observer, OCCUPANCY: self._occupancy}
        if self.skeleton.memory_names:
            makers[MEMORY] = partial(memory_table, self.model, self.skeleton)
        return {name: by_stage(make, range(len(self.policies))) for name, make in makers.items()}

    def _decisions(self, t: int) -> dict[str, pa.Array]:
        model, rows = self.model, self.policies[t][0]
        memory = self.skeleton.labels(model.names, t, rows.memory)
        return {"memory": memory, **move_columns(model.stages[t], model.names[t], rows.move)}

    def _swarm(self, t: int) -> Columns:
        rows = self.policies[t][0]
        shown = label(self.model.stages[t].shows[rows.move], self.model.names[t].observation)
        return {**self._decisions(t), "observation": shown, "probability": rows.probability}

    def _occupancy(self, t: int) -> Columns:
        return {**self._decisions(t), "occupancy": self.policies[t][0].occupancy}

    def _observer(self, t: int) -> Columns:
        names, rows = self.model.names, self.policies[t][1]
        updated = bool(self.skeleton.memory_names)
        return {
            "memory": self.skeleton.labels(names, t + updated, rows.memory),
            "observation": label(rows.observation, names[t].observation),
            "guess": label(rows.guess, names[t].guess),
            "probability": rows.probability,
        }

    @cached_property
    def _against_recall(self) -> dict[str, float]:
        moves = [moves for moves, _ in self.policies]
        return against_recall(self.model, self.skeleton, moves, self.seed)

    def facts(self) -> dict[str, Any]:
        sampled = {"against_recall": dict(self._against_recall)} if self.recall.limited else {}
        return {"observer": str(self.recall), **sampled}

    def meaning(self, bounds: Bounds) -> list[str]:
        lines = self.recall.meaning(bounds, len(self.policies))
        if len(lines) > 1:
            lines[-1] += (
                " Against such an observer this swarm policy earns about "
                "{mean:.4g} ± {ci95:.2g} (sampled; 95% confidence).".format(**self._against_recall)
            )
        return lines
