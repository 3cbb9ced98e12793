"""Every kind of game, and every method for it. Each is imported only when it is wanted."""

from pkgutil import resolve_name
from typing import Any, NamedTuple

OBSERVER_METHODS = {
    "auto": "observer.methods.auto.method:Auto",
    "belief": "observer.methods.belief.method:BeliefMethod",
    "regret": "observer.methods.explicit.method:RegretMethod",
    "fictitious-play": "observer.methods.explicit.method:FictitiousMethod",
    "lp": "observer.methods.explicit.method:LpMethod",
}
SWARM_METHODS = OBSERVER_METHODS | {"flow": "observer.methods.flow.method:FlowMethod"}
CONCEALMENT_METHODS = dict.fromkeys(["auto", "newton"], "concealment.family:NewtonMethod")


class Kind(NamedTuple):
    family: str
    methods: dict[str, str]


KINDS = {
    "swarm": Kind("observer.family:SWARM", SWARM_METHODS),
    "observer": Kind("observer.family:TABULAR", OBSERVER_METHODS),
    "concealment": Kind("concealment.family:CONCEALMENT", CONCEALMENT_METHODS),
}


def resolve(entry: str) -> Any:
    """The object that an entry above names."""
    return resolve_name(f"feint.solver.{entry}")
