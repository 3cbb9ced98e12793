"""What `show`, `simulate` and `report` ask of each family's solution."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import pyarrow as pa

from feint.experiments.reports.naming import CAPTIONS
from feint.experiments.reports.pages import Section, Titled
from feint.solver.core.arrays import Floats
from feint.solver.core.errors import TooLargeError
from feint.solver.core.places import Place

MOST_ROWS = 10_000_000


class Episodes(NamedTuple):
    steps: pa.Table
    totals: pa.Table
    values: Floats  # [episode] what the mean is taken of
    quantity: str  # those in words, with a verb: "the swarm earns"
    value: str = "the value"  # what the run's bounds are on
    facts: Mapping[str, Any] = {}  # more figures of the result
    findings: Sequence[str] = ()  # those in words
    notes: Sequence[str] = ()  # what to bear in mind
    win_rate: float | None = None


class Presenter(ABC):
    """`given` holds policies as the user names them, by side. `place` is that of the settings."""

    sides: ClassVar[tuple[str, str]]
    titled: Titled = str

    @abstractmethod
    def describe(self) -> list[str]:
        """The game in a few lines."""

    @abstractmethod
    def digests(self, place: Place, stage: int | None) -> Mapping[str, Callable[[], pa.Table]]:
        """How to make each table that sums up the policies, for one stage or for all."""

    @abstractmethod
    def play(
        self, place: Place, given: Mapping[str, Any], episodes: int, seed: int
    ) -> Episodes: ...

    @abstractmethod
    def sections(self, place: Place, given: Mapping[str, Any]) -> list[Section]:
        """The family's own part of a report."""


def digest_section(
    title: str, name: str, table: pa.Table, figure: Any = None, *more: str
) -> Section:
    return Section(title, [CAPTIONS[name], *more], name, figure, table, 100)


def require_room(episodes: int, steps: float, width: float = 1) -> None:
    """Rows that are `width` times as long as usual count so many times."""
    if episodes * steps > (most := int(MOST_ROWS / width)):
        raise TooLargeError(
            f"{episodes:,} episodes of {steps:.4g} steps pass the limit of {most:,} rows; ask "
            "for fewer"
        )
