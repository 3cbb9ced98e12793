"""A shard's arrays and passes on an NVIDIA GPU, through numba-cuda.

The arithmetic is that of `kernels.py`, compiled again. A GPU thread takes one swarm node or one
information set at a time. One launch does any number of passes and iterations: all its threads are
resident together, and wait for each other after each phase. Within a phase they write the same
place only when they add to `reach`, which they do atomically.

numba-cuda cannot launch with an empty array, so every array here has at least one entry.
"""

import math
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path
from types import FunctionType
from typing import Any

import numpy as np
from numba import cuda
from numba.extending import is_jitted

from feint.solver.core.arrays import Floats, Ints, cached, offsets, owners, spans
from feint.solver.core.errors import TooLargeError
from feint.solver.core.units import format_bytes
from feint.solver.observer.sequence_form import kernels
from feint.solver.observer.sequence_form.devices import Device, Passes
from feint.solver.observer.sequence_form.kernels import (
    BACKWARD,
    CLEAR,
    FORWARD,
    ONE,
    ZERO,
    Index,
    ObserverArrays,
    ObserverRegrets,
    Response,
    SwarmArrays,
    SwarmRegrets,
    Task,
    Workspace,
)
from feint.solver.observer.sequence_form.size import Size
from feint.solver.observer.sequence_form.slices import Slice

vars(np).setdefault("row_stack", np.vstack)  # numba-cuda 0.30 needs the name, which NumPy 2.5 lacks
# Launches of a few blocks are meant. Where colorama is installed, a colour code comes first.
warnings.filterwarnings("ignore", ".*Grid size .* under-utilization")
_SIMULATED = bool(cuda.config.ENABLE_CUDASIM)  # then kernels run as Python, on Python's threads
if _SIMULATED:
    warnings.filterwarnings("ignore", "overflow encountered in scalar", module=kernels.__name__)
_THREADS = 3 if _SIMULATED else 128  # in a block


def _unit(
    side: SwarmArrays, memories: Ints, nodes: Ints, unit: Index
) -> tuple[Index, Index, Index]:
    return Index(memories[unit]), Index(nodes[unit]), Index(nodes[unit]) + ONE


def _room(action: Index) -> Index:
    return action  # `q` has an entry for every action


def _add(reach: Floats, entry: Index, flow: float) -> None:
    if flow != 0:
        cuda.atomic.add(reach, entry, flow)


def _mark(reach: Floats, memory: Index) -> None:
    """Count a reached node, so that no thread need go through all the nodes of its memory."""
    cuda.atomic.add(reach, Index(len(reach)) - ONE - memory, 1.0)


def _is_reached(work: Workspace, memory: Index, first_node: Index, end_node: Index) -> Any:
    return work.reach[Index(len(work.reach)) - ONE - memory] > 0


@cuda.jit(device=True)  # type: ignore[untyped-decorator]
def _single(kind: int, item: int) -> Task:
    return Task(Index(kind), Index(item), Index(item + 1), ZERO, ZERO, ZERO, ZERO)


def _for_gpu(*own: Callable[..., Any]) -> dict[str, Any]:
    """The names in `kernels.py`, with its functions compiled for a GPU, or replaced by these."""
    names = dict(vars(kernels))
    for name, value in names.items():
        if is_jitted(value):
            names[name] = cuda.jit(FunctionType(value.py_func.__code__, names), device=True)
    names.update({function.__name__: cuda.jit(function, device=True) for function in own})
    return names


_names = _for_gpu(_unit, _room, _add, _mark, _is_reached)
_regret_task, _response_task = _names["regret_task"], _names["response_task"]
_compensated = _names["compensated"]


def _kernel(function: Callable[..., None]) -> Any:
    """The disk cache would not notice a change in `kernels.py`, so its checksum is in the name."""
    function.__qualname__ += f"_{zlib.crc32(Path(kernels.__file__).read_bytes())}"
    return cached(cuda.jit, function)


