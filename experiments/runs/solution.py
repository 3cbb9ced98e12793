"""The solution that users hold: a result that can be saved, opened, verified and drawn."""

import html
import math
from abc import ABC, abstractmethod
from contextlib import nullcontext
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from feint.solver.core.errors import VerificationError
from feint.solver.core.loop import Bounds, Status
from feint.solver.core.result import Result
from feint.solver.core.units import plural
from feint.solver.families import family
from feint.tracking.folder.run import RunFolder, StoredAnswer

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from feint.experiments.reports.presenter import Presenter

_CLOSED = Status.CONVERGED, Status.INFEASIBLE
_ENDINGS = {
    Status.CONVERGED: "Converged",
    Status.TIME_LIMIT: "Stopped at the time limit",
    Status.ITERATION_LIMIT: "Stopped at the iteration limit",
    Status.STALLED: "Stalled",
    Status.INTERRUPTED: "Interrupted",
}


@dataclass(frozen=True, eq=False, kw_only=True)
class Solution(Result, ABC):
    """The value of the game lies in [lower, upper], and the policies prove it."""

    kinds: ClassVar[tuple[str, ...]]  # of game that a subclass is for
    run: Path | None = None  # its folder, if it has one
    mlflow_run_id: str | None = None

    def summary(self) -> dict[str, Any]:
        run = str(self.run.resolve()) if self.run else None
        return super().summary() | {"run": run, "mlflow_run_id": self.mlflow_run_id}

    def explain(self) -> list[str]:
        """The outcome, and what the bounds mean, in a few sentences."""
        lower, upper = self.bounds.text()
        meaning = family(self.game).meaning(self.game, self.answer.facts(), self.bounds)
        if self.status == Status.INFEASIBLE:
            return ["The game is infeasible.", *meaning]
        return [
            f"{_ENDINGS[self.status]} after {plural(self.iterations, 'iteration')} of "
            f"{self.method} (build {self.build_seconds:.2f} s, solve {self.solve_seconds:.2f} s).",
            f"The value is in [{lower}, {upper}], a relative gap of "
            f"{self.history[-1].relative_gap:.1e}.",
            *([f"It can do no more: {self.reason}."] if self.status == Status.STALLED else []),
            *meaning,
        ]

    def save(self, path: str | PathLike[str]) -> "Solution":
        """Write a new run folder, and return this solution with `run` set to it."""
        with RunFolder.create(Path(path), self.game, self.settings, self.size) as folder:
            folder.write(self)
        return replace(self, run=folder.path)

    def verify(self) -> Bounds:
        """Recompute both bounds from the game and the policy tables alone.

        Raises VerificationError unless they, the status and every other figure are as stated.
        """
        stored = self.answer if isinstance(self.answer, StoredAnswer) else None
        stated = self.summary() | {"seed": self.settings["seed"]}
        with stored.audited() if stored else nullcontext(self.tables) as tables:
            proven = family(self.game).verify(self.game, stated, tables)
            self._verify_bounds(proven)
            self._verify_ending()
        return proven

    def _verify_bounds(self, proven: Bounds) -> None:
        noise = min(10 * self.game.rounding, proven.gap + 1e-12)
        for name, found, bound in zip(Bounds._fields, proven, self.bounds, strict=True):
            claims_more = bound > found if name == "lower" else bound < found
            slack = noise if claims_more else 10 * self.game.widest_margin
            if not math.isclose(found, bound, rel_tol=1e-9, abs_tol=slack):
                raise VerificationError(
                    f"the stored policies give the {name} bound {found:.12g}, but the run states "
                    f"{bound:.12g}"
                )

    def _verify_ending(self) -> None:
        """The status must be the one that the bounds earn, and the history must end in them."""
        earned = self.game.stopping(self.settings["gap"]).closed(self.bounds)
        if self.status != earned and (earned or self.status in _CLOSED):
            raise VerificationError(
                f"the run states the status {self.status}, but its bounds are "
                f"{earned or 'further apart than the gap asked for'}"
            )
        if self.history[-1] != (self.iterations, self.solve_seconds, *self.bounds):
            raise VerificationError("the history does not end in the result that the run states")

    @abstractmethod
    def presenter(self) -> "Presenter":
        """What `show`, `simulate` and `report` say of this family's runs."""

    def plot(self) -> "Figure":
        """A matplotlib figure of the bounds and their gap over time."""
        from feint.experiments.reports.figures.basics import convergence

        return convergence(self.history, f"{self.game.name}: {self.method}")

    def __str__(self) -> str:
        return "\n".join(self.explain())

    def _repr_html_(self) -> str:
        paragraphs = "".join(f"<p>{html.escape(line)}</p>" for line in self.explain())
        return f"<div><strong>{html.escape(self.game.name)}</strong>{paragraphs}</div>"
