"""What a study's results owe to actions that only smoothing allows, and the answers without."""

from feint.solver.concealment.policies.play import Play
from feint.solver.concealment.results.unseen import unseen_sentences, unseen_taken
from feint.solver.concealment.studies.responses import best_player, best_safe_player


def outcome(play: Play) -> str:
    game, kl, win, lose = play.game, play.kl, play.win_probability, play.lose_probability
    weighted = "" if game.alpha is None else f", {game.objective} = {game.cost(kl, lose):.7g}"
    return f"KL {kl:.7g} nats, wins with probability {win:.7g}{weighted}"


def response_warnings(play: Play, name: str, safe: bool = False) -> list[str]:
    """Two sentences, if this best response, or best safe one, can take an unseen action."""
    game, opponent = play.game, play.opponent
    if not (taken := unseen_taken(game, play.player, None if safe else opponent)):
        return []
    seen = game.seen_only
    if safe:
        policy = best_safe_player(seen, opponent) if seen.feasible else None
    else:
        policy = best_player(seen, opponent)
    if policy is None:
        answer = f"no policy is sure to win against {'every opponent' if safe else name}"
    else:
        answer = f"that response has {outcome(Play(seen, policy, opponent))}"
    return unseen_sentences(f"The best {'safe ' * safe}response to {name} takes", taken, answer)
