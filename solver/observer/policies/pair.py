"""A method's answer: a policy for each side. The two may come from different methods."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from feint.solver.observer.recall import Recall

MEMORY_FORM, CONTROLLER_FORM = "memory", "controller"
FLOW_FORM, CUTS_FORM = "flow", "cuts"


@dataclass(frozen=True)
class Side:
    """One side's policy, ready to be stored. Its `form` says how to read its tables."""

    form: str
    tables: Mapping[str, Callable[[], Iterator[pa.Table]]]
    facts: Callable[[], dict[str, Any]] = dict  # its own fields of the result


@dataclass(frozen=True)
class Pair:
    """`dataclasses.replace(pair, swarm=other.swarm)` takes a side from another method.

    `recall` says which game the bounds are about, and what a policy in the memory form remembers.
    """

    swarm: Side
    observer: Side
    recall: Recall

    def tables(self) -> Mapping[str, Callable[[], Iterator[pa.Table]]]:
        return {**self.swarm.tables, **self.observer.tables}

    def facts(self) -> dict[str, Any]:
        forms = {"swarm": self.swarm.form, "observer": self.observer.form}
        own = self.swarm.facts() | self.observer.facts()
        return {"observer": str(self.recall), "forms": forms, **own}
