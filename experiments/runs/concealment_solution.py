"""The solution of a concealment game."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar, cast

import pyarrow as pa

from feint.experiments.runs.solution import Solution
from feint.solver.core.errors import InputError

if TYPE_CHECKING:
    from feint.experiments.reports.presenter import Presenter

T = TypeVar("T")


class _Fact(Generic[T]):
    """The result's field of the same name, or None if it does not apply."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, solution: Solution | None, owner: type) -> T:
        return cast(T, self if solution is None else self.read(solution))

    def read(self, solution: Solution) -> Any:
        return solution.answer.facts().get(self.name)


class _Table(_Fact[pa.Table]):
    """The result's table of the same name."""

    def read(self, solution: Solution) -> pa.Table:
        if self.name not in solution.tables:
            raise InputError(f"this solution has no {self.name}. {' '.join(solution.explain())}")
        return solution.tables[self.name]


@dataclass(frozen=True, eq=False, kw_only=True)
class ConcealmentSolution(Solution):
    """An equilibrium of a concealment game. The bounds are on `objective`, in nats."""

    kinds = ("concealment",)

    objective = _Fact[str]()  # which game the bounds are about: "KL", or "KL + 10·P(lose)"
    alpha = _Fact[float | None]()  # the cost of losing, in nats; without one the player must win
    kl = _Fact[float | None]()  # the divergence from average play when the two policies meet
    win_probability = _Fact[float | None]()
    average_players = _Fact[dict[str, Any] | None]()  # what the opponent's policy does to them
    trap_states = _Fact[int]()  # how many there are; the table `states` names them
    almost_sure_states = _Fact[int]()
    losing_sinks = _Fact[list[str]]()
    rarely_seen = _Fact[list[dict[str, Any]] | None]()  # the states with few steps in the log
    unseen_actions = _Fact[dict[str, Any] | None]()  # the actions that only smoothing allows
    bootstrap = _Fact[dict[str, Any] | None]()  # 95% intervals for the log's sampling error
    dropped = _Fact[dict[str, int] | None]()  # the log's runs with impossible steps
    stopped_runs = _Fact[int | None]()  # the log's runs that stop before the game ends
    abandoned_runs = _Fact[int | None]()  # those that just stop, and count as leaving

    player_policy = _Table()
    opponent_policy = _Table()
    values = _Table()  # both bounds at each state
    occupancy = _Table()
    resamples = _Table()  # the bootstrap's results
    states = _Table()  # which are winning, traps, and in the almost-sure winning set
    actions = _Table()  # which of the player's are safe

    @property
    def warnings(self) -> list[str]:
        """What to read first: that the result rests on actions that nobody was seen to take."""
        return list(self.answer.facts().get("warnings", ()))

    def summary(self) -> dict[str, Any]:
        return ({"warnings": self.warnings} if self.warnings else {}) | super().summary()

    def explain(self) -> list[str]:
        return list(dict.fromkeys([*self.warnings, *super().explain()]))

    def presenter(self) -> "Presenter":
        from feint.experiments.reports.concealment import ConcealmentPresenter

        return ConcealmentPresenter(self)
