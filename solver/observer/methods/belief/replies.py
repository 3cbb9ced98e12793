"""The observer's replies in the cells of one support, as an upper backup changes them.

A *reply* to an observation is a lottery over guesses, and one over next nodes. Whatever the
programs do, each stays a pair of lotteries, so the replies are a valid node at any time.
"""

from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Flags, Floats, Ints, Ragged, inlined
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.controllers.nodes import ObserverNodes
from feint.solver.observer.methods.belief.blocks import (
    GUESS,
    NODE,
    ROWS_AT_ONCE,
    Blocks,
    ValueToGo,
    earns,
    node_in,
)
from feint.solver.observer.methods.belief.compiling import routine
from feint.solver.observer.methods.belief.crossing import PART_BITS
from feint.solver.observer.methods.belief.shapes import ProgramShapes
from feint.solver.observer.methods.belief.sparse import ROWS
from feint.solver.observer.methods.belief.tableau import TOLERANCE

FIRST, CELLS, STATES = range(3)  # of `Replies.extent`


class Tasks(NamedTuple):
    """Beliefs to back up."""

    beliefs: Distributions
    support: Ints
    likely: Ragged  # task -> cells that its solution is likely to show
    fresh: Flags  # whether it starts from the fallback's replies, and not from the last task's


class Replies(NamedTuple):
    """The last reply in each cell of one support, counted from its first cell and column."""

    extent: Ints  # the support's first cell, how many it has, and how many states
    size: Ints  # [cell, term] of a lottery
    option: Ints  # [term, entry]; a cell has room for one entry more than it has columns
    weight: Floats
    earned: Floats  # [column] what its move earns
    listed: Flags  # [cell] whether it differs from the fallback's
    entered: Flags  # [cell] whether it is in the master
    belief: Floats  # [state]
    price: Floats
    arriving: Floats  # [next state]
    in_part: Floats
    crossed: Ints  # [rank] an option that is being put together
    crossed_value: Floats

    @classmethod
    def with_room(cls, shapes: ProgramShapes, most: int, room: int) -> "Replies":
        """For `most` cells, which with their columns number `room`."""
        return cls(
            extent=np.empty(3, np.int64),
            size=np.empty((most, 2), np.int64),
            option=np.empty((2, room), np.int64),
            weight=np.empty((2, room)),
            earned=np.empty(room),
            listed=np.empty(most, bool),
            entered=np.empty(most, bool),
            belief=np.empty(len(shapes.stage.payoff)),
            price=np.empty(len(shapes.stage.payoff)),
            arriving=np.empty(shapes.widest),
            in_part=np.empty(shapes.widest),
            crossed=np.empty(ROWS_AT_ONCE, np.int64),
            crossed_value=np.empty(ROWS_AT_ONCE),
        )


@routine
def begin(
    replies: Replies, shapes: ProgramShapes, ahead: ValueToGo, tasks: Tasks, task: int
) -> None:
    """Take up a task's belief. If it is fresh, every reply becomes the fallback's."""
    support, beliefs, k = tasks.support[task], tasks.beliefs, tasks.beliefs.start[task]
    first, states = shapes.cells.start[support], shapes.extents[2, support]
    replies.extent[FIRST], replies.extent[STATES] = first, states
    replies.extent[CELLS] = shapes.extents[0, support]
    for s in range(states):
        state = shapes.supports.items[shapes.supports.start[support] + s]
        has = k < beliefs.start[task + 1] and beliefs.items[k] == state
        replies.belief[s] = beliefs.weight[k] if has else 0.0
        k += has
    for c in range(replies.extent[CELLS] if tasks.fresh[task] else 0):
        observation, room = shapes.cells.items[first + c], room_of(replies, shapes, c)
        replies.option[GUESS, room] = shapes.usual_guess[observation]
        replies.option[NODE, room] = 0
        for part in range(shapes.parts):
            usual = ahead.usual[shapes.next_support[observation]]
            replies.option[NODE, room] |= usual << PART_BITS * part
        for term in range(2):
            replies.size[c, term], replies.weight[term, room] = 1, 1.0
        replies.listed[c] = False
        _value_reply(replies, shapes, ahead, c)


