"""The identity paper's §7: detecting a hostile client, and an evader that hides and learns."""

from itertools import product
from typing import Any

import pyarrow as pa
from matplotlib.figure import Figure

from feint.experiments.api import solve
from feint.experiments.examples.catalogue import example
from feint.experiments.papers.findings import Effort, Reproduction, verdict
from feint.experiments.reports.pages import Section
from feint.experiments.studies.detect import detect
from feint.experiments.studies.learn import learn

PAIRS = {
    "equilibrium client, equilibrium server": ("equilibrium", "equilibrium"),
    "equilibrium client, uniform server": ("equilibrium", "uniform"),
    "greedy client, equilibrium server": ("prefer:request", "equilibrium"),
}
ACTIONS = ("stay", "x", "2x", "y", "2y", "-y", "-2y")  # both columns for -x and -2x are all 0
TABLE_1 = {
    "(2,0,C,C)": (0, 0.41, 0.23, 0.12, 0.06, 0.12, 0.06),
    "(1,0,C,C)": (0, 0.31, 0.33, 0.09, 0.09, 0.09, 0.09),
    "(1,0,O,C)": (0, 0.62, 0, 0.19, 0, 0.19, 0),
    "(1,0,O,O)": (0.74, 0.16, 0, 0.05, 0, 0.05, 0),
}


def figure_1(effort: Effort) -> Reproduction:
    solution, samples = solve(example("cyber"), gap=1e-8), 50_000 if effort.quick else 2_000_000
    figure, rows = Figure(figsize=(7, 5.5), layout="constrained"), list[dict[str, Any]]()
    axes = figure.subplots()
    for colour, (name, (player, opponent)) in enumerate(PAIRS.items()):
        found = detect(
            solution,
            player=player,
            opponent=opponent,
            runs=[1, 2],
            samples=samples,
            seed=effort.seed,
        )
        for test, style in zip(found["tests"], ("-", "--"), strict=True):
            runs, roc = test["runs"], found.tables["roc"]
            curve = roc.filter(roc["runs"].to_numpy() == runs)
            label = f"{name}, {runs} run{'s' * (runs > 1)}"
            rates = curve["false_positive_rate"], curve["detection_rate"]
            axes.plot(*rates, style, color=f"C{colour}", label=label)
            rows.append(
                {"policies": name} | {key: test[key] for key in ("runs", "auc", "auc_ci95")}
            )
    axes.set(xlabel="false-positive rate", ylabel="true-positive rate")
    axes.legend(loc="lower right", fontsize=9)
    auc = [row["auc"] for row in rows]
    words = [
        verdict(
            auc[0] > auc[2],
            "the equilibrium server detects better than the uniform one",
            f"the AUC for one run is {auc[0]:.4f} against {auc[2]:.4f}",
        ),
        verdict(
            auc[0] < auc[4],
            "the equilibrium client is detected less than the greedy one",
            f"it is {auc[0]:.4f} against {auc[4]:.4f}",
        ),
        verdict(
            all(one < two for one, two in zip(auc[::2], auc[1::2], strict=True)),
            "a second run improves detection",
            f"at the equilibrium it takes the AUC to {auc[1]:.4f}",
        ),
        "The paper prints curves and no numbers. As its text says, and unlike its Table A.3, the "
        "server cannot reject a request twice.",
    ]
    series = {
        f"auc {name}".replace(",", ""): auc[2 * i : 2 * i + 2] for i, name in enumerate(PAIRS)
    }
    title = "Identity paper, Figure 1: ROC curves for hostile clients"
    table = pa.Table.from_pylist(rows)
    return Reproduction(Section(title, words, "identity-figure-1", figure, table), series)


