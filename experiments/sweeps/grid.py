"""The trials of a sweep: every combination of games, observers, methods and seeds."""

import copy
import hashlib
import itertools
import json
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from feint.experiments.examples.catalogue import named_game
from feint.experiments.sweeps.options import Option
from feint.experiments.sweeps.room import Room
from feint.solver.core.errors import InputError
from feint.solver.core.game import Game
from feint.solver.core.gpus import gpus
from feint.solver.core.memory import Memory
from feint.solver.core.places import FlagPlace
from feint.solver.core.settings import DEFAULT_METHOD, Settings
from feint.solver.families import make_method, method_class, with_overrides

MOST_TRIALS = 10_000
Builder = Callable[..., Game]


@dataclass
class Trial:
    """`game` is None if these values of the varied keys do not make one; `error` then says why."""

    options: Mapping[str, Option]
    game: Game | None
    settings: Settings
    error: Exception | None = None
    peak: int | None = None  # bytes of RAM that its process reached
    name: str = ""  # what tells it from the sweep's other trials

    @property
    def setup(self) -> str:
        """Its observer, method and seed, where they are not the default."""
        settings = self.settings
        window = f"window {settings.window}" * bool(settings.window)
        parts = [
            settings.memory.name if settings.memory else window,
            settings.method * (settings.method != DEFAULT_METHOD),
            f"seed {settings.seed}" * bool(settings.seed),
        ]
        return " ".join(filter(None, parts))

    @property
    def full_name(self) -> str:
        return self.called([f"{key}={option.text}" for key, option in self.options.items()], True)

    def called(self, values: Sequence[str], mark_true_game: bool) -> str:
        limited = self.settings.memory or self.settings.window
        true = mark_true_game and self.game is not None and self.game.has_observer and not limited
        return " ".join(filter(None, [*values, self.setup, "true game" * true])) or "default"

    @property
    def slug(self) -> str:
        """Its folder's name, which changes with its game but not with the names of its values."""
        name = self.full_name
        digest = _digest([name, self.settings.best_response, self.game and self.game.fingerprint])
        return f"{re.sub(r'[^A-Za-z0-9.]+', '-', name)[:60].strip('-.')}-{digest}"


@dataclass(frozen=True)
class Grid:
    """An empty list leaves a setting at its default."""

    game: Game | Builder | str
    options: Mapping[str, Sequence[Option]] = field(default_factory=dict)
    windows: Sequence[int | str] = ()
    memories: Sequence[Memory] = ()
    methods: Sequence[str] = ()
    seeds: Sequence[int | str] = ()

    def trials(self, common: Settings, room: Room) -> list[Trial]:
        """An observer game also gets a trial of the true game, unless one of its own is that."""
        observers: list[dict[str, Any]] = [{"window": window} for window in self.windows]
        observers += [{"memory": memory} for memory in self.memories]
        axes = observers or [{}], self.methods or [DEFAULT_METHOD], self.seeds or [0]
        count = math.prod(map(len, (*axes, *self.options.values())))
        if not 1 <= count <= MOST_TRIALS:
            raise InputError(f"the sweep has {count:,} trials; give from 1 to {MOST_TRIALS:,}")
        if len({memory.name for memory in self.memories}) < len(self.memories):
            raise InputError("--memory: two memories have one name; rename one")
        if common.device == "cuda":
            if common.workers or common.address:
                raise InputError(
                    "a sweep with --device cuda runs its trials one by one on this machine's GPU; "
                    "leave out --workers and --address"
                )
            gpus()
        shared = common.model_dump(exclude_unset=True) | {"workers": 0, "address": None}
        shared["threads"] = common.threads or 1

        variants = [
            Settings.read(shared | observer | {"method": method, "seed": seed}, FlagPlace(""))
            for observer, method, seed in itertools.product(*axes)
        ]
        trials: dict[str, Trial] = {}
        for chosen in itertools.product(*self.options.values()):
            options = dict(zip(self.options, chosen, strict=True))
            game, error = self._game({key: option.value for key, option in options.items()})
            own = [Trial(options, game, _suited(game, settings), error) for settings in variants]
            if game and game.has_observer and not any(_is_true_game(each, room) for each in own):
                true = Settings.read(shared | {"device": "auto"}, FlagPlace(""))
                own.append(Trial(options, game, _suited(game, true)))
            trials |= {trial.slug: trial for trial in own}
        if all(trial.game is None for trial in trials.values()):
            raise next(iter(trials.values())).error or InputError("no trial has a game")
        varied = [key for key, options in self.options.items() if len(options) > 1]
        for trial in trials.values():
            values = [f"{key}={trial.options[key].name}" for key in varied]
            trial.name = trial.called(values, bool(observers) or not varied)
        return list(trials.values())

    def _game(self, values: dict[str, Any]) -> tuple[Game | None, InputError | None]:
        if isinstance(self.game, Game):
            if values:
                raise InputError(
                    "to vary a game's keys, give its file, example:NAME or a function that builds "
                    "it, not the game"
                )
            return self.game, None
        try:
            if isinstance(self.game, str):
                return named_game(self.game, values), None
            return _built(self.game, values), None
        except InputError as error:
            return None, error


def _built(build: Builder, values: dict[str, Any]) -> Game:
    """The game from a user's function, with a note of the arguments that made it."""
    name = getattr(build, "__name__", "the function")
    try:
        game: object = build(**values)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{name} raised {type(error).__name__}: {error}") from error
    if not isinstance(game, Game):
        raise InputError(f"{name} returned {game!r:.60}, which is not a game; return one")
    return with_overrides(copy.copy(game), {**game.overrides, **values})


def _suited(game: Game | None, settings: Settings) -> Settings:
    """A sweep's `--best-response` and `--device` are only for those methods that take them."""
    if game is None:
        return settings
    others = {"best_response", "device"} - set(method_class(game, settings.method).takes)
    return settings.model_copy(update={key: getattr(Settings(), key) for key in others})


def _is_true_game(trial: Trial, room: Room) -> bool:
    """Whether it will bound the true game: a tree may be too large."""
    settings = trial.settings
    if trial.game is None or settings.memory or settings.window not in (None, "full"):
        return False
    settings = room.planned(trial.game, settings)
    try:
        return bool(make_method(trial.game, settings).size.figures["bytes"] <= settings.ram)
    except InputError:
        return False


def identity(trials: Sequence[Trial]) -> str:
    """The same for the same command, as long as its games are the same."""
    return _digest(sorted(trial.slug for trial in trials))


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]
