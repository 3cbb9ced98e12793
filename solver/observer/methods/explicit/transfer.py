"""Moving the shards' arrays to and from a checkpoint, a bounded piece at a time.

A checkpoint holds each array in the order that a single shard would, so any number can read it.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from feint.solver.core.arrays import Floats, Ints, runs
from feint.solver.core.hosts import Host
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph, MemoryLayer
from feint.solver.observer.sequence_form.partition import Partition
from feint.solver.observer.sequence_form.shard import Axis, Shard

_PIECE = 2**18  # entries


def save(host: Host, graph: MemoryGraph, partition: Partition) -> Iterator[tuple[str, Floats]]:
    """Each piece of each array, with its name."""
    for name, key, ranges, order in _pieces(host, graph, partition):
        piece = np.concatenate(host.deal(_read, [(name, *pair) for pair in ranges]))
        if order is not None:
            piece[order] = piece.copy()
        yield key, piece


def load(host: Host, graph: MemoryGraph, partition: Partition, saved: Mapping[str, Floats]) -> None:
    """Fill the shards' arrays."""
    for name, key, ranges, order in _pieces(host, graph, partition):
        piece, ends = saved[key], np.cumsum([end - first for first, end in ranges])
        if len(piece) != ends[-1]:
            raise ValueError(f"{key} is for a game of another size")
        parts = np.split(piece if order is None else piece[order], ends[:-1])
        host.deal(
            _write, [(name, first, part) for (first, _), part in zip(ranges, parts, strict=True)]
        )


def _pieces(
    host: Host, graph: MemoryGraph, partition: Partition
) -> Iterator[tuple[str, str, list[tuple[int, int]], Ints | None]]:
    """An array's name, the piece's, each shard's range, and where those entries go in the piece."""
    arrays: dict[str, Axis] = host.run(_axes)[0]
    for axis in dict.fromkeys(arrays.values()):
        size = np.concatenate([_entries(layer, axis) for layer in graph.layers])
        by_child = axis != "decision" and graph.layers[0].merges
        owner = np.concatenate(partition.owner[1:] if by_child else partition.owner[:-1])
        done = np.zeros(host.size, np.int64)
        for number, (first, end) in enumerate(runs(size, _PIECE)):
            counts = np.bincount(owner[first:end], size[first:end], host.size).astype(np.int64)
            ranges, order = list(zip(done.tolist(), (done + counts).tolist(), strict=True)), None
            done += counts
            if host.size > 1:
                holder = np.repeat(owner[first:end], size[first:end])
                order = np.argsort(holder, kind="stable")
            for name in (name for name, kind in arrays.items() if kind == axis):
                yield name, f"{name}.{number}", ranges, order


def _entries(layer: MemoryLayer, axis: Axis) -> Ints:
    """How many decisions, choices or information sets each memory has."""
    if axis == "decision":
        return layer.decisions
    choices = layer.infoset_supports.choices
    return layer.sum_over_infosets(choices if axis == "choice" else np.sign(choices))


def _axes(shard: Shard) -> dict[str, Axis]:
    return {name: axis for name, (axis, _) in shard.state().items()}


def _read(shard: Shard, request: tuple[str, int, int]) -> Floats:
    name, first, end = request
    return shard.device.read(shard.state()[name][1], first, end)


def _write(shard: Shard, delivery: tuple[str, int, Floats]) -> None:
    name, first, part = delivery
    shard.device.write(shard.state()[name][1], first, part)