@_kernel
def _match_regrets(
    phases: Ints,
    work: Workspace,
    q: Floats,
    swarm: SwarmRegrets,
    observer: ObserverRegrets,
    steps: Floats,
) -> None:
    grid = cuda.cg.this_grid()
    for step in range(len(steps)):
        for i in range(len(phases)):
            for item in range(phases[i, 1] + cuda.grid(1), phases[i, 2], cuda.gridsize(1)):
                task = _single(phases[i, 0], item)
                _regret_task(work, task, q, swarm, observer, steps, step)
            grid.sync()


@_kernel
def _respond(
    phases: Ints,
    work: Workspace,
    q: Floats,
    policy: Floats,
    output: Floats,
    how: Response,
    terms: Floats,
) -> None:
    grid, total, lost = cuda.cg.this_grid(), 0.0, 0.0
    for i in range(len(phases)):
        for item in range(phases[i, 1] + cuda.grid(1), phases[i, 2], cuda.gridsize(1)):
            task = _single(phases[i, 0], item)
            term = _response_task(work, task, q, policy, output, how)
            total, lost = _compensated(total, lost, term)
        grid.sync()
    terms[cuda.grid(1)] = total


@_kernel
def _fill(array: Floats, fill: float) -> None:
    for i in range(cuda.grid(1), len(array), cuda.gridsize(1)):
        array[i] = fill


@_kernel
def _take(vector: Floats, entries: Ints, leaving: Floats) -> None:
    for i in range(cuda.grid(1), len(entries), cuda.gridsize(1)):
        leaving[i] = vector[entries[i]]


@_kernel
def _scatter(vector: Floats, entries: Ints, arriving: Floats, keep: float) -> None:
    for i in range(cuda.grid(1), len(entries), cuda.gridsize(1)):
        vector[entries[i]] = keep * vector[entries[i]] + arriving[i]


def free_memory() -> float:
    """The bytes that can be allocated on this process's GPU."""
    context = cuda.current_context()
    if not _SIMULATED:
        context.memory_manager.deallocations.clear()  # numba frees arrays only in batches
    return float(context.get_memory_info().free)


def require_room(size: Size, what: str) -> None:
    """Refuse what would not fit on this process's GPU."""
    if size.gpu_bytes > (free := free_memory()):
        raise TooLargeError(
            f"{what} needs about {format_bytes(size.gpu_bytes)} of GPU memory, and "
            f"{format_bytes(int(free))} is free; use a smaller window, more --workers with a GPU "
            "each, or --device cpu"
        )


