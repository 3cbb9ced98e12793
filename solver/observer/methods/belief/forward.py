"""The forward pass: paths that follow the upper program's play to where the gap is.

Each path draws its next belief by its share of the gap at the present one, with random numbers of
its own. So paths do not depend on each other, and each thread follows some from the first stage to
the last with no exchange. Those that meet at a belief share its backup.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, inlined, kernel
from feint.solver.core.texts import mix
from feint.solver.observer.controllers.distributions import NONE, ONLY, Distributions
from feint.solver.observer.methods.belief.blocks import ValueToGo
from feint.solver.observer.methods.belief.crew import Crew, Steps
from feint.solver.observer.methods.belief.lower import lower_backups
from feint.solver.observer.methods.belief.records import join, take
from feint.solver.observer.methods.belief.replies import Tasks
from feint.solver.observer.methods.belief.shapes import ProgramShapes
from feint.solver.observer.methods.belief.upper import StagePlay, upper_backups

_mix = inlined(mix)


class Visits(NamedTuple):
    """Beliefs that paths came to."""

    beliefs: Distributions
    support: Ints  # one that it lies within
    shown: Ragged  # belief -> the cells of the play there
    stage: Ints
    key: Ints  # the hash of its support and of every bit of its belief


def forward_pass(
    crew: Crew,
    shapes: Sequence[ProgramShapes],
    to_go: Sequence[tuple[ValueToGo, ValueToGo]],
    settled: Floats,
    paths: int,
    seed: Sequence[int],
) -> Steps[list[Visits]]:
    """The beliefs that the paths visit at each stage, but for those whose gap is `settled`."""

    def follow(first: int, end: int) -> Visits:
        rng, at = np.random.default_rng(seed), np.zeros(end - first, np.int64)
        beliefs, support, key, visits = Distributions.pure(ONLY), ONLY, ONLY, []
        for t, stage in enumerate(shapes):
            play, gap = _play(crew, stage, to_go[t], beliefs, support)
            visits.append(Visits(beliefs, support, play.cells, np.full(len(key), t), key))
            beliefs, support, key, gap = _pieces(stage, play, gap, settled[t])
            drawn = _draw(stage.parts * play.cells.start, gap, at, rng.random(paths)[first:end])
            going, at = drawn[drawn >= 0], np.full(len(drawn), -1)
            if not len(going):
                break
            key, example, at[drawn >= 0] = np.unique(key[going], True, True)
            beliefs, support = beliefs.take(going[example]), support[going[example]]
        joined: Visits = join(visits)
        return joined

    # A job runs Python at every stage, for about half as long as one of the backward pass.
    each_stage = crew.forward.expect(paths / crew.shards) / len(shapes)
    cuts = crew.cuts(np.arange(paths + 1), min(crew.jobs(2 * each_stage), crew.threads))
    futures = [crew.submit(crew.forward.timed, follow, *cut) for cut in pairwise(cuts)]
    visits = yield from crew.gather(futures, join)
    _, order = np.unique(np.stack([visits.stage, visits.key]), axis=1, return_index=True)
    ends = np.searchsorted(visits.stage[order], np.arange(1, len(shapes)))
    return [take(visits, own) for own in np.split(order, ends)]


def _play(
    crew: Crew,
    shapes: ProgramShapes,
    to_go: tuple[ValueToGo, ValueToGo],
    beliefs: Distributions,
    support: Ints,
) -> tuple[StagePlay, Floats]:
    """The upper program's play at some beliefs, and each arriving mass's share of the gap."""
    count, (master, game) = len(support), crew.programs()
    likely = Ragged(np.zeros(count + 1, np.int64), NONE)
    tasks = Tasks(beliefs, support, likely, fresh=np.ones(count, bool))
    _, play = upper_backups(shapes, to_go[0], tasks, master, game)
    return play, lower_backups(shapes, to_go[1], 0.0, beliefs, play, master).gap


@kernel
def _pieces(
    shapes: ProgramShapes, play: StagePlay, gap: Floats, settled: float
) -> tuple[Distributions, Ints, Ints, Floats]:
    """The belief after each cell of the play in each part, and its support, its hash and its gap.

    A belief's last bits, which are noise, are rounded away. A gap that is settled counts as 0.
    """
    arriving, rows = play.arriving, len(play.cells.items) * shapes.parts
    start, items = np.zeros(rows + 1, np.int64), np.zeros(len(gap), np.int64)
    support, key = np.zeros(rows, np.int64), np.zeros(rows, np.int64)
    weight, total, count = np.zeros(len(gap)), np.zeros(rows), 0
    bits = weight.view(np.int64)
    for row in range(rows):
        entry, part, mass = row // shapes.parts, row % shapes.parts, 0.0
        for k in range(arriving.start[entry], arriving.start[entry + 1]):
            if arriving.weight[k] > 0 and shapes.next_part[arriving.items[k]] == part:
                items[count], weight[count] = arriving.items[k], arriving.weight[k]
                count, mass, total[row] = count + 1, mass + arriving.weight[k], total[row] + gap[k]
        whole = shapes.next_support[shapes.cells.items[play.cells.items[entry]]]
        key[row] = support[row] = shapes.piece[whole, part]
        for k in range(start[row], count):
            weight[k] /= mass
            bits[k] = (bits[k] + 128) & -256
            key[row] = _mix(_mix(_mix(key[row]) + items[k]) + bits[k])
        start[row + 1], total[row] = count, total[row] if total[row] > settled * mass else 0.0
    return Distributions(start, items[:count], weight[:count]), support, key, total


@kernel
def _draw(start: Ints, gap: Floats, at: Ints, chance: Floats) -> Ints:
    """[path] one of the beliefs that follow its own, drawn by their gaps, or -1."""
    drawn = np.zeros(len(at), np.int64)
    for path in range(len(at)):
        first, end, total = start[max(at[path], 0)], start[at[path] + 1], 0.0
        for row in range(first, end):
            total += gap[row]
        left, drawn[path] = chance[path] * total, -1
        for row in range(first, end):
            if left >= 0 and gap[row] > 0:
                drawn[path], left = row, left - gap[row]
    return drawn
