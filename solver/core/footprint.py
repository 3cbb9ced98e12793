"""The memory of a solve on Ray workers, and whether this machine or a cluster has it."""

from typing import NamedTuple

from pydantic import Field

from feint.solver.core.settings import Settings
from feint.solver.core.units import format_bytes, format_ram

ACTOR_BYTES = 200_000_000  # before it holds any of a game; see benchmarks/fits/actors.py


class ClusterSettings(Settings):
    """Settings that know how much memory the cluster's nodes have for each worker."""

    worker_ram: int = Field(exclude=True)


class Footprint(NamedTuple):
    """A solve's bytes. With no workers it takes `alone`."""

    alone: int
    workers: int
    copied: int  # that every worker holds besides its process and its slice
    divided: int = 0  # the part of `alone` that leaves the driver, as a slice for each worker

    @property
    def each(self) -> int:
        """What one worker holds."""
        return ACTOR_BYTES + self.copied + self.divided // max(self.workers, 1)

    @property
    def total(self) -> int:
        return self.alone + self.workers * (ACTOR_BYTES + self.copied)

    def figures(self) -> dict[str, int]:
        shares = {"bytes_alone": self.alone, "worker_bytes": self.each} if self.workers else {}
        return {"bytes": self.total, **shares}

    def __str__(self) -> str:
        share = f"; with --workers {self.workers}, {format_bytes(self.each)} of that is in each"
        return format_ram(self.total) + share * bool(self.workers)

    def shortage(self, settings: Settings, ram: int) -> str | None:
        """Why it does not fit, if it does not. `ram` is allowed on this machine."""
        here, need = self.total, "need about {} of RAM"
        if isinstance(settings, ClusterSettings):
            if self.workers and self.each > settings.worker_ram:
                return (
                    f"need about {format_bytes(self.each)} of RAM in each worker, "
                    f"and the cluster's nodes have {format_bytes(settings.worker_ram)} "
                    "for each (--max-ram overrides that)"
                )
            here, need = self.alone - self.divided, f"{need} on this machine"
        elif self.workers:
            need += f" with --workers {self.workers}, and {format_bytes(self.alone)} with none"
        if here <= ram:
            return None
        return f"{need.format(format_bytes(here))}, and {format_bytes(ram)} is allowed (--max-ram)"