class Gpu(Device):
    """The first GPU of this process. Every method returns only when its work is done."""

    def __init__(self, piece: Slice, prior: Floats) -> None:
        side, end = piece.swarm, piece.stages[-1]
        nodes = np.diff(side.first_node).view(np.int64)[side.pattern]  # [memory]
        self._first_unit = offsets(nodes)[[stage.first_memory for stage in piece.stages]].tolist()
        self.units = self._first_unit[-1]
        size = Size(
            decisions=end.first_decision,
            memories=end.first_memory,
            nodes=self.units,
            infosets=len(piece.observer.support),
            slots=max(piece.entries - self.units - end.first_memory, 0),
            choices=end.first_choice,
            payoffs=len(piece.observer.payoff),
            distinct=len(side.reward) + len(side.other_chance),
        )
        require_room(size, f"a shard of {size.decisions:,} decisions")
        self.work = Workspace(
            swarm=SwarmArrays(*map(_put, side)),
            observer=ObserverArrays(*map(_put, piece.observer)),
            memory=_put(owners(nodes).astype(np.uint32)),
            node=_put(spans(side.first_node[side.pattern].view(np.int64), nodes).astype(np.uint32)),
            prior=_put(prior),
            reach=self.full(piece.entries + end.first_memory, 0, np.float64),
            value=self.full(piece.entries, 0, np.float64),
        )
        self._q = self.full(max(end.first_decision, end.first_choice), 0, np.float64)
        borders = [entries for block in piece.blocks for entries in (*block.ghosts, *block.owned)]
        self._borders = {id(entries): _put(entries) for entries in borders}
        self._piece = piece  # which keeps those ids in use
        self._phases: dict[Passes, Ints] = {}
        self._blocks: dict[Any, int] = {}
        self._terms = self.full(_THREADS, 0, np.float64)  # [thread]

    def full(self, length: int, fill: float, kind: type) -> Floats:
        array: Floats = cuda.device_array(max(length, 1), kind)
        _each(_fill, len(array), array, float(fill))
        return array

    def read(self, array: Any, first: int, end: int) -> Floats:
        return np.asarray(array[first:end].copy_to_host() if first < end else [], array.dtype)

    def write(self, array: Any, first: int, part: Floats) -> None:
        if len(part):
            array[first : first + len(part)].copy_to_device(np.array(part, array.dtype))

    def take(self, vector: Floats, entries: Ints) -> Floats:
        if not len(entries):
            return np.zeros(0)
        leaving = cuda.device_array(len(entries), np.float64)
        _each(_take, len(entries), vector, self._borders[id(entries)], leaving)
        return np.asarray(leaving.copy_to_host())

    def scatter(self, vector: Floats, entries: Ints, arriving: Floats, keep: float) -> None:
        if len(entries):
            _each(_scatter, len(entries), vector, self._borders[id(entries)], _put(arriving), keep)

    def respond(self, passes: Passes, policy: Floats, output: Floats, how: Response) -> float:
        args = self.work, self._q, policy, output, how
        blocks = self._resident(_respond, *args, self._terms)
        if len(self._terms) != blocks * _THREADS:
            self._terms = self.full(blocks * _THREADS, 0, np.float64)
        _launch(_respond, blocks, self._table(passes), *args, self._terms)
        return float(self.read(self._terms, 0, len(self._terms)).sum())  # pairwise

    def match_regrets(
        self, passes: Passes, swarm: SwarmRegrets, observer: ObserverRegrets, steps: Floats
    ) -> None:
        args = self.work, self._q, swarm, observer, _put(steps)
        _launch(_match_regrets, self._resident(_match_regrets, *args), self._table(passes), *args)

    def _resident(self, kernel: Any, *args: Any) -> int:
        """The most blocks that the GPU can hold at once. Only a compiled kernel can say."""
        if kernel not in self._blocks:
            _launch(kernel, 1, _put(np.zeros((1, 3), np.int64)), *args)  # which has nothing to do
            sizes = (
                each.max_cooperative_grid_blocks(_THREADS) for each in kernel.overloads.values()
            )
            self._blocks[kernel] = min(sizes, default=1)
        return self._blocks[kernel]

    def _table(self, passes: Passes) -> Ints:
        """A row for each phase: its kind of task, and its first item and the end."""
        if passes not in self._phases:
            rows, unit = [], self._first_unit
            for kind, first, end in passes:
                if kind in (FORWARD, BACKWARD):
                    stages = range(first, end)[:: 1 if kind == FORWARD else -1]
                    rows += [(kind, unit[t], unit[t + 1]) for t in stages]
                else:
                    rows.append((kind, first, len(self.work.reach) if kind == CLEAR else end))
            self._phases[passes] = _put(np.array(rows, np.int64))
        return self._phases[passes]


def _put(array: Floats) -> Any:
    return cuda.to_device(
        np.require(array if len(array) else np.zeros(1, array.dtype), None, ("C", "W"))
    )


def _each(kernel: Any, items: int, *args: Any) -> None:
    """Launch a kernel whose threads do not wait for each other."""
    _launch(kernel, 1 if _SIMULATED else min(math.ceil(items / _THREADS), 2**16), *args)


def _launch(kernel: Any, blocks: int, *args: Any) -> None:
    kernel[blocks, _THREADS](*args)
    cuda.synchronize()
