"""Where a run's workers go: on threads here, on an embedded Ray, or on a cluster."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass

from feint.experiments.runs.signals import Signals
from feint.solver.core.errors import InputError
from feint.solver.core.game import Plan
from feint.solver.core.hosts import Host, ThreadHost
from feint.solver.core.resources import cores
from feint.solver.core.settings import Settings


@contextmanager
def connected(settings: Settings) -> Iterator[Settings]:
    """Join the cluster that the settings name, if any. A sharded game may then use all its RAM."""
    if settings.address is None:
        yield settings
        return
    if settings.workers == 0:
        raise InputError("--workers 0 solves in this process, and --address on a cluster; keep one")
    from feint.cluster import joining, resources

    with joining.joined_ray(settings.address):
        if (
            (settings.window or settings.memory)
            and settings.method != "lp"
            and not settings.max_ram
        ):
            used = sorted(resources.memory())[: settings.workers]
            settings = settings.model_copy(update={"max_ram": sum(used) or None})
        yield settings


@dataclass(frozen=True)
class Placement:
    """Ray actors (0 for none), and threads in each process."""

    workers: int
    threads: int

    @classmethod
    def choose(cls, plan: Plan, settings: Settings) -> "Placement":
        """On one machine threads beat actors, whose start and exchanges cost more."""
        workers = settings.workers or 0
        threads = settings.threads or 1
        if settings.address and not workers:
            from feint.cluster.resources import free_room

            workers = max(free_room(threads), 1)
        if plan.most_workers is not None:
            return cls(min(workers, plan.most_workers), 1)
        return cls(
            workers, settings.threads or (1 if workers else min(plan.useful_threads, cores()))
        )

    def __str__(self) -> str:
        threads = f"{self.threads} thread{'s' * (self.threads > 1)}"
        if self.workers > 1:
            return f"in {self.workers} Ray workers, {threads} each"
        return f"in {'1 Ray worker' if self.workers else 'this process'}, {threads}"

    @contextmanager
    def ray(self, signals: Signals) -> Iterator[None]:
        """An embedded Ray, if one is needed and none is connected."""
        if not self.workers:
            yield
            return
        from feint.cluster.embedded import local_ray
        from feint.cluster.internals import has_died

        def watch() -> None:
            """A scheduler signals Ray's processes too. Calls to it then hang until Ray aborts."""
            while not done.wait(0.5):
                if signals.received and has_died() and not done.wait(2):
                    print("Ray was stopped too; resume from the last checkpoint.", file=sys.stderr)
                    os._exit(128 + signals.received)

        done = threading.Event()
        try:
            with local_ray(self.workers * self.threads):
                threading.Thread(target=watch, daemon=True).start()
                yield
                done.set()
        finally:
            done.set()

    def host(self, shrink: bool) -> AbstractContextManager[Host]:
        if not self.workers:
            return nullcontext(ThreadHost(self.threads))
        from feint.cluster.actors import RayHost

        return closing(RayHost(self.workers, self.threads, shrink))
