"""The upper backup at a belief b: the swarm's best stage against the known alpha vectors.

With x_m the probability of making move m, in its state s_m, the linear program is

    maximise    Σ_m reward_m x_m + Σ_o (u_o + v_o)    over x ≥ 0, u and v
    subject to  Σ_{m in s} x_m = b_s                             for each state s,
                u_o ≤ Σ_{m shows o} x_m payoff[s_m, g]           for each observation o and guess g,
                v_o ≤ Σ_{m shows o} x_m Σ_s' P(s' | m) α_n(s')   for each o and next node n.

The duals of the rows of u_o and v_o are the new observer node's reply to o. Those of the states are
their *prices*, and nearly the node's α.

Few observations are shown, so the *master* program holds the blocks of only some cells. Each other
cell needs a reply under which no move earns more than its state's price. Its last reply may do. If
not, a matrix game between its moves and its options finds one, or shows that the cell must enter.
"""

from typing import NamedTuple

import numpy as np

from feint.solver.core.arrays import Floats, Ragged, pasted
from feint.solver.observer.controllers.distributions import Distributions
from feint.solver.observer.controllers.nodes import ObserverNodes
from feint.solver.observer.methods.belief.blocks import (
    NODE,
    ROWS_AT_ONCE,
    VIOLATION,
    ZERO,
    Blocks,
    ValueToGo,
    add_guesses,
    add_option,
    arrive,
    earns,
    next_support_of,
    node_in,
    rank,
    scan,
)
from feint.solver.observer.methods.belief.compiling import entry_point, opaque, reference, routine
from feint.solver.observer.methods.belief.crossing import PART_BITS
from feint.solver.observer.methods.belief.replies import (
    CELLS,
    FIRST,
    STATES,
    Replies,
    Tasks,
    begin,
    excess,
    read_reply,
    room_of,
    write_node,
)
from feint.solver.observer.methods.belief.shapes import ProgramShapes
from feint.solver.observer.methods.belief.sparse import COLUMNS
from feint.solver.observer.methods.belief.tableau import (
    TOLERANCE,
    add_column,
    add_row,
    clear,
    has_room,
    put,
    set_bound,
    solve,
)

_PERTURBATION = 1e-3  # mass that is added to every state
_CELLS_AT_ONCE = opaque(2)  # that enter the master
_MARGIN = 0.1  # in units: how far below the prices a cell's game tries to hold its moves
_IN_MASTER, _ALONE = opaque(False), opaque(True)
_MOST_ROUNDS = 200  # only a guard against cycling, since any round's duals give a valid node


class StagePlay(NamedTuple):
    """The observations that the upper program's solutions show, and the beliefs that follow."""

    cells: Ragged  # task -> cells
    arriving: Distributions  # [entry of cells] the mass on each state of the next support
    alpha: Floats  # [entry of arriving] the mean α of the reply's next nodes


def upper_backups(
    shapes: ProgramShapes, ahead: ValueToGo, tasks: Tasks, master: Blocks, game: Blocks
) -> tuple[ObserverNodes, StagePlay]:
    """A node for each belief, and the play there. All nodes have the fallback 0."""
    count, (cells, columns, states) = len(tasks.support), shapes.extents[:, tasks.support]
    replies = Replies.with_room(shapes, cells.max(initial=0), (cells + columns).max(initial=0))
    played = np.minimum(cells, states).sum()
    listed, lotteries = cells.sum(), (cells + columns).sum()
    nodes = ObserverNodes(
        replies=Distributions.with_room(count, listed).support,
        guesses=Distributions.with_room(listed, lotteries),
        transitions=Distributions.with_room(listed, lotteries)._replace(
            items=np.empty((lotteries, shapes.parts), np.int64)
        ),
        fallback=np.zeros(count, np.int64),
    )
    play = StagePlay(
        cells=Distributions.with_room(count, played).support,
        arriving=Distributions.with_room(played, played * shapes.widest),
        alpha=np.empty(played * shapes.widest),
    )
    _back_up_all(shapes, ahead, tasks, master, game, replies, nodes, play)
    listed, played = nodes.replies.start[-1], play.cells.start[-1]
    arriving = play.arriving.first(played)
    return nodes._replace(
        replies=Ragged(nodes.replies.start, nodes.replies.items[:listed]),
        guesses=nodes.guesses.first(listed),
        transitions=nodes.transitions.first(listed),
    ), StagePlay(
        cells=Ragged(play.cells.start, play.cells.items[:played]),
        arriving=arriving,
        alpha=play.alpha[: len(arriving.items)],
    )


