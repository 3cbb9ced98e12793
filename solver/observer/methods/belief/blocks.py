"""What the upper and the lower program share: a block of columns for each cell, and its options.

A block has a column x_m for each move, and then a shortfall for each *term*. A term is the least of
several linear functions of x, its *options*: the observer's guesses, or its next nodes. It is
written as one *base* option less the shortfall z ≥ 0. The row of another option is then

    Σ_m x_m (what m earns under the base − what it earns under the option) − z ≤ 0,

and is added only once it is violated.
"""

from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ints, Ragged, inlined
from feint.solver.observer.methods.belief.compiling import opaque, routine
from feint.solver.observer.methods.belief.crossing import PART_BITS
from feint.solver.observer.methods.belief.shapes import ProgramShapes
from feint.solver.observer.methods.belief.sparse import SparseProgram
from feint.solver.observer.methods.belief.tableau import (
    TOLERANCE,
    DenseProgram,
    add_row,
    has_room,
    put,
    subtract,
)

GUESS, NODE = opaque(0), opaque(1)  # a block's terms
ZERO = opaque(0)
VIOLATION = 20 * TOLERANCE  # well above it, so that no row or column is asked for twice
ROWS_AT_ONCE = opaque(2)  # for each term
_MOST_FOUND = 32  # by a scan
_STRIP = 256  # nodes that are scanned together


class ValueToGo(NamedTuple):
    """One player's nodes of the next stage, laid out for scanning. Payoffs count in `unit`."""

    nodes: Ragged  # next support -> the nodes that serve it
    start: Ints  # [next support] where its [state of the support, node] matrix is in `table`
    table: Floats
    level: Floats  # [next state] the value from which `table` counts
    gain: Floats  # [move] its reward and its next states' level, less a constant for its state
    usual: Ints  # the observer's: [next support] the fallback's node; the swarm's: [next state] C's
    unit: float
    slack: float  # in units: an improvement too small to be worth another round


class Blocks(NamedTuple):
    """A program, and what its rows and columns stand for."""

    program: DenseProgram
    entered: Ints  # one number: how many blocks there are
    cell: Ints  # [block]
    start: Ints  # [block] its first column; those of its moves end with `end`
    end: Ints
    base: Ints  # [block, term] an option
    move: Ints  # [column]
    at_base: Floats  # [column, term] what its move earns
    block: Ints  # [column] of the lower program: the block of a column λ, or -1
    node: Ints  # [column λ] its position among those that serve the block's next support
    term: Ints  # [row] 2 × block + term, or -1
    option: Ints  # [row]
    found: Ints  # what the last scan found
    values: Floats
    strip: Floats

    @classmethod
    def with_room(cls, lines: int, entries: int, side: int, deadline: Floats) -> "Blocks":
        cell, start, end, move, block, node, term, option = np.empty((8, lines), np.int64)
        return cls(
            program=DenseProgram.with_room(SparseProgram.with_room(lines, entries, deadline), side),
            entered=np.zeros(1, np.int64),
            cell=cell,
            start=start,
            end=end,
            base=np.empty((lines, 2), np.int64),
            move=move,
            at_base=np.empty((lines, 2)),
            block=block,
            node=node,
            term=term,
            option=option,
            found=np.empty(_MOST_FOUND, np.int64),
            values=np.empty(_MOST_FOUND),
            strip=np.empty(_STRIP),
        )


@inlined
def earns(shapes: ProgramShapes, ahead: ValueToGo, move: int, term: int, option: int) -> float:
    """A move's coefficient in an option: payoff[s_m, g], or Σ_s' P(s' | m) α_n(s')."""
    stage = shapes.stage
    if term == GUESS:
        return float(stage.payoff[stage.state[move], option] / ahead.unit)
    support, total = shapes.next_support[stage.shows[move]], 0.0
    nodes = ahead.nodes.start[support + 1] - ahead.nodes.start[support]
    for k in range(stage.successors.start[move], stage.successors.start[move + 1]):
        node = node_in(option, shapes.next_part[stage.successors.items[k]])
        at = ahead.start[support] + shapes.next_row[k] * nodes + node
        total += stage.successors.weight[k] * ahead.table[at]
    return total


@inlined
def node_in(option: int, part: int) -> int:
    """An option's next node for one part, as a position among those that serve the support."""
    return option >> PART_BITS * part & (1 << PART_BITS) - 1


