"""How to solve a game: everything that the command line and `feint.solve` can be told."""

import math
from contextlib import suppress
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, ByteSize, Field, TypeAdapter, ValidationError

from feint.solver.core.fields import Count, Name, Number, Schema, to_count
from feint.solver.core.memory import Memory
from feint.solver.core.resources import free_memory
from feint.solver.core.units import parse_seconds

DEFAULT_METHOD = "auto"


def _to_window(value: Any) -> Any:
    if value == "full":
        return value
    with suppress(ValueError):
        if (size := to_count(value)) > 0:
            return size
    raise ValueError("give a number of observations, 1 or more, or full")


def _to_bytes(value: Any) -> int:
    with suppress(ValidationError):
        if (size := TypeAdapter(ByteSize).validate_python(value)) > 0:
            return int(size)
    raise ValueError("give a size, such as 500MB or 8GiB")


def _to_seconds(value: Any) -> Any:
    return parse_seconds(value) if isinstance(value, str) else value


class Settings(Schema):
    """The solver's settings. The command reference describes each."""

    SPECIAL: ClassVar = "window", "memory", "best_response", "device"  # see `Method.takes`

    window: Annotated[int | Literal["full"] | None, BeforeValidator(_to_window)] = None
    memory: Memory | None = None
    method: Name = DEFAULT_METHOD
    best_response: Literal["dp", "lp"] = "dp"
    gap: Annotated[Number, Field(ge=0)] = 1e-4
    time_limit: Annotated[float, BeforeValidator(_to_seconds), Field(ge=0)] | None = None
    max_iterations: Count | None = None
    workers: Annotated[Count, Field(le=4096)] | None = None
    address: Name | None = None
    threads: Annotated[Count, Field(ge=1, le=1024)] | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    max_ram: Annotated[int, BeforeValidator(_to_bytes)] | None = None
    seed: Count = 0
    checkpoint_every: Annotated[float, BeforeValidator(_to_seconds), Field(ge=0)] | None = None

    @property
    def seconds(self) -> float:
        """The time limit in force."""
        if self.time_limit is not None:
            return self.time_limit
        return math.inf if self.address else 300.0

    @property
    def ram(self) -> int:
        """The bytes that a game may take: `max_ram`, or most of what is free."""
        return self.max_ram or max(int(0.9 * free_memory()), 1)

    def special(self) -> list[str]:
        """Those of `SPECIAL` that ask for something. Every method runs on the CPU."""
        usual = [(key, type(self).model_fields[key].default) for key in self.SPECIAL]
        return [k for k, default in usual if getattr(self, k) not in (default, "cpu")]

    def describe(self) -> dict[str, Any]:
        """The settings as JSON values."""
        dumped = self.model_dump(exclude={"memory"})
        plain = {key: "none" if value == math.inf else value for key, value in dumped.items()}
        return plain | {"memory": self.memory.name if self.memory else None}
