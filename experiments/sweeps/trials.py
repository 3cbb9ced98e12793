"""Running a sweep's trials. Each is a run folder that is prepared here and resumed by a task."""

import resource
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from feint.experiments.examples.catalogue import example
from feint.experiments.runs.display import Display
from feint.experiments.runs.signals import Signals
from feint.experiments.runs.solve import Output, execute, go_on, prepare
from feint.experiments.sweeps.grid import Trial
from feint.experiments.sweeps.room import Room
from feint.solver.core.errors import FeintError
from feint.solver.core.resources import cores
from feint.solver.core.settings import Settings
from feint.solver.core.units import IDLE_BYTES
from feint.solver.registry import KINDS, resolve
from feint.tracking.folder.atomic import replacing
from feint.tracking.folder.claims import MANIFEST
from feint.tracking.folder.manifest import Manifest
from feint.tracking.folder.run import RunFolder

_SLIGHT = 10_000_000  # bytes: such a game leaves no mark on a process's peak, so others may follow
_FEW_SECONDS, _BYTES_PER_SECOND = 15.0, 2_000_000  # a rule of thumb; a larger game gets longer
_Files = dict[str, bytes]
_loaded: set[tuple[str, bool]] = set()  # the methods whose kernels this process has


def run_trials(
    trials: Sequence[Trial], root: Path, common: Settings, room: Room, signals: Signals
) -> Iterator[Trial]:
    """Yield each trial when it is done with, or found to be. A failure is kept in its `error`."""
    pending, on_gpu = [], common.device == "cuda"
    for trial in trials:
        if signals.received:
            return
        try:
            if trial.game is not None and _needs_work(trial, root / trial.slug, room):
                trial.settings = _timed(trial.settings, RunFolder.open(root / trial.slug).manifest)
                pending.append(trial)
                continue
        except FeintError as error:
            trial.error = error
        yield trial
    if common.workers == 0 or on_gpu or not pending:
        yield from _run_here(pending, root, signals)
    else:
        yield from _run_on_ray(pending, root, common, signals)


def _needs_work(trial: Trial, path: Path, room: Room) -> bool:
    assert trial.game is not None
    prepare(trial.game, room.planned(trial.game, trial.settings), path)
    folder, settings = RunFolder.open(path), trial.settings
    manifest, result = folder.manifest, folder.manifest.result
    if not (result and (point := folder.last_point())) or trial.game.work_left(folder.facts()):
        return True
    if earned := trial.game.stopping(settings.gap).closed(point):
        return result.status != earned
    if result.status == "stalled":  # only more memory could help
        return bool(settings.max_ram != manifest.asked.get("max_ram"))
    if result.status == "iteration_limit" and manifest.settings["max_iterations"] is not None:
        return settings.max_iterations is None or settings.max_iterations > result.iterations
    return True


def _timed(settings: Settings, manifest: Manifest) -> Settings:
    """A method that seldom closes its gap gains little after its first seconds: so it gets few."""
    method = resolve(KINDS[manifest.kind].methods[manifest.settings["method"]])
    if settings.time_limit is not None or not method.leaves_gap:
        return settings
    seconds = _FEW_SECONDS + manifest.size["bytes"] // _BYTES_PER_SECOND
    return settings.model_copy(update={"time_limit": min(seconds, settings.seconds)})


def _changes(settings: Settings) -> Settings:
    """What a trial's run takes from this command rather than from its folder."""
    keys = "gap", "time_limit", "max_iterations", "threads", "max_ram", "checkpoint_every"
    return Settings(**{key: getattr(settings, key) for key in (*keys, "device")})


def _resume(path: Path, changes: Settings, signals: Signals) -> None:
    """A tiny game first loads the method's kernels, which would else count in the trial's time."""
    manifest = RunFolder.open(path).manifest
    method, limited = manifest.settings["method"], manifest.settings["window"] not in (None, "full")
    if (method, limited) not in _loaded:
        _loaded.add((method, limited))
        game = example(resolve(KINDS[manifest.kind].family).example)
        tiny = {"method": method, "max_iterations": 20} | ({"window": 1} if limited else {})
        execute(game, Settings.model_validate(tiny), Output(), Display(), signals)
    go_on(path, changes, None, Display(), signals)


def _run_here(trials: Sequence[Trial], root: Path, signals: Signals) -> Iterator[Trial]:
    for trial in (trial for trial in trials if not signals.received):
        try:
            _resume(root / trial.slug, _changes(trial.settings), signals)
        except (FeintError, MemoryError) as error:
            trial.error = error
        yield trial


def _run_on_ray(
    trials: list[Trial], root: Path, common: Settings, signals: Signals
) -> Iterator[Trial]:
    from feint.cluster import embedded, resources, tasks

    def needs(trial: Trial) -> int:
        return int(RunFolder.open(root / trial.slug).manifest.size["bytes"]) + IDLE_BYTES

    def arguments(trial: Trial) -> tuple[Path, _Files | None, Settings]:
        path = (root / trial.slug).resolve()
        spread = common.address or len(resources.nodes()) > 1
        return path, _pack(path) if spread else None, _changes(trial.settings)

    threads = common.threads or 1
    trials.sort(key=needs, reverse=True)
    at_once = common.workers or max(cores() // threads, 1)
    ram = common.ram + IDLE_BYTES * min(at_once, len(trials))
    with embedded.local_ray(min(at_once, len(trials)) * threads, ram):  # unless one is joined
        calls = [
            tasks.Call(partial(arguments, trial), threads, room, room > IDLE_BYTES + _SLIGHT)
            for trial, room in zip(trials, map(needs, trials), strict=True)
        ]
        for index, result in tasks.run_calls(_task, calls, common.workers, signals.came):
            trial = trials[index]
            if not isinstance(result, BaseException):
                trial.peak, files = result
                _unpack(files, root / trial.slug)
            elif isinstance(result, Exception) and not signals.received:
                trial.error = result
            yield trial


def _task(path: Path, files: _Files | None, changes: Settings) -> tuple[int, _Files]:
    """Resume a run. On a node that does not see its folder, the files travel both ways."""
    with ExitStack() as stack:
        away = files is not None and not _holds(path, files)
        if files is not None and away:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            _unpack(files, path)
        _resume(path, changes, Signals())
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak * (1 if sys.platform == "darwin" else 1024), _pack(path) if away else {}


def _holds(path: Path, files: _Files) -> bool:
    return (path / MANIFEST).is_file() and (path / MANIFEST).read_bytes() == files[MANIFEST]


def _pack(path: Path) -> _Files:
    folder = RunFolder.open(path)
    files = filter(Path.exists, [*folder.files(), folder.checkpoints.latest])
    return {str(file.relative_to(path)): file.read_bytes() for file in files}


def _unpack(files: _Files, path: Path) -> None:
    for name in sorted(files, key=lambda name: name == MANIFEST):  # the manifest last
        (path / name).parent.mkdir(exist_ok=True)
        with replacing(path / name) as file:
            file.write(files[name])
