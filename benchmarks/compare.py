"""`python -m benchmarks.compare OLD NEW` times a short form of each benchmark on two checkouts.

A process for each checkout runs the rows in turns, so that a slow spell of the machine falls on
both, and the least CPU time of each counts. The rows use only the public functions and commands.
"""

import os
import resource
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import typer

import feint

_SERVE = "--serve"  # how this file is run for one checkout
_LONG = 1.0  # seconds, above which one turn is enough unless the row seems slower
SLOWER = 1.1  # the ratio above which a row fails
_TERRAIN = Path(__file__).resolve().parent.parent / "tests/games/terrain-h20-n4.yaml"
_FEINT = "-c", "from feint.experiments.cli import main; main()"
_TINY = *_FEINT, "solve", "example:mesh", "--set=horizon=2", "--window=2"

Row = Callable[[], float]  # gives its seconds


def _cpu(action: Callable[..., object], *arguments: Any, **keywords: Any) -> Row:
    """A row that counts the CPU time of all threads, and of the processes that they wait for."""

    def used() -> float:
        both = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in both)

    def row() -> float:
        began = used()
        action(*arguments, **keywords)
        return used() - began

    return row


def _game(name: str) -> Any:
    """Such as `mesh horizon=4`. `large` is the large swarm game."""
    name, *parameters = name.split()
    if name == "large":
        return feint.load(_TERRAIN)
    return feint.example(name, **dict(parameter.split("=") for parameter in parameters))


def _solve(game: str, **settings: Any) -> Any:
    return feint.solve(_game(game), **{"threads": 1} | settings)


def _python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], capture_output=True, check=True)


def _on_actors() -> float:
    """Wall-clock seconds, since Ray's processes are not children of this one."""
    settings = {"method": "regret", "window": 3, "max_iterations": 60, "workers": 2}
    return float(_solve("large", **settings).solve_seconds)


def _read_table() -> None:
    if not (file := Path("edges.csv")).exists():
        rows = (f"n{i // 2},n{i // 2 + 1},{i % 7}\n" for i in range(100_000))
        file.write_text("from,to,cost\n" + "".join(rows))
    feint.swarm_game(agents=1, edges=file, horizon=2, start="n0")


_SOLVES: list[tuple[str, str, dict[str, Any]]] = [
    ("highs", "mesh horizon=4", {"window": "full"}),
    ("highs", "line horizon=14", {"window": "full"}),
    ("highs", "mesh horizon=20", {"window": 2}),
    ("highs", "large", {"window": 2}),
    ("concealment", "pursuit distance=80", {"gap": 1e-6}),
    ("iteration", "large", {"method": "regret", "window": 3, "max_iterations": 60}),
    ("iteration", "large", {"method": "regret", "window": 3, "max_iterations": 60, "threads": 2}),
    ("horizon", "mesh horizon=1000", {"method": "regret", "window": 2, "max_iterations": 40}),
    ("belief", "mesh horizon=10", {}),
    ("belief", "large", {"method": "belief", "max_iterations": 2}),
    ("belief", "line horizon=100", {"gap": 1e-6}),
    ("auto", "mesh horizon=4", {}),
    ("auto", "mesh horizon=20", {"window": 2, "gap": 1e-8}),
    ("auto", "mesh horizon=10", {"window": 2, "method": "lp"}),
    ("auto", "mesh horizon=20", {"window": 2, "method": "fictitious-play", "max_iterations": 999}),
]
_AROUND: dict[str, dict[str, Any]] = {
    "terrain horizon=60": {"window": 2, "method": "regret", "max_iterations": 20},
    "line horizon=14": {"window": "full"},
    "mesh horizon=20": {"method": "belief", "max_iterations": 2},
    "pursuit distance=40": {},
}


def _write(game: str) -> Path:
    return Path(_solve(game, out=Path(tempfile.mkdtemp(dir="."), "run"), **_AROUND[game]).run)


_stored = cache(_write)


def _on_run(command: Callable[[Path], object], game: str) -> float:
    return _cpu(command, _stored(game))()


def _verify(run: Path) -> None:
    feint.open_run(run).verify()


def _rows() -> dict[str, Row]:
    rows = {}
    for part, game, settings in _SOLVES:
        name = ", ".join([game, *(f"{key} {value}" for key, value in settings.items())])
        rows[f"{part}: {name}"] = _cpu(_solve, game, **settings)
    for game in _AROUND:
        rows[f"around: {game}, solve and write"] = _cpu(_write, game)
        for command in (_verify, feint.show, feint.simulate, feint.report):
            rows[f"around: {game}, {command.__name__.strip('_')}"] = partial(_on_run, command, game)
    return rows | {
        "memory: size, window 4": _cpu(lambda: feint.size(_game("large"), window=4)),
        "files: 100,000 edges from CSV": _cpu(_read_table),
        "workers: two actors, wall-clock": _on_actors,
        "start: import feint": _cpu(_python, "-c", "import feint"),
        "start: feint --help": _cpu(_python, *_FEINT, "--help"),
        "start: a tiny solve": _cpu(_python, *_TINY, "--no-track"),
        "start: a tiny solve, tracked": _cpu(_python, *_TINY),
    }


def _serve() -> None:
    """Run each row that stdin names, and answer with its seconds."""
    rows, answers = _rows(), os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever the rows print is no answer
    for game, settings in (("mesh", {"window": 2}), ("mesh", {"method": "belief"}), ("cyber", {})):
        _solve(game, **settings).verify()  # which loads the kernels
    for name in sys.stdin:
        print(rows[name.strip()](), file=answers, flush=True)


@contextmanager
def _timer(checkout: Path) -> Iterator[Callable[[str], float]]:
    """A function that times a row in this checkout's process."""
    environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
    environment.pop("MLFLOW_TRACKING_URI", None)
    command = [sys.executable, "-P", str(Path(__file__).resolve()), _SERVE]
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=environment, **pipes) as process,
    ):

        def seconds(name: str) -> float:
            assert process.stdin and process.stdout
            print(name, file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise RuntimeError(f"{name!r} failed in {checkout}")
            return float(answer)

        yield seconds


def main(
    old: Annotated[Path, typer.Argument(help="A checkout, with its kernels compiled.")],
    new: Annotated[Path, typer.Argument(help="Another.")] = Path(),
    only: Annotated[str, typer.Option(help="Only the rows whose names hold this text.")] = "",
    turns: Annotated[int, typer.Option(min=1, help="The most turns that a row gets.")] = 5,
) -> None:
    """Print each row's old and new seconds. The status is 1 if any is over 10% slower."""
    for checkout in (old, new):
        if not (checkout / "feint/__init__.py").is_file():
            raise typer.BadParameter(f"{checkout} is not a checkout of feint")
    if not (names := [name for name in _rows() if only in name]):
        raise typer.BadParameter(f"no row's name holds {only!r}")
    ratios = []
    with _timer(old) as time_old, _timer(new) as time_new:
        for name in names:
            times: list[tuple[float, float]] = []
            for turn in range(turns):
                times.append((time_old(name), time_new(name)))
                before, after = map(min, zip(*times, strict=True))
                if after <= SLOWER * before and (turn or before > _LONG):
                    break
            ratios.append(after / before)
            mark = "SLOWER" if ratios[-1] > SLOWER else ""
            print(f"{before:7.3f} {after:7.3f} {ratios[-1]:5.2f} {mark:6} {name}", flush=True)
    print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {max(ratios):.2f}")
    raise typer.Exit(max(ratios) > SLOWER)


if __name__ == "__main__":
    if sys.argv[1:] == [_SERVE]:
        _serve()
    else:
        typer.run(main)
