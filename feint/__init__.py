"""feint solves games of deception and concealment, and proves how good each answer is.

    solution = feint.solve(feint.load("ridge.yaml"), window=2)

Each name is imported when it is first used, so importing feint loads no numerical library.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feint.experiments.answers.export import export as export
    from feint.experiments.answers.report import Page as Page
    from feint.experiments.answers.report import report as report
    from feint.experiments.answers.show import Overview as Overview
    from feint.experiments.answers.show import show as show
    from feint.experiments.answers.simulate import Simulation as Simulation
    from feint.experiments.answers.simulate import simulate as simulate
    from feint.experiments.concealment.detect import Detection as Detection
    from feint.experiments.concealment.detect import detect as detect
    from feint.experiments.concealment.evaluate import evaluate as evaluate
    from feint.experiments.concealment.learn import learn as learn
    from feint.experiments.concealment.report import Report as Report
    from feint.experiments.concealment.solution import ConcealmentSolution as ConcealmentSolution
    from feint.experiments.examples import example as example
    from feint.experiments.kinds import open_run as open_run
    from feint.experiments.observer import ObserverSolution as ObserverSolution
    from feint.experiments.papers.reproduce import reproduce as reproduce
    from feint.experiments.run import log as log
    from feint.experiments.run import resume as resume
    from feint.experiments.run import size as size
    from feint.experiments.run import solve as solve
    from feint.experiments.solution import Solution as Solution
    from feint.experiments.sweep import Sweep as Sweep
    from feint.experiments.sweep import sweep as sweep
    from feint.solver.concealment.builders import concealment_game as concealment_game
    from feint.solver.concealment.builders import (
        concealment_game_from_arrays as concealment_game_from_arrays,
    )
    from feint.solver.concealment.builders import (
        concealment_game_from_functions as concealment_game_from_functions,
    )
    from feint.solver.errors import FeintError as FeintError
    from feint.solver.errors import InputError as InputError
    from feint.solver.errors import SolverError as SolverError
    from feint.solver.errors import TooLargeError as TooLargeError
    from feint.solver.errors import VerificationError as VerificationError
    from feint.solver.families import load as load
    from feint.solver.game import Game as Game
    from feint.solver.json_schema import json_schema as json_schema
    from feint.solver.loop import Status as Status
    from feint.solver.observer.builders import observer_game as observer_game
    from feint.solver.observer.builders import (
        observer_game_from_arrays as observer_game_from_arrays,
    )
    from feint.solver.observer.builders import (
        observer_game_from_functions as observer_game_from_functions,
    )
    from feint.solver.observer.memory import Memory as Memory
    from feint.solver.swarm.game import swarm_game as swarm_game

_MODULES = {
    "experiments.answers.export": ["export"],
    "experiments.answers.report": ["Page", "report"],
    "experiments.answers.show": ["Overview", "show"],
    "experiments.answers.simulate": ["Simulation", "simulate"],
    "experiments.papers.reproduce": ["reproduce"],
    "solver.json_schema": ["json_schema"],
    "experiments.concealment.detect": ["Detection", "detect"],
    "experiments.concealment.evaluate": ["evaluate"],
    "experiments.concealment.learn": ["learn"],
    "experiments.concealment.report": ["Report"],
    "experiments.concealment.solution": ["ConcealmentSolution"],
    "solver.concealment.builders": [
        "concealment_game",
        "concealment_game_from_arrays",
        "concealment_game_from_functions",
    ],
    "experiments.examples": ["example"],
    "experiments.run": ["log", "resume", "size", "solve"],
    "experiments.sweep": ["Sweep", "sweep"],
    "experiments.kinds": ["open_run"],
    "experiments.observer": ["ObserverSolution"],
    "experiments.solution": ["Solution"],
    "solver.errors": [
        "FeintError",
        "InputError",
        "SolverError",
        "TooLargeError",
        "VerificationError",
    ],
    "solver.families": ["load"],
    "solver.game": ["Game"],
    "solver.loop": ["Status"],
    "solver.observer.builders": [
        "observer_game",
        "observer_game_from_arrays",
        "observer_game_from_functions",
    ],
    "solver.observer.memory": ["Memory"],
    "solver.swarm.game": ["swarm_game"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

if not TYPE_CHECKING:
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'feint' has no attribute {name!r}")
        return getattr(importlib.import_module(f"feint.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
