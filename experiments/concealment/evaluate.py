"""Given policies against each other and against their best responses."""

import math
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from feint.experiments.concealment.policies import Policies
from feint.experiments.concealment.report import Report
from feint.experiments.naming import policy_name
from feint.experiments.solution import Solution
from feint.solver.concealment.effects import average_players, describe_average_players
from feint.solver.concealment.explain import why_infeasible
from feint.solver.concealment.game import ConcealmentGame
from feint.solver.concealment.play import Outcome, Play, Player
from feint.solver.concealment.responses import best_opponent, best_player
from feint.solver.errors import InputError
from feint.solver.files.places import Place
from feint.solver.game import Game
from feint.solver.units import finite

BEST = "best response"


def evaluate(game: Game | Solution, *, player: Any = None, opponent: Any = None) -> Report:
    """The exact KL divergence and probability of winning, and the effect on average players.

    `player` and `opponent` are each a policy or a list of them. Every policy meets its best
    response and every given policy of the other side. A policy is a table of `state, action, p` (a
    path or a data frame), `{state: {action: p}}`, a solution or its folder, what `learn` returned,
    or one of "average", "uniform", "equilibrium", "prefer:ACTION" and "prefer:ACTION=P".
    """
    return evaluate_at(Place("evaluate"), Policies(game, "evaluate"), player, opponent)


def evaluate_at(place: Place, read: Policies, player: Any, opponent: Any) -> Report:
    game, model = read.game, read.game.model
    players = [
        (name, read.player(p, place / "player")) for name, p in _several(read, player, "player")
    ]
    opponents = [
        (name, read.opponent(p, place / "opponent"))
        for name, p in _several(read, opponent, "opponent")
    ]
    if not players and not opponents:
        raise InputError("no policy was given; give a player's or an opponent's, such as uniform")
    results: list[dict[str, Any]] = []
    tables, lines = {}, []
    for number, (name, policy) in enumerate(opponents, 1):
        effect = {"average_players": average_players(read.average_play(policy))}
        lines += [f"Opponent {name}:"]
        rivals = list(players)
        if game.feasible:
            rivals.insert(0, (BEST, Player(best := best_player(game, policy))))
            tables[f"response_to_opponent_{number}"] = model.policy_table(model.player, best)
        else:
            rivals = rivals or [("average", Player(game.average))]
            lines += [f"  {line}" for line in why_infeasible(game)]
        for rival, play in rivals:
            results.append(
                {"player": rival, "opponent": name} | _meet(read.play(play, policy)) | effect
            )
            who = "its best response" if rival is BEST else f"the player {rival}"
            lines.append(f"  against {who}: {_figures(game, results[-1])}")
        lines.append(f"  {describe_average_players(effect['average_players'])}")
    for number, (name, play) in enumerate(players, 1):
        if play.switch is not None:
            if opponents:
                continue
            raise (place / "player").error(
                f"{name} switches to average play, so no stationary policy is its best response; "
                "give an opponent to evaluate it against"
            )
        best, beatable = best_opponent(game, play.policy)
        tables[f"response_to_player_{number}"] = model.policy_table(model.opponent, best)
        effect = {"average_players": average_players(read.average_play(best))}
        results.append({"player": name, "opponent": BEST} | _meet(read.play(play, best)) | effect)
        lines += [f"Player {name}:", f"  against its best response: {_figures(game, results[-1])}"]
        if beatable and game.alpha is None:
            lines.append("  It is not sure to win, so that response makes it lose most often.")
        lines.append(f"  {describe_average_players(effect['average_players'])}")
    flat = [
        {key: math.inf if value is None else value for key, value in row.items()}
        | {"average_win_probability": row["average_players"]["win_probability"]}
        for row in results
    ]
    tables["results"] = pa.Table.from_pylist(flat).drop_columns("average_players")
    figures = {"objective": game.objective, "results": results}
    return Report(game, figures, lines, tables).warned(read.warnings)


def _several(read: Policies, given: Any, role: str) -> list[tuple[str, Any]]:
    listed = isinstance(given, list | tuple) and not any(
        isinstance(item, Mapping) and isinstance(item.get("action"), str | int) for item in given
    )
    policies = [] if given is None else given if listed else [given]
    return [(policy_name(read.solution, p, f"{role} {n}"), p) for n, p in enumerate(policies, 1)]


def _meet(play: Play) -> dict[str, Any]:
    """`value` is the objective: without `alpha`, infinite unless the player is sure to win."""
    game, (kl, win, lose) = play.game, Outcome.of(play)
    penalty = (math.inf if lose else 0) if game.alpha is None else game.alpha * lose
    return {
        "kl": finite(kl),
        "win_probability": win,
        "lose_probability": lose,
        "value": finite(kl + penalty),
    }


def _figures(game: ConcealmentGame, row: dict[str, Any]) -> str:
    kl, value = (math.inf if row[key] is None else row[key] for key in ("kl", "value"))
    weighted = "" if game.alpha is None else f", {game.objective} = {value:.7g}"
    return f"KL {kl:.7g} nats, wins with probability {row['win_probability']:.7g}{weighted}"
