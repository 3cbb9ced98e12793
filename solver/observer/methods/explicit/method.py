"""The three methods that work on the sequence form: regret, fictitious play and one LP."""

import time
from abc import abstractmethod
from typing import Any, ClassVar

from feint.solver.core.budget import Overhead
from feint.solver.core.errors import InputError
from feint.solver.core.footprint import Footprint
from feint.solver.core.gpus import gpus
from feint.solver.core.hosts import ThreadHost
from feint.solver.core.method import Method, Plan, Runtime, Solver
from feint.solver.core.teams import TeamHost
from feint.solver.core.units import format_bytes, plural
from feint.solver.observer.methods.explicit.fictitious import FictitiousPlay
from feint.solver.observer.methods.explicit.regret import RegretMatching
from feint.solver.observer.methods.explicit.solver import ExplicitSolver, Problem
from feint.solver.observer.methods.sizing import ListingMethod
from feint.solver.observer.sequence_form.size import window_size
from feint.solver.observer.sequence_form.tabulated import memory_tables

_PER_THREAD = 8_000  # decisions for each stage and thread; see benchmarks/fits/threads.py
_MOST_THREADS = 32  # beyond which the memory's bandwidth is taken to be the limit
# Seconds for each of `terms`, on one core. benchmarks/fits/overhead.py measures them.
_RATES = (2e-4, 1.2e-7, 6e-7), (4e-4, 1.5e-7), (4e-3, 3.5e-7, 1e-6)


class SequenceFormMethod(ListingMethod):
    takes: ClassVar[tuple[str, ...]] = "window", "memory", "device"

    @property
    @abstractmethod
    def solver(self) -> type[ExplicitSolver]: ...

    @property
    def by_lp(self) -> bool:
        return self.settings.best_response == "lp"

    @property
    def bytes(self) -> int:
        return self.sizing.with_tables(self.sizing.size.peak(self.by_lp))

    @property
    def footprint(self) -> Footprint:
        if self.most_workers is not None:
            return super().footprint
        sizing = self.sizing
        return Footprint(self.bytes, sizing.workers, *sizing.shard_bytes(sizing.size))

    def counts(self) -> tuple[dict[str, Any], str]:
        size = self.sizing.size
        figures = {
            "memories": size.memories,
            "decisions": size.decisions,
            "estimated": size.sampled,
        }
        return (
            figures | ({"gpu_bytes": size.gpu_bytes} if self.on_gpu else {}),
            f"{'about ' * size.sampled}{plural(size.memories, 'memory', 'memories')} and "
            f"{plural(size.decisions, 'decision')}",
        )

    def advice(self) -> list[str]:
        on_gpu = f"and in about {format_bytes(self.sizing.size.gpu_bytes)} of GPU memory"
        return [on_gpu] * self.on_gpu

    def terms(self) -> tuple[tuple[float, ...], ...]:
        """What the time to start, to finish and to write grows with, if policies are dense."""
        size, stages = self.sizing.size, len(self.game.model.stages)
        label = 1 + min(self.sizing.window, stages) / 12  # long histories have long labels
        rows = (size.decisions + size.choices) * label
        write = stages, rows, size.memories * label
        return (stages, size.decisions, size.distinct), (stages, size.decisions), write

    @property
    def on_gpu(self) -> bool:
        return self.settings.device == "cuda" and "device" in self.takes

    def prepare(self) -> Plan:
        sizing, model, threads = self.sizing, self.game.model, 1
        if self.on_gpu:
            self._require_gpu()
        elif sizing.recall.window != 1:  # which has one memory a stage
            enough = _PER_THREAD * (len(model.stages) + 2)
            threads = min(max(1, sizing.size.decisions // enough), _MOST_THREADS)
        if self.by_lp:  # each thread has a shard, whose copy of the payoffs should add little
            threads = min(threads, 1 + sizing.size.bytes // (40 * sizing.size.payoffs + 1))
        return Plan(
            method=self.name,
            params={"observer": str(sizing.recall)},
            overhead=Overhead.at_rates(_RATES, self.terms()),
            useful_threads=threads,
            most_workers=self.most_workers,
            local=ThreadHost if self.by_lp else TeamHost,
            gpu=self.on_gpu,
            inputs=memory_tables(model, sizing.graph),
        )

    def _require_gpu(self) -> None:
        """Ray's workers each check their own share, since this process is not to hold a GPU."""
        if self.by_lp:
            raise InputError("--best-response lp runs on the CPU, and --device is cuda; keep one")
        if self.settings.address:
            return
        gpus()
        if not self.settings.workers:
            from feint.solver.observer.sequence_form.gpu import require_room

            require_room(self.sizing.size, f"{self.game.name}: {self.sizing.recall}")

    def start(self, runtime: Runtime) -> Solver:
        host, sizing, settings = runtime.host(self.plan), self.sizing, self.settings
        if most := settings.max_iterations:
            settings = settings.model_copy(update={"max_iterations": most - runtime.spent})
        return self.solver(Problem(self.game.model, sizing.recall, sizing.graph, settings), host)


class RegretMethod(SequenceFormMethod):
    name, solver = "regret", RegretMatching

    def offer(self, refused: Method) -> str | None:
        """The longest window that fits."""
        sizing, found = self.sizing, None
        deadline = time.monotonic() + 2  # the refusal should not wait for the best advice
        switch = "" if isinstance(refused, RegretMethod) else f"with --method {self.name}, "
        for window in range(1, min(sizing.window, 64) + 1):
            size = window_size(self.game.model, window, sizing.brancher, enough=sizing.ram / 32)
            if (needed := sizing.with_tables(size.peak())) > sizing.ram:
                break
            found = f"{switch}--window {window} would fit, in about {format_bytes(needed)}"
            if time.monotonic() > deadline:
                break
        return found


class FictitiousMethod(SequenceFormMethod):
    name, takes = "fictitious-play", (*SequenceFormMethod.takes, "best_response")
    solver = FictitiousPlay


class LpMethod(SequenceFormMethod):
    name, most_workers, by_lp = "lp", 1, True
    takes = "window", "memory"

    @property
    def solver(self) -> type[ExplicitSolver]:
        from feint.solver.observer.methods.explicit.linear import LinearProgram  # needs HiGHS

        return LinearProgram