@entry_point
def _back_up_all(
    shapes: ProgramShapes,
    ahead: ValueToGo,
    tasks: Tasks,
    master: Blocks,
    game: Blocks,
    replies: Replies,
    nodes: ObserverNodes,
    play: StagePlay,
) -> None:
    to_shapes, to_ahead, to_replies = reference(shapes), reference(ahead), reference(replies)
    to_master, to_game, to_tasks = reference(master), reference(game), reference(tasks)
    to_nodes, to_play = reference(nodes), reference(play)
    for task in range(len(tasks.support)):
        begin(to_replies, to_shapes, to_ahead, to_tasks, task)
        solved = _back_up(to_master, to_game, to_replies, to_shapes, to_ahead, to_tasks, task)
        write_node(to_nodes, task, to_replies, to_shapes, to_ahead)
        _write_play(to_play, task, to_master, solved, to_replies, to_shapes, to_ahead)


@pasted
def _back_up(
    master: Blocks,
    game: Blocks,
    replies: Replies,
    shapes: ProgramShapes,
    ahead: ValueToGo,
    tasks: Tasks,
    task: int,
) -> bool:
    """Leaves the new node in `replies`, and says whether the master holds a solution.

    A little mass is added to every state. Of the α that are best at the belief, that picks one
    that is good on all states. The mass is then taken away.
    """
    program, cells, solved, perturbed = master.program, replies.extent[CELLS], False, True
    belief = replies.belief[: replies.extent[STATES]]
    clear(program)
    master.entered[0] = 0
    for s in range(len(belief)):
        master.term[add_row(program, belief[s] + _PERTURBATION)] = -1
    for c in range(cells):
        replies.entered[c] = False
        if cells <= len(belief):  # all may well be shown
            _enter(master, replies, shapes, ahead, c, _IN_MASTER)
    for k in range(tasks.likely.start[task], tasks.likely.start[task + 1]):
        c = tasks.likely.items[k] - replies.extent[FIRST]
        if 0 <= c < cells and not replies.entered[c]:
            _enter(master, replies, shapes, ahead, c, _IN_MASTER)
    for _ in range(_MOST_ROUNDS):
        if master.entered[0]:
            solved = _generate_rows(master, replies, shapes, ahead, -np.inf)
            if not solved:
                return False
        for s in range(len(belief)):
            replies.price[s] = program.sparse.dual[s] if solved else 0.0
        if _price_cells(master, game, replies, shapes, ahead):
            continue
        if not perturbed:
            break
        perturbed = False
        for s in range(len(belief)):
            set_bound(program, s, belief[s])
    solved = solved and solve(program)
    for block in range(master.entered[0] if solved else 0):
        read_reply(master, block, replies, shapes, ahead)
    return solved


@pasted
def _price_cells(
    master: Blocks, game: Blocks, replies: Replies, shapes: ProgramShapes, ahead: ValueToGo
) -> int:
    """Enter the cells that can earn most above the prices, and count them."""
    bar, found = ahead.slack + VIOLATION, ZERO
    for c in range(replies.extent[CELLS]):
        if replies.entered[c] or excess(replies, shapes, c) <= bar:
            continue
        clear(game.program)
        game.entered[0], game.term[add_row(game.program, 1.0)] = 0, -1
        entered = _enter(game, replies, shapes, ahead, c, _ALONE)
        if entered and _generate_rows(game, replies, shapes, ahead, bar + _MARGIN):
            read_reply(game, ZERO, replies, shapes, ahead)
        gain = excess(replies, shapes, c)
        if gain > bar:
            found, bar = rank(master, c, -gain, found, _CELLS_AT_ONCE, -bar)
            bar = -bar
    count = 0
    for i in range(found):
        count += _enter(master, replies, shapes, ahead, master.found[i], _IN_MASTER)
    return count


