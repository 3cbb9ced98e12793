"""feint solves games of deception and concealment, and proves how good each answer is.

    solution = feint.solve(feint.load("ridge.yaml"), window=2)

Each name is imported when it is first used, so importing feint loads no numerical library.
"""

import ast
import importlib
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from feint.experiments.api import log as log
    from feint.experiments.api import resume as resume
    from feint.experiments.api import size as size
    from feint.experiments.api import solve as solve
    from feint.experiments.examples.catalogue import example as example
    from feint.experiments.papers.reproduce import reproduce as reproduce
    from feint.experiments.reports.export import export as export
    from feint.experiments.reports.report import Page as Page
    from feint.experiments.reports.report import report as report
    from feint.experiments.reports.show import Overview as Overview
    from feint.experiments.reports.show import show as show
    from feint.experiments.reports.simulate import Simulation as Simulation
    from feint.experiments.reports.simulate import simulate as simulate
    from feint.experiments.runs.concealment_solution import (
        ConcealmentSolution as ConcealmentSolution,
    )
    from feint.experiments.runs.kinds import open_run as open_run
    from feint.experiments.runs.observer_solution import ObserverSolution as ObserverSolution
    from feint.experiments.runs.solution import Solution as Solution
    from feint.experiments.sensors.place import place as place
    from feint.experiments.sensors.plan import SensorPlan as SensorPlan
    from feint.experiments.studies.detect import Detection as Detection
    from feint.experiments.studies.detect import detect as detect
    from feint.experiments.studies.evaluate import evaluate as evaluate
    from feint.experiments.studies.learn import learn as learn
    from feint.experiments.studies.report import Report as Report
    from feint.experiments.sweeps.sweep import Sweep as Sweep
    from feint.experiments.sweeps.sweep import sweep as sweep
    from feint.solver.concealment.game.builders import concealment_game as concealment_game
    from feint.solver.concealment.game.builders import (
        concealment_game_from_arrays as concealment_game_from_arrays,
    )
    from feint.solver.concealment.game.builders import (
        concealment_game_from_functions as concealment_game_from_functions,
    )
    from feint.solver.core.errors import FeintError as FeintError
    from feint.solver.core.errors import InputError as InputError
    from feint.solver.core.errors import SolverError as SolverError
    from feint.solver.core.errors import TooLargeError as TooLargeError
    from feint.solver.core.errors import VerificationError as VerificationError
    from feint.solver.core.game import Game as Game
    from feint.solver.core.loop import Status as Status
    from feint.solver.core.memory import Memory as Memory
    from feint.solver.families import load as load
    from feint.solver.json_schema import json_schema as json_schema
    from feint.solver.observer.builders import observer_game as observer_game
    from feint.solver.observer.builders import (
        observer_game_from_arrays as observer_game_from_arrays,
    )
    from feint.solver.observer.builders import (
        observer_game_from_functions as observer_game_from_functions,
    )
    from feint.solver.observer.swarm.game import swarm_game as swarm_game
else:
    _HOMES = {  # the module of each name, as the imports above give it
        node.names[0].asname: node.module
        for node in ast.walk(ast.parse(Path(__file__).read_bytes()))
        if isinstance(node, ast.ImportFrom) and node.names[0].asname
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'feint' has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
