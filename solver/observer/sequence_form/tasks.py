"""Cutting a slice's passes into tasks for a team of threads.

Play reaches few memories, and which ones changes, so each thread gets many small tasks. On the way
back, any memories of a stage can be done at once. On the way forward, those with the same children
add to the same entries. They go in one task or, where that would leave too few tasks, as under
window 2 or a user's memory, each task adds to a copy of the entries, and the copies are merged.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Ints, offsets, renumber, runs
from feint.solver.observer.sequence_form.kernels import BACKWARD, FORWARD, MERGE, Task
from feint.solver.observer.sequence_form.slices import Slice

GRAIN = 2000  # decisions or other items, under which a task is not worth handing out
_PER_THREAD = 16  # tasks of a phase, at most
_PER_COPY = 4  # decisions for each entry of all copies, at least

Phase = list[Task]


class Stages(NamedTuple):
    order: Ints  # [unit] its memory
    forward: list[list[Phase]]  # [stage]
    backward: list[Phase]  # [stage]
    spare: int  # entries after the slice's own, for the copies


def cut_stages(piece: Slice, threads: int) -> Stages:
    side, order = piece.swarm, np.arange(len(piece.swarm.pattern), dtype=np.uint32)
    decisions = np.diff(side.first_decision[side.first_node]).view(np.int64)  # [pattern]
    forward, backward, spare = [], [], 0
    for stage, following in pairwise(piece.stages):
        first, end = stage.first_memory, following.first_memory
        total = following.first_decision - stage.first_decision
        if (count := min(_count(total, threads), end - first)) <= 1:
            forward.append([[Task(FORWARD, first, end)]])
            backward.append([Task(BACKWARD, first, end)])
            continue
        size = decisions[side.pattern[first:end]]
        group = renumber(side.target_shift[first:end].view(np.int64))[1]
        load = np.bincount(group, size).astype(np.int64)
        share_slots = bool(side.slot_shift[first] == side.slot_shift[first + 1])
        lowest = int((side.slot_shift if share_slots else side.target_shift)[first:end].min())
        width = following.first_entry - lowest  # of the entries that they share
        copies = min(count, 4 * threads, total // (_PER_COPY * width))
        if copies * load.max() > total:  # they allow more tasks than the groups do
            shifts = range(piece.entries - lowest, 2**62, width)
            parts = [
                Task(FORWARD, first + a, first + b, shift, shift * share_slots)
                for (a, b), shift in zip(runs(size, total / copies), shifts, strict=False)
            ]
            merge = Task(MERGE, lowest, lowest + width, shifts[0], stride=width, copies=len(parts))
            forward.append([parts, cut_evenly(merge, threads)])
            spare = max(spare, len(parts) * width)
        else:
            task = (offsets(load)[:-1] * count // total).astype(np.uint16)[group]
            within = np.argsort(task, kind="stable")
            order[first:end], size = first + within, size[within]
            ends = pairwise((first + offsets(np.bincount(task))).tolist())
            forward.append([[Task(FORWARD, a, b) for a, b in ends if a < b]])
        backward.append(
            [Task(BACKWARD, first + a, first + b) for a, b in runs(size, total / count)]
        )
    return Stages(order, forward, backward, spare)


def cut_evenly(task: Task, threads: int) -> Phase:
    """For items that do not depend on each other."""
    length = task.end - task.first
    count = _count(length * max(task.copies, 1), threads)
    ends = pairwise(task.first + length * i // count for i in range(count + 1))
    return [task._replace(first=first, end=end) for first, end in ends]


def _count(items: int, threads: int) -> int:
    return 1 if threads == 1 else max(1, min(_PER_THREAD * threads, items // GRAIN))
