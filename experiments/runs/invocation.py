"""One invocation of a run: plan, place the workers, iterate, recover, store and log."""

import math
import tempfile
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from feint.experiments.runs.audition import Audition, audition
from feint.experiments.runs.display import Display
from feint.experiments.runs.kinds import as_solution
from feint.experiments.runs.placement import Placement, connected
from feint.experiments.runs.signals import Signals
from feint.experiments.runs.solution import Solution
from feint.experiments.runs.timer import CheckpointTimer
from feint.solver.core import budget
from feint.solver.core.budget import BRIEF, Budget
from feint.solver.core.errors import InputError, WorkerLostError
from feint.solver.core.game import Game, Plan, Solver
from feint.solver.core.hosts import Host
from feint.solver.core.loop import Point, Status, iterate
from feint.solver.core.result import Result, Tables
from feint.solver.core.settings import Settings
from feint.solver.core.texts import checksum
from feint.solver.families import family
from feint.solver.observer.methods.auto.fallback import Fallback
from feint.tracking.folder.checkpoints import Checkpoints
from feint.tracking.folder.manifest import new_id
from feint.tracking.folder.run import RunFolder
from feint.tracking.mlflow.process import TrackingError
from feint.tracking.mlflow.tracker import Destination, Tracker

_MOST_LOSSES = 5  # of workers, with no checkpoint between them


