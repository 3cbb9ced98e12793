"""The trials of a sweep: every combination of games, observers, methods and seeds."""

import hashlib
import itertools
import json
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from feint.experiments.examples.catalogue import named_game
from feint.solver.core.errors import InputError
from feint.solver.core.game import Game
from feint.solver.core.memory import Memory
from feint.solver.core.places import FlagPlace
from feint.solver.core.settings import DEFAULT_METHOD, Settings
from feint.solver.families import make_method, method_class

MOST_TRIALS = 10_000


@dataclass
class Trial:
    """`game` is None if these values of the varied keys do not make one; `error` then says why."""

    values: Mapping[str, str]
    game: Game | None
    settings: Settings
    error: Exception | None = None
    peak: int | None = None  # bytes of RAM that its process reached

    @property
    def name(self) -> str:
        settings = self.settings
        observer = (
            settings.memory.name
            if settings.memory
            else settings.window and f"window {settings.window}"
        )
        parts = [f"{key}={value}" for key, value in self.values.items()] + [observer or ""]
        parts += [
            settings.method * (settings.method != DEFAULT_METHOD),
            f"seed {settings.seed}" * bool(settings.seed),
        ]
        default = "true game" if self.game and self.game.has_observer and not observer else ""
        return " ".join(filter(None, [*parts, default])) or "default"

    @property
    def slug(self) -> str:
        """Its folder's name, which changes with its game."""
        digest = _digest(
            [self.name, self.settings.best_response, self.game and self.game.fingerprint]
        )
        return f"{re.sub(r'[^A-Za-z0-9.]+', '-', self.name)[:60].strip('-.')}-{digest}"


@dataclass(frozen=True)
class Grid:
    """An empty list leaves a setting at its default."""

    game: Game | str
    values: Mapping[str, Sequence[Any]] = field(default_factory=dict)
    windows: Sequence[int | str] = ()
    memories: Sequence[Memory] = ()
    methods: Sequence[str] = ()
    seeds: Sequence[int | str] = ()

    def trials(self, common: Settings) -> list[Trial]:
        """An observer game also gets a trial of the true game, unless one of its own is that."""
        observers: list[dict[str, Any]] = [{"window": window} for window in self.windows]
        observers += [{"memory": memory} for memory in self.memories]
        axes = observers or [{}], self.methods or [DEFAULT_METHOD], self.seeds or [0]
        count = math.prod(map(len, (*axes, *self.values.values())))
        if not 1 <= count <= MOST_TRIALS:
            raise InputError(f"the sweep has {count:,} trials; give from 1 to {MOST_TRIALS:,}")
        if len({memory.name for memory in self.memories}) < len(self.memories):
            raise InputError("--memory: two memories have one name; rename one")
        shared = common.model_dump(exclude_unset=True) | {"workers": 0, "address": None}
        shared["threads"] = common.threads or 1

        variants = [
            Settings.read(shared | observer | {"method": method, "seed": seed}, FlagPlace(""))
            for observer, method, seed in itertools.product(*axes)
        ]
        trials: dict[str, Trial] = {}
        for chosen in itertools.product(*self.values.values()):
            values = dict(zip(self.values, chosen, strict=True))
            texts = {key: v if isinstance(v, str) else json.dumps(v) for key, v in values.items()}
            game, error = self._game(values)
            own = [Trial(texts, game, _suited(game, settings), error) for settings in variants]
            if game and game.has_observer and not any(map(_is_true_game, own)):
                true = Settings.read(shared, FlagPlace(""))
                own.append(Trial(texts, game, _suited(game, true)))
            trials |= {trial.name: trial for trial in own}
        if all(trial.game is None for trial in trials.values()):
            raise next(iter(trials.values())).error or InputError("no trial has a game")
        return list(trials.values())

    def _game(self, values: dict[str, Any]) -> tuple[Game | None, InputError | None]:
        if isinstance(self.game, Game):
            if values:
                raise InputError(
                    "to vary a game's keys, give its file or example:NAME, not the game"
                )
            return self.game, None
        try:
            return named_game(self.game, values), None
        except InputError as error:
            return None, error


def _suited(game: Game | None, settings: Settings) -> Settings:
    """A sweep's `--best-response` is only for those of its methods that take it."""
    if game is None or "best_response" in method_class(game, settings.method).takes:
        return settings
    return settings.model_copy(update={"best_response": Settings().best_response})


def _is_true_game(trial: Trial) -> bool:
    """Whether it will bound the true game: a tree may be too large."""
    settings = trial.settings
    if trial.game is None or settings.memory or settings.window not in (None, "full"):
        return False
    try:
        return bool(make_method(trial.game, settings).size.figures["bytes"] <= settings.ram)
    except InputError:
        return False


def identity(trials: Sequence[Trial]) -> str:
    """The same for the same command, as long as its games are the same."""
    return _digest(sorted(trial.slug for trial in trials))


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]
