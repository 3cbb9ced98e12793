"""`python -m benchmarks.fits.actors` holds what `size` counts for each Ray actor against real ones.

It samples the actors' private memory, since the libraries' pages are shared by all on a node. The
first cases are tiny games, which measure `ACTOR_BYTES`.
"""

import threading
from collections import defaultdict
from contextlib import suppress
from typing import Any

import psutil

from feint.cluster.embedded import local_ray
from feint.experiments.api import size, solve
from feint.experiments.examples.catalogue import example

_WORKERS = 4
_CASES: list[tuple[str, dict[str, Any], dict[str, Any]]] = [
    ("line", {}, {"method": "regret", "window": 2}),
    ("line", {}, {"method": "belief"}),
    ("line", {}, {"method": "flow"}),
    ("line", {"horizon": 17}, {"method": "regret", "window": 18}),  # many small memories
    ("mesh", {"horizon": 30}, {"method": "regret", "window": 4}),  # stages that share patterns
    ("mesh", {"horizon": 6, "lanes": 3, "agents": 5}, {"method": "regret", "window": 1}),
    ("terrain", {"horizon": 12, "agents": 6, "hide": 2}, {"method": "regret", "window": 2}),
    ("terrain", {"horizon": 12, "agents": 6, "hide": 2}, {"method": "belief"}),
    ("grid", {"side": 20}, {"method": "flow"}),
]


def watch(peaks: dict[int, int], done: threading.Event) -> None:
    while not done.wait(0.1):
        for child in psutil.Process().children(recursive=True):
            with suppress(psutil.Error):
                if "".join(child.cmdline()).startswith("ray::WorkerActor"):
                    memory = child.memory_info()
                    peaks[child.pid] = max(peaks[child.pid], memory.rss - memory.shared)


def measure(name: str, parameters: dict[str, Any], settings: dict[str, Any]) -> None:
    game, peaks, done = example(name, **parameters), defaultdict[int, int](int), threading.Event()
    solve(game, workers=0, max_iterations=1, **settings)  # so that no actor compiles a kernel
    threading.Thread(target=watch, args=(peaks, done)).start()
    try:
        solve(game, workers=_WORKERS, max_iterations=3, time_limit=60, **settings)
    finally:
        done.set()
    figures = size(game, workers=_WORKERS, **settings)
    print(
        f"{name} {parameters} {settings}: {sorted(round(peak / 1e6) for peak in peaks.values())} "
        f"MB, estimated at {figures['worker_bytes'] / 1e6:.0f}",
        flush=True,
    )


if __name__ == "__main__":
    with local_ray(_WORKERS):
        for case in _CASES:
            measure(*case)