@routine
def _enter(
    blocks: Blocks, replies: Replies, shapes: ProgramShapes, ahead: ValueToGo, c: int, alone: bool
) -> bool:
    """Add a cell's block, with the options of its last reply, if there is room.

    A cell that is `alone` pays the prices, and its moves share the one row of a matrix game.
    """
    program, cell, block = blocks.program, replies.extent[FIRST] + c, blocks.entered[0]
    first, end, room = (
        shapes.columns.start[cell],
        shapes.columns.start[cell + 1],
        room_of(replies, shapes, c),
    )
    if not has_room(program, end - first + 2, end - first):
        return False
    blocks.entered[0], blocks.cell[block] = block + 1, cell
    blocks.start[block] = program.sparse.tally[COLUMNS]
    blocks.end[block] = blocks.start[block] + end - first
    replies.entered[c] = not alone
    for term in range(2):
        blocks.base[block, term] = replies.option[term, room]
    for j in range(first, end):
        move, column = shapes.columns.items[j], blocks.start[block] + j - first
        gain = ahead.gain[move] + (_MARGIN - replies.price[shapes.row[j]] if alone else 0.0)
        for term in range(2):
            blocks.at_base[column, term] = earns(
                shapes, ahead, move, term, blocks.base[block, term]
            )
            gain += blocks.at_base[column, term]
        put(program, 0 if alone else shapes.row[j], 1.0)
        blocks.move[add_column(program, gain)] = move
    for _ in range(2):
        add_column(program, -1.0)
    for term in range(2):
        for k in range(room + 1, room + replies.size[c, term]):
            add_option(blocks, shapes, ahead, block, term, replies.option[term, k])
    return True


@routine
def _generate_rows(
    blocks: Blocks, replies: Replies, shapes: ProgramShapes, ahead: ValueToGo, enough: float
) -> bool:
    """Solve, and add violated options until there is none or the first price is low `enough`."""
    sparse = blocks.program.sparse
    for rounds_left in range(_MOST_ROUNDS, -1, -1):
        if not solve(blocks.program):
            return False
        added = 0
        for block in range(blocks.entered[0] if rounds_left and sparse.dual[0] > enough else 0):
            states = next_support_of(shapes, blocks.cell[block])[1]
            mass = arrive(blocks, shapes, block, replies.arriving[:states])
            if mass == 0:
                continue
            added += add_guesses(blocks, shapes, ahead, block, mass)
            bar = -(sparse.x[blocks.end[block] + NODE] + ahead.slack * mass + VIOLATION)
            for j in range(blocks.start[block], blocks.end[block]):
                bar += sparse.x[j] * blocks.at_base[j, NODE] * (sparse.x[j] > TOLERANCE)
            added += _add_nodes(blocks, block, replies, shapes, ahead, bar)
        if not added:
            break
    return True


@pasted
def _add_nodes(
    blocks: Blocks,
    block: int,
    replies: Replies,
    shapes: ProgramShapes,
    ahead: ValueToGo,
    bar: float,
) -> int:
    """Add the rows of the next nodes whose α at the arriving mass is least, and below the bar."""
    support, states = next_support_of(shapes, blocks.cell[block])
    option, value, weights = replies.crossed, replies.crossed_value, replies.in_part[:states]
    first, found, added = shapes.next_supports.start[support], ROWS_AT_ONCE, 0
    for i in range(found):
        option[i], value[i] = 0, 0.0
    for part in range(shapes.parts):
        for i in range(states):
            inside = shapes.next_part[shapes.next_supports.items[first + i]] == part
            weights[i] = replies.arriving[i] if inside else 0.0
        found = scan(blocks, ahead, support, weights, bar if shapes.parts == 1 else np.inf, found)
        for i in range(found):
            option[i] |= blocks.found[i] << PART_BITS * part
            value[i] += blocks.values[i]
        if not found:
            break
    for i in range(found):
        if value[i] < bar:
            added += add_option(blocks, shapes, ahead, block, NODE, option[i])
    return added


@routine
def _write_play(
    play: StagePlay,
    task: int,
    master: Blocks,
    solved: bool,
    replies: Replies,
    shapes: ProgramShapes,
    ahead: ValueToGo,
) -> None:
    entry, arriving = play.cells.start[task], play.arriving
    for block in range(master.entered[0] if solved else 0):
        cell, first = master.cell[block], arriving.start[entry]
        support, states = next_support_of(shapes, cell)
        if entry - play.cells.start[task] == replies.extent[STATES]:  # a vertex shows no more
            break
        if not arrive(master, shapes, block, arriving.weight[first : first + states]):
            continue
        c, nodes = (
            cell - replies.extent[FIRST],
            ahead.nodes.start[support + 1] - ahead.nodes.start[support],
        )
        room = room_of(replies, shapes, c)
        for i in range(states):
            state = shapes.next_supports.items[shapes.next_supports.start[support] + i]
            mean, row = 0.0, ahead.start[support] + i * nodes
            for k in range(room, room + replies.size[c, NODE]):
                mean += (
                    replies.weight[NODE, k]
                    * ahead.table[row + node_in(replies.option[NODE, k], shapes.next_part[state])]
                )
            arriving.items[first + i] = state
            play.alpha[first + i] = ahead.level[state] + mean * ahead.unit
        play.cells.items[entry], arriving.start[entry + 1] = cell, first + states
        entry += 1
    play.cells.start[task + 1] = entry