class Invocation:
    """What it opens is closed with `stack`."""

    def __init__(
        self,
        game: Game,
        settings: Settings,
        display: Display,
        signals: Signals,
        began: float,
        stack: ExitStack,
    ) -> None:
        self.game, self.display, self.signals = game, display, signals
        self.began, self.stack = began, stack
        self.asked, self.settings = settings.describe(), stack.enter_context(connected(settings))
        with Budget(settings.seconds, self.settings.ram).in_force():
            self.budget = budget.current()
            self._adopt(family(game).plan(game, self.settings))
        self.stopping = replace(
            game.stopping(settings.gap),
            deadline=began + settings.seconds,
            max_iterations=math.inf if settings.max_iterations is None else settings.max_iterations,
            interrupted=lambda: signals.received is not None,
        )
        self.tracker: Tracker | None = None
        self._begun: Audition | None = None

    def _adopt(self, plan: Plan) -> None:
        if self.asked["method"] == "auto" and plan.start_with_fallback:
            plan = replace(plan, start=plan.start_with_fallback)
        self.plan, self.placement = plan, Placement.choose(plan, self.settings)
        chosen = {"method": plan.method, "time_limit": self.settings.seconds}
        self.used = self.settings.model_copy(update=chosen | vars(self.placement)).describe()

    def settle(self, stored: bool) -> None:
        """Describe the game, and fix the method, which may take an audition."""
        start, finish, write = self.plan.overhead
        work = f"{self.game.name}: building it for {self.plan.method} and saving the result"
        self.budget.require(work, start + finish + write * stored)
        self.stack.enter_context(self.signals)
        first, *rest = self.plan.size.lines
        self.display.tell([f"{self.game.name}: {first}", *rest])
        if self.plan.review is not None:
            with self.display.solving():
                tried = audition(self.plan, self.placement.threads, self.stopping)
            if tried.verdict.method != self.plan.method:
                self.display.tell([f"{self.plan.method} was tried, and would be slow on this game"])
                self._adopt(tried.verdict)
            else:
                self._begun = tried
                if self.placement.workers and self.stopping.cut_short(tried.solver):
                    self.settings = self.settings.model_copy(update={"workers": 0, "address": None})
                    self._adopt(self.plan)  # there is nothing left to start them for
        self.display.tell([f"method: {self.plan.method}, {self.placement}"])

    def create_folder(
        self, path: Path | None, mlflow: Destination | None
    ) -> AbstractContextManager[RunFolder]:
        plan = self.plan
        fields = {"params": plan.params, "asked": self.asked, "mlflow": mlflow and mlflow.record()}
        return RunFolder.create(
            path, self.game, self.used, plan.size.figures, plan.inputs, **fields
        )

    def check_memory(self, folder: RunFolder) -> None:
        for name, table in Tables(self.plan.inputs).items():
            if checksum(table) != checksum(folder.table(name)):
                raise InputError(
                    f"the {name} has changed since the run in {folder.path}; name a new folder"
                )

    def finish(self, folder: RunFolder | None, mlflow: Destination | None) -> Solution:
        """Solve, unless the folder already holds a good enough result; then log."""
        if folder is None:
            return as_solution(self._solve(None))
        if folder.manifest.asked.get("method") == "auto" != self.asked["method"]:
            self.asked["method"] = "auto"  # a resumed run keeps its first method, and its fallback
            self._adopt(self.plan)
        if folder.manifest.settings["method"] != self.plan.method:
            # The new id keeps any earlier MLflow run, which names the other method, apart.
            folder.update(settings=self.used, size=self.plan.size.figures, id=new_id())
        stored = folder.last_point()
        done = stored and self.stopping.closed(stored)
        if mlflow is not None:
            tracker = Tracker(mlflow, self.display.warn, self.stopping.interrupted)
            self.tracker = self.stack.enter_context(tracker)
            self.tracker.keep_to(self.budget.end)
            self.tracker.begin_folder(folder)
        if done and folder.manifest.status == done:
            self.display.tell(["This run has already reached that gap."])
            self._log(folder.history())
        else:
            folder.update(asked=self.asked)
            self._solve(folder)
        if self.tracker is not None:
            try:
                self.tracker.end_folder(folder)
            except TrackingError as error:
                self.display.warn(
                    f"{error}; the folder is complete, and `feint log` sends whatever is missing"
                )
        return as_solution(folder.read(self.game), folder)

    def _log(self, points: Sequence[Point]) -> None:
        if self.tracker is not None:
            self.tracker.log(points)

    def _solve(self, folder: RunFolder | None) -> Result:
        """When a worker is lost, start again from the last checkpoint on what is left."""
        with ExitStack() as stack:
            stack.enter_context(self.display.solving())
            stack.enter_context(self.placement.ray(self.signals))
            store, timer = folder.checkpoints if folder else None, None
            if store is None and self.placement.workers:
                store = Checkpoints(Path(stack.enter_context(tempfile.TemporaryDirectory())))
            if store is not None:
                size = self.plan.size.figures["bytes"]
                timer = CheckpointTimer(store, self.settings.checkpoint_every, size, self.display)
            losses: list[int] = []  # how many checkpoints had been saved at each
            while True:
                try:
                    with self.placement.host(shrink=bool(losses)) as host:
                        return self._attempt(host, folder, timer)
                except WorkerLostError as error:
                    losses.append(timer.saved if timer else 0)
                    if self.signals.received or losses.count(losses[-1]) == _MOST_LOSSES:
                        raise self._give_up(error, folder) from None
                    self.display.warn(f"{error}; going on from the last checkpoint")

    def _give_up(self, error: WorkerLostError, folder: RunFolder | None) -> BaseException:
        left = "no checkpoint was reached"
        if folder is not None and folder.checkpoints.exist():
            left = f"`feint resume {folder.path}` goes on from the last checkpoint"
        if not self.signals.received:
            return WorkerLostError(f"{error}, {_MOST_LOSSES} times in a row; {left}")
        self.display.tell([f"The workers were stopped too; {left}."])
        return SystemExit(128 + self.signals.received)

    def _start(
        self, host: Host, timer: CheckpointTimer | None
    ) -> tuple[Solver, Sequence[Point], float]:
        """The method, its history, and the seconds of that which this invocation spent."""
        begun = self._begun
        if begun is not None and not self.placement.workers:
            return begun.solver, begun.history, begun.history[-1].seconds
        with self.signals.at_once() if self.plan.overhead.start > BRIEF else nullcontext():
            method = self.plan.start(host)
            earlier = timer.store.restore(method, self.display.warn) if timer else []
        if earlier:
            self.display.tell([f"Going on from the checkpoint at iteration {method.iterations:,}."])
        elif begun is not None:
            method.restore(dict(begun.solver.save()), begun.solver.iterations)
            return method, begun.history, begun.history[-1].seconds
        return method, earlier, 0.0

    def _attempt(
        self, host: Host, folder: RunFolder | None, timer: CheckpointTimer | None
    ) -> Result:
        began, (start, finish, write) = time.perf_counter(), self.plan.overhead
        method, earlier, solved = self._start(host, timer)
        self._log(earlier)
        built = time.perf_counter() - solved
        slowness = min(max((built - began) / max(start, BRIEF / 2), 1), 3)  # of this machine
        ending = slowness * (finish + write * (folder is not None))
        deadline = min(self.stopping.deadline, self.budget.end - ending)

        def report(point: Point) -> None:
            self.display.update(point)
            self._log([point])

        def pause(history: Sequence[Point]) -> None:
            if timer is not None:
                timer.tick(method, history)

        if timer is not None:
            timer.restart()
        status, history = iterate(
            method, replace(self.stopping, deadline=deadline), report, earlier, pause
        )
        if status == Status.INTERRUPTED and ending > BRIEF:
            self.display.tell([f"Stopped. Saving takes up to {ending:.0f} s; Ctrl-C abandons it."])
        if folder is not None and timer is not None:
            timer.save(method, history)
        result = Result(
            game=self.game,
            status=status,
            lower=history[-1].lower,
            upper=history[-1].upper,
            method=method.method if isinstance(method, Fallback) else self.plan.method,
            stalled=method.stalled if status == Status.STALLED else None,
            iterations=method.iterations,
            build_seconds=built - self.began,
            solve_seconds=history[-1].seconds,
            settings=MappingProxyType(self.used),
            size=MappingProxyType(self.plan.size.figures),
            history=history,
            answer=method.answer(gather=folder is None),
        )
        if folder is not None:
            stored = folder.last_point()
            noise = min(10 * self.game.rounding, result.gap / 2)
            if stored is None or status == Status.CONVERGED or result.gap <= stored.gap + noise:
                folder.write(result)
            else:  # it went on from an older checkpoint, or from none, and has not caught up
                self.display.warn("the stored result is still the better one, and is kept")
        return result
