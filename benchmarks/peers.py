"""General solvers on feint's games, for the benchmark. Each gives its seconds to a gap."""

import contextlib
import io
import tempfile
import time
from collections import defaultdict
from pathlib import Path

from feint.solver.core import highs
from feint.solver.observer.model import Model, ObserverGame
from feint.solver.observer.sequence_form.branching import Brancher
from feint.solver.observer.sequence_form.memory_graph import window_graph
from feint.solver.observer.sequence_form.programs import game_program


def highs_seconds(game: ObserverGame, window: int | str, gap: float) -> float:
    """The better of simplex and interior point on the reduced LP, which feint builds for free.

    Interior point stops at the gap, with no crossover. Simplex is stopped once it has lost.
    """
    model = game.model
    graph = window_graph(
        model, window if isinstance(window, int) else len(model.stages), Brancher()
    )
    program = game_program(model, graph, model.unit)
    interior: dict[str, str | float] = {"run_crossover": "off", "ipm_optimality_tolerance": gap}
    tries = [("ipm", interior), ("simplex", {})]
    best = float("inf")
    for algorithm, options in tries[::-1] if window == "full" else tries:
        solver, began = (
            highs.new_solver(solver=algorithm, time_limit=best, **options),
            time.perf_counter(),
        )
        highs.load(solver, program)
        solver.run()
        best = min(best, time.perf_counter() - began)
    return best


def liteefg_seconds(game: ObserverGame, gap: float) -> float:
    """Writing and loading the tree, and predictive CFR+ on it. Checks of the gap are free."""
    import LiteEFG
    from LiteEFG.baselines import PCFR

    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stdout(io.StringIO()):
        path = Path(folder, "tree.game")
        path.write_text(_tree(game.model))
        algorithm, tree = PCFR.graph(), LiteEFG.FileEnv(str(path), traverse_type="Enumerate")
        tree.set_graph(algorithm)
    policy, seconds = algorithm.current_strategy(), time.perf_counter() - began
    while True:
        began = time.perf_counter()
        for _ in range(10):
            algorithm.update_graph(tree)
            tree.update_strategy(policy)
        seconds += time.perf_counter() - began
        for kind in ("linear-avg-iterate", "default"):
            if sum(tree.exploitability(policy, kind)) <= gap * abs(tree.utility(policy, kind)[0]):
                return seconds


def _tree(model: Model) -> str:
    """A game with no rewards and no random moves, in LiteEFG's format.

    Chance picks one stage at which the observer guesses, for the payoff times the number of stages.
    That keeps the value and perfect recall, in a tree far smaller than with a guess at each stage.
    """
    stages, lines = (
        len(model.stages),
        ["# Opt {", "#     openspiel,", "#     players: 2,", "# }", "#"],
    )
    infosets: dict[object, list[str]] = defaultdict(list)

    def chance(node: str, odds: list[float]) -> list[str]:
        children = [f"{node}.{i}" for i in range(len(odds))]
        lines.append(f"node {node} chance actions " + " ".join(map("{}={}".format, children, odds)))
        return children

    def decide(node: str, player: int, known: object, options: int) -> list[str]:
        children = [f"{node}.{i}" for i in range(options)]
        lines.append(f"node {node} player {player} actions {' '.join(children)}")
        infosets[player, known].append(node)
        return children

    def play(node: str, t: int, state: int, seen: tuple[int, ...]) -> None:
        stage, left = model.stages[t], stages - t
        moves = range(*stage.moves.start[state : state + 2])
        children = decide(node, 1, node, len(moves)) if len(moves) > 1 else [node]
        for child, move in zip(children, moves, strict=True):
            now, payoffs = (*seen, int(stage.shows[move])), (stage.payoff[state] * stages).tolist()
            guess, *onward = chance(child, [1 / left, 1 - 1 / left]) if left > 1 else [child]
            for leaf, payoff in zip(decide(guess, 2, now, len(payoffs)), payoffs, strict=True):
                lines.append(f"node {leaf} leaf payoffs 1={payoff} 2={-payoff}")
            for later in onward:
                play(later, t + 1, stage.successors.row(move)[0], now)

    for state, node in enumerate(chance("r", model.prior.tolist())):
        play(node, 0, state, ())
    lines += (f"infoset i{i} nodes {' '.join(nodes)}" for i, nodes in enumerate(infosets.values()))
    return "\n".join(lines) + "\n"
