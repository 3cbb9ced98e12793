"""Names on a map, each where it covers the least. All distances are in points on the page."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from scipy.spatial import KDTree

from feint.experiments.reports.figures.basics import BLUE, literal
from feint.solver.core.arrays import Floats

_MOST_WRITTEN, _MOST_TRIED = 45, 300
_LETTER, _LINE = 4.6, 10.0  # the width of a letter, and the room that a line of text needs


class Name(NamedTuple):
    """A node's name has one place: its point twice. A street may have several, each two ends."""

    text: str
    places: Sequence[Floats]
    of_street: bool


class _Spot(NamedTuple):
    anchor: Floats  # on the map
    offset: Floats
    angle: float
    letters: Floats  # [letter, axis]


def write_names(axes: Axes, scale: Floats, names: Iterable[Name], dots: Floats) -> None:
    """Write each name once, off the others and over the fewest `dots`.

    `scale` is the points to a unit of each axis.
    """
    marks, written = KDTree(dots * scale), set[tuple[str, bool]]()
    taken = np.empty((0, 2))
    low, high = np.transpose([axes.get_xlim(), axes.get_ylim()]) * scale

    def spoilt(spot: _Spot) -> int:
        outside = (spot.letters < low) | (spot.letters > high)
        return int(outside.sum() + (marks.query(spot.letters)[0] < 0.8 * _LINE).sum())

    for name in islice(names, _MOST_TRIED):
        if len(written) == _MOST_WRITTEN or (name.text, name.of_street) in written:
            continue
        others = KDTree(taken)
        spots = [x for x in _spots(name, scale) if others.query(x.letters)[0].min() > _LINE]
        if not spots:
            continue
        spot = min(spots, key=spoilt)
        written.add((name.text, name.of_street))
        taken = np.vstack([taken, spot.letters])
        axes.annotate(
            literal(name.text, 32),
            tuple(spot.anchor),
            tuple(spot.offset),
            textcoords="offset points",
            rotation=math.degrees(spot.angle),
            ha="center",
            va="center",
            size=8,
            color=BLUE if name.of_street else "black",
            bbox={"fc": "white", "ec": "none", "alpha": 0.6, "pad": 0.6},
        )


def _spots(name: Name, scale: Floats) -> Iterator[_Spot]:
    """Along either side of a street's longest blocks, or on each side of a node."""
    length = min(len(name.text), 32)
    along = _LETTER * (np.arange(length) - (length - 1) / 2)[:, None]
    for ends in sorted(name.places, key=lambda x: -math.dist(*(x * scale)))[:8]:
        wide, tall = (ends[1] - ends[0]) * scale
        angle = (math.atan2(tall, wide) + math.pi / 2) % math.pi - math.pi / 2  # never upside down
        ahead, middle = np.array([math.cos(angle), math.sin(angle)]), ends.mean(axis=0)
        up, beside = np.array([-ahead[1], ahead[0]]), (along[-1] + 14) * ahead
        for offset in (
            (-13 * up, 13 * up) if name.of_street else (14 * up, -14 * up, beside, -beside)
        ):
            yield _Spot(middle, offset, angle, middle * scale + offset + along * ahead)