@inlined
def excess(replies: Replies, shapes: ProgramShapes, c: int) -> float:
    """The most that one of a cell's moves earns above its state's price."""
    most, cell = -np.inf, replies.extent[FIRST] + c
    shift = shapes.columns.start[replies.extent[FIRST]]
    for j in range(shapes.columns.start[cell], shapes.columns.start[cell + 1]):
        most = max(most, replies.earned[j - shift] - replies.price[shapes.row[j]])
    return most


@inlined
def room_of(replies: Replies, shapes: ProgramShapes, c: int) -> int:
    """Where a cell's lotteries begin."""
    first = replies.extent[FIRST]
    return int(shapes.columns.start[first + c] - shapes.columns.start[first] + c)


@routine
def read_reply(
    blocks: Blocks, block: int, replies: Replies, shapes: ProgramShapes, ahead: ValueToGo
) -> None:
    """A block's lotteries from the duals. Each sums to 1, whatever those are."""
    sparse, c = blocks.program.sparse, blocks.cell[block] - replies.extent[FIRST]
    room, end = room_of(replies, shapes, c), room_of(replies, shapes, c + 1)
    for term in range(2):
        option, weight, k, total = replies.option[term], replies.weight[term], room, 0.0
        for row in range(sparse.tally[ROWS]):
            if blocks.term[row] == 2 * block + term and sparse.dual[row] > TOLERANCE and k < end:
                option[k], weight[k] = blocks.option[row], sparse.dual[row]
                k, total = k + 1, total + sparse.dual[row]
        if total < 1 - TOLERANCE and k < end:
            option[k], weight[k] = blocks.base[block, term], 1 - total
            k, total = k + 1, 1.0
        replies.size[c, term] = k - room
        for i in range(room, k):
            weight[i] /= total
    replies.listed[c] = True
    _value_reply(replies, shapes, ahead, c)


@routine
def _value_reply(replies: Replies, shapes: ProgramShapes, ahead: ValueToGo, c: int) -> None:
    columns, first, room = shapes.columns, replies.extent[FIRST], room_of(replies, shapes, c)
    for j in range(columns.start[first + c], columns.start[first + c + 1]):
        value = ahead.gain[columns.items[j]]
        for term in range(2):
            for k in range(room, room + replies.size[c, term]):
                each = earns(shapes, ahead, columns.items[j], term, replies.option[term, k])
                value += replies.weight[term, k] * each
        replies.earned[j - columns.start[first]] = value


@routine
def write_node(
    nodes: ObserverNodes, task: int, replies: Replies, shapes: ProgramShapes, ahead: ValueToGo
) -> None:
    reply = nodes.replies.start[task]
    for c in range(replies.extent[CELLS]):
        if not replies.listed[c]:
            continue
        nodes.replies.items[reply] = observation = shapes.cells.items[replies.extent[FIRST] + c]
        serving = ahead.nodes.start[shapes.next_support[observation]]
        room = room_of(replies, shapes, c)
        guesses, transitions = nodes.guesses, nodes.transitions
        guesses.start[reply + 1] = guesses.start[reply] + replies.size[c, GUESS]
        for k in range(replies.size[c, GUESS]):
            guesses.items[guesses.start[reply] + k] = replies.option[GUESS, room + k]
            guesses.weight[guesses.start[reply] + k] = replies.weight[GUESS, room + k]
        transitions.start[reply + 1] = transitions.start[reply] + replies.size[c, NODE]
        for k in range(replies.size[c, NODE]):
            transitions.weight[transitions.start[reply] + k] = replies.weight[NODE, room + k]
            for part in range(shapes.parts):
                node = ahead.nodes.items[serving + node_in(replies.option[NODE, room + k], part)]
                transitions.items[transitions.start[reply] + k, part] = node
        reply += 1
    nodes.replies.start[task + 1] = reply
