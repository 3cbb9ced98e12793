"""The three methods that work on the sequence form: regret, fictitious play and one LP."""

import time
from abc import abstractmethod
from typing import Any, ClassVar

from feint.solver.core.budget import Overhead
from feint.solver.core.method import Method, Plan, Runtime, Solver
from feint.solver.core.units import format_bytes, format_count
from feint.solver.observer.methods.explicit.fictitious import FictitiousPlay
from feint.solver.observer.methods.explicit.regret import RegretMatching
from feint.solver.observer.methods.explicit.solver import ExplicitSolver, Problem
from feint.solver.observer.methods.sizing import ListingMethod
from feint.solver.observer.sequence_form.size import window_size
from feint.solver.observer.sequence_form.tabulated import memory_tables

_PER_THREAD = 40_000  # decisions for each exchange and thread; see benchmarks/fits/threads.py
# Seconds for each of `terms`, on one core. benchmarks/fits/overhead.py measures them.
_RATES = (2e-4, 1.2e-7, 6e-7), (4e-4, 1.5e-7), (4e-3, 3.5e-7, 1e-6)


class SequenceFormMethod(ListingMethod):
    takes: ClassVar[tuple[str, ...]] = "window", "memory"

    @property
    @abstractmethod
    def solver(self) -> type[ExplicitSolver]: ...

    @property
    def by_lp(self) -> bool:
        return self.settings.best_response == "lp"

    @property
    def bytes(self) -> int:
        return self.sizing.with_tables(self.sizing.size.peak(self.by_lp))

    def counts(self) -> tuple[dict[str, Any], str]:
        size = self.sizing.size
        return (
            {"memories": size.memories, "decisions": size.decisions, "estimated": size.sampled},
            f"{'about ' * size.sampled}{format_count(size.memories)} memories and "
            f"{format_count(size.decisions)} decisions",
        )

    def terms(self) -> tuple[tuple[float, ...], ...]:
        """What the time to start, to finish and to write grows with, if policies are dense."""
        size, stages = self.sizing.size, len(self.game.model.stages)
        label = 1 + min(self.sizing.window, stages) / 12  # long histories have long labels
        rows = (size.decisions + size.choices) * label
        write = stages, rows, size.memories * label
        return (stages, size.decisions, size.distinct), (stages, size.decisions), write

    def prepare(self) -> Plan:
        sizing, model, threads = self.sizing, self.game.model, 1
        if sizing.recall.window != 1:  # which has one memory a stage
            size, exchanges = sizing.size, 2 + len(model.stages) // max(sizing.graph.span, 1)
            threads = max(1, size.decisions // (_PER_THREAD * exchanges))
            # Each thread copies the payoffs, which should add little to the memory.
            threads = min(threads, 1 + size.bytes // (40 * size.payoffs + 1))
        return Plan(
            method=self.name,
            params={"observer": str(sizing.recall)},
            overhead=Overhead.at_rates(_RATES, self.terms()),
            useful_threads=threads,
            most_workers=self.most_workers,
            inputs=memory_tables(model, sizing.graph),
        )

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

    @property
    def solver(self) -> type[ExplicitSolver]:
        from feint.solver.observer.methods.explicit.linear import LinearProgram  # needs HiGHS

        return LinearProgram
