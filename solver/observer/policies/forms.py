"""The forms that a stored policy may have. A run's result names that of each side."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar

from feint.solver.core.errors import VerificationError
from feint.solver.core.loop import Bounds
from feint.solver.core.result import Tables
from feint.solver.observer.model import ObserverGame
from feint.solver.observer.policies.controller import ControllerObserver, ControllerSwarm
from feint.solver.observer.policies.cuts import CutsObserver
from feint.solver.observer.policies.flow import FlowSwarm
from feint.solver.observer.policies.memory import MemoryObserver, MemorySwarm
from feint.solver.observer.policies.pair import CONTROLLER_FORM, CUTS_FORM, FLOW_FORM, MEMORY_FORM
from feint.solver.observer.policies.policy import StoredObserver, StoredRun, StoredSwarm

_Policy = TypeVar("_Policy")
_Forms = Mapping[str, Callable[[StoredRun], _Policy]]

SWARM_FORMS: _Forms[StoredSwarm] = {
    MEMORY_FORM: MemorySwarm,
    CONTROLLER_FORM: ControllerSwarm,
    FLOW_FORM: FlowSwarm,
}
OBSERVER_FORMS: _Forms[StoredObserver] = {
    MEMORY_FORM: MemoryObserver,
    CONTROLLER_FORM: ControllerObserver,
    CUTS_FORM: CutsObserver,
}


class StoredPair(NamedTuple):
    swarm: StoredSwarm
    observer: StoredObserver


def stored_pair(game: ObserverGame, facts: Mapping[str, Any], tables: Tables) -> StoredPair:
    """A run's two policies, from the fields of its result and its tables."""
    run = StoredRun(game, facts, tables)
    return StoredPair(_read(run, "swarm", SWARM_FORMS), _read(run, "observer", OBSERVER_FORMS))


def _read(run: StoredRun, side: str, forms: _Forms[_Policy]) -> _Policy:
    named = run.facts.get("forms")
    form = str(named.get(side) if isinstance(named, dict) else None)
    if form not in forms:
        raise VerificationError(
            f"the {side}'s policy has the form {form!r}, and this feint reads {', '.join(forms)}"
        )
    if run.recall.limited and form != MEMORY_FORM:
        raise VerificationError(f"a policy in the form {form!r} is not limited to {run.recall}")
    return forms[form](run)


def verify(game: ObserverGame, facts: Mapping[str, Any], tables: Tables) -> Bounds:
    """The bounds that stored policies prove, for the observer that the result names."""
    swarm, observer = stored_pair(game, facts, tables)
    return Bounds(swarm.verify(), observer.verify())
