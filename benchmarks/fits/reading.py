"""Measures `READING` in solver/core/places.py and `PER_CELL` in solver/files/sheets.py.

Run `python -m benchmarks.fits.reading`. Each game is loaded in a process of its own, and counted
above a tiny one. Files are written tersely, since that costs most for each byte. A format's rates
should cover its worst line. Chains in tables cost less for each byte when ROWS is a million.
"""

import json
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import networkx as nx
import numpy as np
import pandas as pd

import feint.solver.concealment.family
import feint.solver.observer.family  # noqa: F401  (so that no load is timed with its imports)
from feint.solver.core import places
from feint.solver.core.budget import Budget
from feint.solver.families import load
from feint.solver.files import sheets

ROWS = 100_000
TABLES = ["yaml", "lists.yaml", "json", "lists.json", "csv", "parquet"]
GRAPHS = ["gml", "graphml", "links.json"]


def game(shape: str, rows: int) -> tuple[dict[str, Any], str, list[dict[str, Any]]]:
    """A game's keys, and the key and rows of its long table."""
    side = round(rows**0.5)
    pairs = [divmod(n, side) for n in range(side**2)]
    if shape == "wide":
        average = {"s": dict.fromkeys(range(side), 1 / side)}
        keys = {"kind": "concealment", "initial": "s", "winning": "w", "average": average}
        steps = [{"from": "s", "player": a, "opponent": b, "to": "w"} for a, b in pairs]
        return keys, "transitions", steps
    pairs = [(n, n + 1) for n in range(rows)] if shape == "chain" else pairs
    keys = {"kind": "swarm", "agents": 1, "horizon": 1, "start": 0, "wait": False}
    return keys, "edges", [{"from": a, "to": b} for a, b in pairs]


def write(folder: Path, shape: str, form: str, count: int) -> tuple[Path, Path, int]:
    """The game's file, the file that holds its rows, and their cells."""
    keys, key, rows = game(shape, count)
    main, path = folder / "game.json", folder / f"rows.{form}"
    if form in GRAPHS:
        graph = nx.DiGraph(tuple(row.values()) for row in rows)
        if form == "links.json":
            path.write_text(json.dumps(nx.node_link_data(graph), separators=",:"))
        else:
            lines = nx.generate_gml(graph) if form == "gml" else nx.generate_graphml(graph)
            path.write_text("\n".join(map(str.strip, lines)))
        main.write_text(json.dumps(keys | {"graph": path.name}))
    elif form in ("csv", "parquet"):
        getattr(pd.DataFrame(rows), f"to_{form}")(path, index=False)
        main.write_text(json.dumps(keys | {key: path.name}))
    else:
        keys[key] = [list(row.values()) for row in rows] if "lists" in form else rows
        plain = json.dumps(keys).replace('"', "").replace("}, ", "},\n")
        (main := path).write_text(plain if "yaml" in form else json.dumps(keys, separators=",:"))
    return main, path, len(rows) * len(rows[0])


def measure(main: Path) -> tuple[float, float]:
    """The most CPU seconds and bytes by which a load ever runs ahead of its other forecasts."""
    began, unit = time.process_time(), 1 if sys.platform == "darwin" else 1024
    forecast, ahead = np.zeros(2), []

    class Watched(Budget):
        def require(self, work: str, seconds: float, ram: float = 0) -> None:
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
            ahead.append(np.array([time.process_time() - began, peak]) - forecast)
            ram += sum(self.held)
            forecast[:] = forecast[0] + seconds, max(forecast[1], ram)

    places.READING.clear()
    sheets.PER_CELL = 0, 0
    with (budget := Watched()).in_force():
        load(main)
    budget.require("the end", 0)
    return tuple(np.max(ahead, axis=0))


def main() -> None:
    cases = [(form, shape) for form in TABLES + GRAPHS for shape in ("chain", "dense")]
    pool = multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1)
    with pool, tempfile.TemporaryDirectory() as folder:
        for form, shape in cases + [(form, "wide") for form in ("yaml", "json", "csv", "parquet")]:
            found = []
            for count in (4, ROWS):
                file, path, cells = pool.apply(write, (Path(folder), shape, form, count))
                found.append(pool.apply(measure, (file,)))
            seconds, ram = np.subtract(found[1], found[0])
            size, unit = (cells, "cell") if form == "parquet" else (path.stat().st_size, "byte")
            print(f"{form}, {shape}: {seconds / size:.1e} s and {ram / size:.0f} bytes a {unit}")


if __name__ == "__main__":
    main()
