"""Given policies against each other and against their best responses."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pyarrow as pa

from feint.experiments.reports.naming import STORED
from feint.experiments.studies.policies import PolicyReader, Source
from feint.experiments.studies.report import Report
from feint.experiments.studies.unseen import outcome, response_warnings
from feint.solver.concealment.game.explain import why_infeasible
from feint.solver.concealment.policies.effects import average_players, describe_average_players
from feint.solver.concealment.policies.play import Play, Player
from feint.solver.concealment.results.unseen import unseen_sentences, unseen_taken
from feint.solver.concealment.studies.responses import best_opponent, best_player, best_safe_player
from feint.solver.core.arrays import Floats
from feint.solver.core.errors import InputError, SolverError
from feint.solver.core.places import Place
from feint.solver.core.units import finite

BEST = "best response"


def evaluate(game: Source, *, player: Any = None, opponent: Any = None) -> Report:
    """The exact KL divergence and probability of winning, and the effect on average players.

    `player` and `opponent` are each a policy or a list of them. Every policy meets its best
    response and every given policy of the other side. A policy is a table of `state, action, p` (a
    path or a data frame), `{state: {action: p}}`, a solution or its folder, what `learn` returned,
    or one of "average", "uniform", "equilibrium", "prefer:ACTION" and "prefer:ACTION=P".
    """
    return evaluate_at(Place("evaluate"), PolicyReader(game, "evaluate"), player, opponent)


def evaluate_at(place: Place, read: PolicyReader, player: Any, opponent: Any) -> Report:
    players = [(name, read.player(p, place / "player")) for name, p in read.named(player, "player")]
    opponents = [
        (name, read.opponent(p, place / "opponent")) for name, p in read.named(opponent, "opponent")
    ]
    if not players and not opponents:
        raise InputError("no policy was given; give a player's or an opponent's, such as uniform")
    for name, play in players:
        if name == STORED:
            read.warn_of_unseen()
        elif name != "average" and (taken := unseen_taken(read.game, play.policy)):
            answer = "taking one gives it away, and its KL divergence is infinite"
            read.warnings += unseen_sentences(f"The player {name} can take", taken, answer)
    study = _Evaluation(read, paired=bool(players and opponents))
    for number, (name, policy) in enumerate(opponents, 1):
        study.opponent(number, name, policy, players)
    for number, (name, play) in enumerate(players, 1):
        if play.switch is None:
            study.player(number, name, play)
        elif not opponents:
            raise (place / "player").error(
                f"{name} switches to average play, so no stationary policy is its best response; "
                "give an opponent to evaluate it against"
            )
    return study.report()


class _Evaluation:
    """The results so far. If both sides were given (`paired`), a failed response is left out."""

    def __init__(self, read: PolicyReader, paired: bool) -> None:
        self.read, self.game, self.model, self.paired = read, read.game, read.game.model, paired
        self.results: list[dict[str, Any]] = []
        self.safe: list[dict[str, Any]] = []
        self.tables: dict[str, pa.Table] = {}
        self.lines: list[str] = []

    def opponent(
        self, number: int, name: str, policy: Floats, players: list[tuple[str, Player]]
    ) -> None:
        game, model, lines = self.game, self.model, self.lines
        effect = average_players(self.read.average_play(policy))
        lines.append(f"Opponent {name}:")
        with self._responding(f"the opponent {name}"):
            if (best := best_player(game, policy)) is None:
                players = players or [("average", Player(game.average))]
                lines.append("  No policy is sure to win against it, so it has no best response.")
                lines += [f"  {line}" for line in why_infeasible(game)]
            else:
                met = self.read.play(Player(best), policy)
                self.read.warnings += response_warnings(met, name)
                self._record(BEST, name, met, effect)
                table = model.policy_table(model.player, best)
                self.tables[f"response_to_opponent_{number}"] = table
                if game.alpha is None:
                    self._safe_response(number, name, met)
        for rival, play in players:
            self._record(rival, name, self.read.play(play, policy), effect)
        lines.append(f"  {describe_average_players(effect)}")

    def _safe_response(self, number: int, name: str, best: Play) -> None:
        """The best safe response, if the best one would not be sure to win against others."""
        game, model = self.game, self.model
        if best.is_safe:
            return
        kl, safe = math.inf, "No policy is sure to win against them all."
        if game.feasible:
            policy = best_safe_player(game, best.opponent)
            kl = (met := Play(game, policy, best.opponent)).kl
            self.read.warnings += response_warnings(met, name, safe=True)
            safe = f"The best safe response has KL {kl:.7g} nats."
            table = model.policy_table(model.player, policy)
            self.tables[f"safe_response_to_opponent_{number}"] = table
        self.safe.append({"opponent": name, "kl": finite(kl)})
        self.lines.append(f"  That response could lose to other opponents. {safe}")

    def player(self, number: int, name: str, play: Player) -> None:
        game, model, lines = self.game, self.model, self.lines
        lines.append(f"Player {name}:")
        with self._responding(f"the player {name}"):
            best, beatable = best_opponent(game, play.policy)
            effect = average_players(self.read.average_play(best))
            self._record(name, BEST, self.read.play(play, best), effect)
            self.tables[f"response_to_player_{number}"] = model.policy_table(model.opponent, best)
            if beatable and game.alpha is None:
                lines.append("  It is not sure to win, so that response makes it lose most often.")
            lines.append(f"  {describe_average_players(effect)}")

    def report(self) -> Report:
        flat = [
            {key: math.inf if value is None else value for key, value in row.items()}
            | {"average_players": (row["average_players"] or {}).get("win_probability", math.nan)}
            for row in self.results
        ]
        table = pa.Table.from_pylist(flat)
        table = table.rename_columns({"average_players": "average_win_probability"})
        figures = {
            "objective": self.game.objective,
            "results": self.results,
            "safe_responses": self.safe,
        }
        report = Report(self.game, figures, self.lines, self.tables | {"results": table})
        return report.warned(self.read.warnings)

    @contextmanager
    def _responding(self, whom: str) -> Iterator[None]:
        try:
            yield
        except SolverError as error:
            if not self.paired:
                raise
            self.lines.append("  against its best response: not known")
            self.read.warnings.append(f"The best response to {whom} is left out: {error}.")

    def _record(
        self, player: str, opponent: str, play: Play, effect: dict[str, Any] | None
    ) -> None:
        result = {
            "player": player,
            "opponent": opponent,
            "kl": finite(play.kl),
            "win_probability": play.win_probability,
            "lose_probability": play.lose_probability,
            "value": finite(self.game.cost(play.kl, play.lose_probability)),
            "average_players": effect,
        }
        self.results.append(result)
        who = "its best response" if player is BEST or opponent is BEST else f"the player {player}"
        self.lines.append(f"  against {who}: {outcome(play)}")
