"""Where a run's workers go: on threads here, on an embedded Ray, or on a cluster."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from typing import NamedTuple

from feint.experiments.runs.display import Display, say
from feint.experiments.runs.signals import Signals
from feint.solver.core import budget
from feint.solver.core.errors import InputError
from feint.solver.core.footprint import ClusterSettings
from feint.solver.core.game import Game
from feint.solver.core.gpus import gpus
from feint.solver.core.hosts import Host
from feint.solver.core.method import Plan
from feint.solver.core.resources import cores
from feint.solver.core.settings import Settings
from feint.solver.core.units import plural
from feint.solver.families import method_class


def require_one_place(settings: Settings) -> None:
    if settings.address is not None and settings.workers == 0:
        raise InputError("--workers 0 solves in this process, and --address on a cluster; keep one")


@contextmanager
def connected(game: Game, settings: Settings) -> Iterator[Settings]:
    """Join the cluster that the settings name, if any, and find the workers and their memory."""
    require_one_place(settings)
    if settings.address is None:
        yield settings
        return
    from feint.cluster import autoscaling, joining, resources

    with joining.joined_ray(settings.address):
        most, gpu = method_class(game, settings.method).most_workers, settings.device == "cuda"
        workers, threads = Placement(settings.workers or 1, settings.threads or 1).usable(most, gpu)
        autoscaling.grow(workers, threads, gpu, partial(say, file=sys.stderr), _out_of_time)
        if most is None and not settings.workers:
            workers = max(autoscaling.room(threads, gpu), 1)
        resources.require_cpus(workers, threads)
        settings = settings.model_copy(update={"workers": workers})
        if workers and not settings.max_ram:
            ram = resources.memory_each(workers, threads)
            settings = ClusterSettings.model_construct(**dict(settings), worker_ram=ram)
        yield settings


def _out_of_time() -> bool:
    return time.perf_counter() > budget.current().began + budget.current().time_limit


class Placement(NamedTuple):
    """Ray actors (0 for none), and threads in each process."""

    workers: int
    threads: int

    def usable(self, most_workers: int | None, gpu: bool) -> "Placement":
        """As much of this as a method can use. Undivided work and a GPU take one thread."""
        if most_workers is not None:
            return Placement(min(self.workers, most_workers), 1)
        return Placement(self.workers, 1 if gpu else self.threads)

    def __str__(self) -> str:
        threads = plural(self.threads, "thread")
        if self.workers > 1:
            return f"in {self.workers} Ray workers, {threads} each"
        return f"in {'1 Ray worker' if self.workers else 'this process'}, {threads}"


class Workers:
    """Gives each solver of a run the host that suits its plan. Ray starts when first needed."""

    def __init__(self, plan: Plan, settings: Settings, display: Display, signals: Signals) -> None:
        self._threads, self._display, self._signals = settings.threads, display, signals
        self._address = settings.address
        self.count = settings.workers or 0  # the Ray actors that a solver may have
        self.plan, self.placement = plan, self._place(plan, self.count)  # of the latest host
        self.ready = time.perf_counter()  # when that was given
        self._ray, self._actors = ExitStack(), ExitStack()
        self._cpus = 0  # of the embedded Ray
        self.lost_some = False  # if so, it makes do with as many actors as there is room for

    def close(self) -> None:
        with self._ray:
            self._actors.close()

    def host(self, plan: Plan) -> Host:
        return self._start(plan, self._place(plan, self.count))

    def local_host(self, plan: Plan) -> Host:
        return self._start(plan, self._place(plan, 0))

    def _stopped(self) -> bool:
        return self._signals.came() or _out_of_time()

    def _place(self, plan: Plan, workers: int) -> Placement:
        """On one machine threads beat actors, whose start and exchanges cost more."""
        threads = 1 if workers else min(plan.useful_threads, cores())
        return Placement(workers, self._threads or threads).usable(plan.most_workers, plan.gpu)

    def _start(self, plan: Plan, placement: Placement) -> Host:
        self._actors.close()
        self._display.tell([f"method: {plan.method}, {placement}{', on a GPU' * plan.gpu}"])
        host: Host = plan.local(placement.threads)
        if cpus := placement.workers * placement.threads:
            from feint.cluster.actors import RayHost
            from feint.cluster.autoscaling import grow

            if cpus > self._cpus:
                self._ray.close()
                own_gpus = gpus() if plan.gpu and not self._address else 0
                self._ray.enter_context(_watched_ray(cpus, own_gpus, self._signals))
                self._cpus = cpus
            # Nodes may have been lost, or have been let go while they stood idle.
            grow(*placement, plan.gpu, self._display.tell, self._stopped)
            actors = RayHost(*placement, self.lost_some, plan.local, plan.gpu)
            host = self._actors.enter_context(closing(actors))
        self.plan, self.placement, self.ready = plan, placement, time.perf_counter()
        return host


@contextmanager
def _watched_ray(cpus: int, own_gpus: int, signals: Signals) -> Iterator[None]:
    """An embedded Ray, unless one is connected."""
    from feint.cluster.embedded import local_ray
    from feint.cluster.internals import has_died

    def watch() -> None:
        """A scheduler signals Ray's processes too. Calls to it then hang until Ray aborts."""
        while not done.wait(0.5):
            if signals.received and has_died() and not done.wait(2):
                print("Ray was stopped too; resume from the last checkpoint.", file=sys.stderr)
                os._exit(128 + signals.received)

    done = threading.Event()
    with local_ray(cpus, gpus=own_gpus):
        threading.Thread(target=watch, daemon=True).start()
        try:
            yield
        finally:
            done.set()
