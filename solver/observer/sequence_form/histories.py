"""The labels of memories: their observations from oldest to newest, between bars.

A stage's memories are the leaves of a tree with a level for each remembered observation. A deep
tree has millions of long labels, but neighbours share all except their last few observations. So
each label is spelt from the one before it, and is read by walking the tree from where they part.
"""

from collections.abc import Sequence
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.core.arrays import Ints, Ragged, inlined, kernel, offsets
from feint.solver.core.texts import letters
from feint.solver.observer.labels import NO_HISTORY, SEPARATOR, Words, history_parts
from feint.solver.observer.model import Names
from feint.solver.observer.sequence_form.memory_graph import MemoryGraph
from feint.solver.observer.stored import Lexicon

_SEPARATOR = np.frombuffer(SEPARATOR.encode(), np.uint8)
_BLOCK = 32  # bytes that are compared between tests for a difference


class MemoryLabels:
    """`lexicon(t)` reads the labels of a stage's memories, and `words(t)` spells them."""

    def __init__(self, graph: MemoryGraph, names: Sequence[Names]) -> None:
        parts = lru_cache(graph.span + 1)(_Parts)

        @lru_cache(2)
        def lexicon(t: int) -> Lexicon:
            if graph.memory_names:
                return Lexicon(Words.listed(graph.memory_names[t]))
            if not (levels := graph.trees[t]):
                return Lexicon(Words.listed([NO_HISTORY]))
            return _Histories(levels, [parts(x.observation) for x in names[t - len(levels) : t]])

        self.lexicon = lexicon

    def words(self, t: int) -> Words:
        return self.lexicon(t).words


class _Parts:
    """A stage's observations as parts of labels. With their separators, none begins another."""

    def __init__(self, observations: Words) -> None:
        self.text = pc.binary_join_element_wise(history_parts(observations.all()), "", SEPARATOR)

    @cached_property
    def order(self) -> Ints:
        return np.array(pc.sort_indices(self.text), np.int64)


class _Tree(NamedTuple):
    """Nodes and parts are numbered level by level. The root is node 0, and has no part."""

    first_child: Ints  # [node that is no leaf], and then the number of nodes
    part: Ints  # [node] ascending among siblings
    first_part: Ints  # [level], and then the number of parts
    text: Ragged  # [part] its bytes, which end in the separator

    @classmethod
    def of(cls, levels: Sequence[Ragged], parts: Sequence[_Parts]) -> "_Tree":
        first_part = offsets([len(x.text) for x in parts])
        part = [level.items + int(at) for level, at in zip(levels, first_part, strict=False)]
        return cls(
            first_child=1 + offsets(np.concatenate([level.sizes for level in levels])),
            part=np.concatenate([np.zeros(1, np.int32), *part]),
            first_part=first_part,
            text=letters(pa.concat_arrays([x.text for x in parts])),
        )


class _Histories(Lexicon):
    def __init__(self, levels: Sequence[Ragged], parts: Sequence[_Parts]) -> None:
        self._parts, self._tree = parts, (tree := _Tree.of(levels, parts))
        ancestry = cache(partial(_ancestry, tree))

        def spell(memory: Ints) -> pa.Array:
            parent, length = ancestry()
            leaf = np.add(memory, len(tree.first_child) - 1, dtype=np.int64)
            start = offsets(length[leaf])
            edges, data = pa.array(start, pa.int32()), pa.allocate_buffer(start[-1])
            _spell(tree, parent, leaf, start, np.frombuffer(data, np.uint8))
            return pa.StringArray.from_buffers(len(leaf), edges.buffers()[1], data)

        super().__init__(Words(len(levels[-1].items), spell))

    @cached_property
    def _order(self) -> Ints:
        """Each level's parts in the order of their bytes."""
        placed = zip(self._parts, self._tree.first_part, strict=False)
        return np.concatenate([x.order + first for x, first in placed])

    def matches(self, labels: pa.Array) -> Ragged:
        memory = _read(self._tree, self._order, letters(labels))
        return Ragged(offsets(memory >= 0), memory[memory >= 0])


