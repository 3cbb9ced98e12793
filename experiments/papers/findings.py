"""What each reproduction takes and gives."""

from typing import NamedTuple

from feint.experiments.reports.pages import Section
from feint.solver.core.fields import Count, Schema


class Effort(Schema):
    """The settings of `feint reproduce`."""

    quick: bool = False
    seed: Count = 0


class Reproduction(NamedTuple):
    section: Section
    series: dict[str, list[float]]  # for MLflow


def verdict(holds: bool, claim: str, evidence: str) -> str:
    """A claim of the paper, and whether our numbers bear it out."""
    return f"{'Agrees' if holds else 'Differs'}: in the paper, {claim}. Here, {evidence}."