def table_1(effort: Effort) -> Reproduction:
    policy = solve(example("pursuit"), gap=1e-9).tables["player_policy"]
    chance = {(row["state"], row["action"]): row["p"] for row in policy.to_pylist()}
    rows, words, series = [], [], dict[str, list[float]]()
    for state, published in TABLE_1.items():
        ours = [round(chance.get((state, action), 0.0), 3) for action in ACTIONS]
        for source, odds in (("published", published), ("feint", ours)):
            rows.append({"state": state, "source": source} | dict(zip(ACTIONS, odds, strict=True)))
        off = max(abs(p - q) for p, q in zip(published, ours, strict=True))
        series.setdefault("largest difference", []).append(off)
        words.append(
            f"Agrees: the row {state} matches to the two digits printed."
            if off <= 0.005 + 1e-12
            else f"Differs: the row {state} is off by up to {off:.3f}."
        )
    words.append(
        "The paper leaves some rules open. Here both move at once, swapping places is not capture, "
        "and both intersections are redrawn at each step. A row that differs may come "
        "from those rules."
    )
    title = "Identity paper, Table 1: the hostile evader's equilibrium policy"
    table = pa.Table.from_pylist(rows)
    return Reproduction(Section(title, words, "identity-table-1", None, table), series)


def figure_2(effort: Effort) -> Reproduction:
    solution = solve(example("pursuit", can_stop=True), gap=1e-8)
    counts = [10**5] if effort.quick else [10**5, 10**6, 10**7]
    sizes = [100, 300_000] if effort.quick else [100, 1000, 10_000, 30_000, 100_000, 300_000]
    rows: list[dict[str, Any]] = []
    for n, m in product(counts, sizes):
        found = learn(solution, opponent="prefer:stop=0.2", runs=n, samples=m, seed=effort.seed)
        rows.append(
            {"n": n, "m": m} | {k: found[k] for k in ("known_states", "kl", "lose_probability")}
        )
    optimal, ordinary = found["best_safe_kl"], found["average_lose_probability"]
    figure, series = Figure(figsize=(9, 3.8), layout="constrained"), {}
    panels = {
        "kl": ("KL divergence (nats)", optimal, "best safe policy"),
        "lose_probability": ("probability of losing", ordinary, "average player"),
    }
    for axes, (key, (quantity, level, whose)) in zip(
        figure.subplots(1, 2), panels.items(), strict=True
    ):
        for n in counts:
            series[f"{key} by m for n {n}"] = values = [row[key] for row in rows if row["n"] == n]
            axes.plot(sizes, values, "o-", label=f"n = {n:,}")
        axes.axhline(level, color="black", ls="--", label=whose)
        axes.set(xscale="log", xlabel="m, samples a state", ylabel=quantity)
        axes.legend(fontsize=8)
    starved, richest = rows[len(sizes) - 1], rows[-len(sizes)]
    worst = max(rows, key=lambda row: row["lose_probability"])
    words = [
        verdict(
            richest["kl"] < solution.lower,
            "learning lowers the objective below the game's value",
            f"it falls from {solution.lower:.4f} to {richest['kl']:.4f}, and the best safe "
            f"policy has {optimal:.4f}",
        ),
        verdict(
            any(row["known_states"] and row["kl"] < optimal for row in rows),
            "a low n/m takes it below the best safe policy's, by switching to average play",
            f"it is lower in {sum(row['kl'] < optimal for row in rows)} of {len(rows)} settings",
        ),
        verdict(
            starved["known_states"] == 0,
            "with m = 300,000 and n = 100,000 no state is known, and the policy is the average one",
            f"{starved['known_states']} are known, and the KL is {starved['kl']:.4g}",
        ),
        verdict(
            worst["lose_probability"] > ordinary * (1 + 1e-9),
            "for some n/m the learner loses more often than an average player",
            f"its chance of losing is at most {worst['lose_probability']:.6f}, and an average "
            f"player's is {ordinary:.6f}",
        ),
        "The paper's text gives no other numbers for this figure, nor its values of m and n.",
    ]
    title = "Identity paper, Figure 2: learning the pursuer's policy"
    table = pa.Table.from_pylist(rows)
    return Reproduction(Section(title, words, "identity-figure-2", figure, table), series)