@kernel
def _ancestry(tree: _Tree) -> tuple[Ints, Ints]:
    """[node] its parent, and the bytes of its label."""
    parent, length = np.zeros(len(tree.part), np.int32), np.full(len(tree.part), -len(_SEPARATOR))
    for node in range(len(tree.first_child) - 1):
        for child in range(tree.first_child[node], tree.first_child[node + 1]):
            part, parent[child] = tree.part[child], node
            length[child] = length[node] + tree.text.start[part + 1] - tree.text.start[part]
    return parent, length


@inlined
def _copy(source: Ints, first: int, target: Ints, at: int, count: int) -> None:
    for k in range(count):
        target[np.uint64(at + k)] = source[np.uint64(first + k)]


@kernel
def _spell(tree: _Tree, parent: Ints, leaves: Ints, start: Ints, out: Ints) -> None:
    depth, (edges, text) = len(tree.first_part) - 1, tree.text
    path, ends = np.zeros(depth + 1, np.int64), np.zeros(depth + 1, np.int64)  # of the last label
    for i, node in enumerate(leaves):
        path[depth], node, shared = node, parent[node], depth - 1
        while path[shared] != node:
            path[shared], node, shared = node, parent[node], shared - 1
        if shared:
            _copy(out, start[i - 1], out, start[i], ends[shared])
        for level in range(shared, depth):
            part, at = tree.part[path[level + 1]], start[i] + ends[level]
            size = min(edges[part + 1] - edges[part], start[i + 1] - at)  # no separator at the end
            _copy(text, edges[part], out, at, size)
            ends[level + 1] = ends[level] + size


@inlined
def _alike(one: Ints, i: int, other: Ints, j: int, most: int) -> int:
    """How many bytes are the same from these two places on."""
    same = 0
    while same + _BLOCK <= most:
        differ = np.uint8(0)
        for k in range(_BLOCK):
            differ |= one[np.uint64(i + same + k)] ^ other[np.uint64(j + same + k)]
        if differ:
            break
        same += _BLOCK
    while same < most and one[np.uint64(i + same)] == other[np.uint64(j + same)]:
        same += 1
    return same


@inlined
def _part_at(tree: _Tree, order: Ints, level: int, label: Ints, at: int, end: int) -> int:
    """The part of this level that label[at:end] begins with, or -1."""
    (edges, text), low, high = tree.text, tree.first_part[level], tree.first_part[level + 1]
    while low < high:
        middle = (low + high) // 2
        part = order[middle]
        size = edges[part + 1] - edges[part]
        same = _alike(label, at, text, edges[part], min(size, end - at))
        if same == size:
            return part  # type: ignore[no-any-return]
        if at + same == end or label[at + same] < text[edges[part] + same]:
            high = middle
        else:
            low = middle + 1
    return -1


@inlined
def _child(tree: _Tree, node: int, part: int) -> int:
    """The child of a node that has this part, or -1."""
    low, high = tree.first_child[node], tree.first_child[node + 1]
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if part < tree.part[middle] else (middle, high)
    return low if tree.part[low] == part else -1


@kernel
def _read(tree: _Tree, order: Ints, labels: Ragged) -> Ints:
    """The memory that has each label, or -1."""
    depth, (start, text), edges = len(tree.first_part) - 1, labels, tree.text.start
    found = np.full(len(start) - 1, -1)
    path, ends = np.zeros(depth + 1, np.int64), np.zeros(depth + 1, np.int64)  # of the last label
    label, level = np.empty(len(text) + len(_SEPARATOR), np.uint8), 0
    for i in range(len(found)):
        size = start[i + 1] - start[i]
        same = _alike(text, start[i], label, 0, min(size, ends[level]))
        _copy(text, start[i] + same, label, same, size - same)
        _copy(_SEPARATOR, 0, label, size, len(_SEPARATOR))  # so that the last part is like the rest
        size += len(_SEPARATOR)
        while ends[level] > same:
            level -= 1
        while level < depth:
            part = _part_at(tree, order, level, label, ends[level], size)
            node = _child(tree, path[level], part)
            if node < 0:
                break
            level += 1
            path[level], ends[level] = node, ends[level - 1] + edges[part + 1] - edges[part]
        if level == depth and ends[level] == size:
            found[i] = path[level] - (len(tree.first_child) - 1)
    return found