@routine
def add_option(
    blocks: Blocks, shapes: ProgramShapes, ahead: ValueToGo, block: int, term: int, option: int
) -> bool:
    """Whether there was room for its row."""
    program, first, end = blocks.program, blocks.start[block], blocks.end[block]
    if not has_room(program, 1, end - first + 1):
        return False
    for j in range(first, end):
        saving = blocks.at_base[j, term] - earns(shapes, ahead, blocks.move[j], term, option)
        if abs(saving) > 1e-3 * TOLERANCE:
            put(program, j, saving)
    put(program, end + term, -1.0)
    row = add_row(program, 0.0)
    blocks.term[row], blocks.option[row] = 2 * block + term, option
    return True


@routine
def add_guesses(
    blocks: Blocks, shapes: ProgramShapes, ahead: ValueToGo, block: int, mass: float
) -> int:
    """Add the rows of the guesses that the solution violates most, and count them."""
    guesses, cell, x = shapes.guesses, blocks.cell[block], blocks.program.sparse.x
    first, end, found = blocks.start[block], blocks.end[block], ZERO
    bar = -(x[end + GUESS] + ahead.slack * mass + VIOLATION)
    for k in range(guesses.start[cell], guesses.start[cell + 1]):
        value = 0.0
        for j in range(first, end):
            if x[j] > 0:
                paid = earns(shapes, ahead, blocks.move[j], GUESS, guesses.items[k])
                value += x[j] * (paid - blocks.at_base[j, GUESS])
        if value < bar:
            found, bar = rank(blocks, guesses.items[k], value, found, ROWS_AT_ONCE, bar)
    added = 0
    for i in range(found):
        added += add_option(blocks, shapes, ahead, block, GUESS, blocks.found[i])
    return added


@routine
def scan(
    blocks: Blocks, ahead: ValueToGo, support: int, weights: Floats, bar: float, most: int
) -> int:
    """Put in `blocks.found` the nodes whose weighted sums are least, up to `most` that are below
    the bar, and count them. Of equals, the first is taken."""
    nodes, found = ahead.nodes.start[support + 1] - ahead.nodes.start[support], ZERO
    strip = blocks.strip
    for first in range(0, nodes, _STRIP):
        size, below = min(_STRIP, nodes - first), 0
        for n in range(size):
            strip[n] = 0
        for i in range(len(weights)):
            if weights[i] != 0:
                row = ahead.table[ahead.start[support] + i * nodes + first :]
                subtract(strip, -weights[i], row, size)
        for n in range(size):
            below += strip[n] < bar
        for n in range(size if below else 0):
            if strip[n] < bar:
                found, bar = rank(blocks, first + n, strip[n], found, most, bar)
    return found


@inlined
def rank(
    blocks: Blocks, item: int, value: float, found: int, most: int, bar: float
) -> tuple[int, float]:
    """Insert an item among the least so far. Returns their number, and the value to beat."""
    at = min(found, most - 1)
    while at > 0 and blocks.values[at - 1] > value:
        blocks.values[at], blocks.found[at] = blocks.values[at - 1], blocks.found[at - 1]
        at -= 1
    blocks.values[at], blocks.found[at] = value, item
    return (found + 1, bar) if found + 1 < most else (most, blocks.values[most - 1])


@inlined
def arrive(blocks: Blocks, shapes: ProgramShapes, block: int, arriving: Floats) -> float:
    """Fill in the mass that a block's moves send to each next state, and return their own."""
    successors, x, mass = shapes.stage.successors, blocks.program.sparse.x, 0.0
    for i in range(len(arriving)):
        arriving[i] = 0
    for j in range(blocks.start[block], blocks.end[block]):
        if x[j] > TOLERANCE:
            mass += x[j]
            for k in range(successors.start[blocks.move[j]], successors.start[blocks.move[j] + 1]):
                arriving[shapes.next_row[k]] += x[j] * successors.weight[k]
    return mass


@inlined
def next_support_of(shapes: ProgramShapes, cell: int) -> tuple[int, int]:
    """The support that follows a cell, and its size."""
    support = shapes.next_support[shapes.cells.items[cell]]
    return support, shapes.next_supports.start[support + 1] - shapes.next_supports.start[support]
