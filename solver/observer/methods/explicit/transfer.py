"""Moving the shards' arrays to and from a checkpoint, a bounded piece at a time.

A checkpoint holds each array in the order that a single shard would, so any number can read it.
"""

from collections.abc import Iterator, Mapping

import numpy as np

from feint.solver.core.arrays import Floats, Ints, runs
from feint.solver.core.hosts import Host
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph, MemoryLayer
from feint.solver.observer.sequence_form.partition import Partition
from feint.solver.observer.sequence_form.shard import Shard

_PIECE = 2**18  # entries


def save(host: Host, graph: MemoryGraph, shares: Partition) -> Iterator[tuple[str, Floats]]:
    """Each piece of each array, with its name."""
    for name, key, ranges, order in _pieces(host, graph, shares):
        parts = np.concatenate(host.deal(_read, [(name, *pair) for pair in ranges]))
        piece = parts
        if order is not None:
            piece = np.empty_like(parts)
            piece[order] = parts
        yield key, piece


def load(host: Host, graph: MemoryGraph, shares: Partition, saved: Mapping[str, Floats]) -> None:
    """Fill the shards' arrays."""
    for name, key, ranges, order in _pieces(host, graph, shares):
        piece, ends = saved[key], np.cumsum([end - first for first, end in ranges])
        if len(piece) != ends[-1]:
            raise ValueError(f"{key} is for a game of another size")
        parts = np.split(piece if order is None else piece[order], ends[:-1])
        host.deal(
            _write, [(name, first, part) for (first, _), part in zip(ranges, parts, strict=True)]
        )


def _pieces(
    host: Host, graph: MemoryGraph, shares: Partition
) -> Iterator[tuple[str, str, list[tuple[int, int]], Ints | None]]:
    """An array's name, the piece's, each shard's range, and where those entries go in the piece."""
    arrays: dict[str, str] = host.run(_catalogue)[0]
    for index in dict.fromkeys(arrays.values()):
        size = np.concatenate([_entries(layer, index) for layer in graph.layers])
        by_child = index != "decision" and graph.layers[0].shared is not None
        owner = np.concatenate(shares.owner[1:] if by_child else shares.owner[:-1])
        done = np.zeros(host.size, np.int64)
        for number, (first, end) in enumerate(runs(size, _PIECE)):
            counts = np.bincount(owner[first:end], size[first:end], host.size).astype(np.int64)
            ranges, order = list(zip(done.tolist(), (done + counts).tolist(), strict=True)), None
            done += counts
            if host.size > 1:
                holder = np.repeat(owner[first:end], size[first:end])
                order = np.argsort(holder, kind="stable")
            for name in (name for name, kind in arrays.items() if kind == index):
                yield name, f"{name}.{number}", ranges, order


def _entries(layer: MemoryLayer, index: str) -> Ints:
    """How many decisions, choices or infosets each memory has."""
    if index == "decision":
        return layer.decisions
    per_doubt = (
        layer.infoset_supports.choices
        if index == "choice"
        else layer.infoset_supports.open.astype(np.int64)
    )
    return layer.per_owner(per_doubt)


def _catalogue(shard: Shard) -> dict[str, str]:
    return {name: index for name, (index, _) in shard.state().items()}


def _read(shard: Shard, request: tuple[str, int, int]) -> Floats:
    name, first, end = request
    return shard.state()[name][1][first:end]


def _write(shard: Shard, delivery: tuple[str, int, Floats]) -> None:
    name, first, part = delivery
    shard.state()[name][1][first : first + len(part)] = part
