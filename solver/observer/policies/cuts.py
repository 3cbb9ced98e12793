"""The cuts form: an observer that counts across cuts, as two tables. See `swarm/cuts.py`."""

from collections.abc import Iterator
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from feint.solver.core.arrays import Floats, Ints, Ragged, among, offsets, owners, renumber
from feint.solver.core.errors import InputError, VerificationError
from feint.solver.observer.labels import Labels
from feint.solver.observer.policies.flow import lossless_swarm
from feint.solver.observer.policies.lotteries import Dice
from feint.solver.observer.policies.pair import CUTS_FORM, Side
from feint.solver.observer.policies.policy import StoredObserver
from feint.solver.observer.stored import ROUNDING, StageRows
from feint.solver.observer.swarm.cuts import CutObserver, Cuts, Estimator, guesses
from feint.solver.observer.swarm.game import SwarmGame
from feint.solver.observer.swarm.names import read_counts, spell_states, watched
from feint.solver.observer.tables import OBSERVER_CUTS, OBSERVER_POTENTIALS


class _Names(NamedTuple):
    """The stage and label of each node, or of each leg, of the time-expanded graph."""

    stage: Ints
    label: pa.DictionaryArray

    @classmethod
    def of(cls, names: list[tuple[str, ...]], first: int) -> "_Names":
        spelt = cache(lambda stage: pa.array(stage, pa.string()))
        stage = first + owners(np.array([len(stage) for stage in names])).astype(np.int32)
        return cls(stage, pa.concat_arrays(map(spelt, names)).dictionary_encode())

    @classmethod
    def nodes(cls, game: SwarmGame) -> "_Names":
        return cls.of([layer.positions for layer in game.layers], 0)

    @classmethod
    def legs(cls, game: SwarmGame) -> "_Names":
        starts = tuple(f"start->{name}" for name in game.layers[0].positions)
        return cls.of([starts, *(layer.legs for layer in game.layers)], -1)

    def find(self, rows: StageRows, stage: str, name: str) -> Ints:
        """The number of each row's node or leg, from these of its columns."""
        words, width = self.label.dictionary, len(self.label.dictionary) + 1
        keys = self.stage.astype(np.int64) * width + self.label.indices.to_numpy()
        code = pc.index_in(rows.column(name, pa.string()), words).fill_null(width - 1).to_numpy()
        wanted, order = rows.finite(stage, pa.int64()) * width + code, np.argsort(keys)
        found = among(keys[order], wanted)
        rows.check(found < 0, f"the game has no such {name} at that stage")
        return order[found]


def cuts_side(game: SwarmGame, observer: CutObserver) -> Side:
    """The observer as tables."""

    def cuts() -> Iterator[pa.Table]:
        order = np.argsort(observer.cuts.node, kind="stable")
        item, cut = observer.cuts.legs.positions(order)
        node, leg = observer.cuts.node[order][cut], observer.cuts.legs.items[item]
        nodes, legs = _Names.nodes(game), _Names.legs(game)
        columns = {
            "stage": nodes.stage[node],
            "position": nodes.label.take(node),
            "cut": cut,
            "share": observer.share[order][cut],
            "edge_stage": legs.stage[leg],
            "edge": legs.label.take(leg),
            "sign": np.where(observer.cuts.adds[item], 1, -1),
            "ignored": observer.ignored[item],
        }
        yield pa.table(columns)

    def potentials() -> Iterator[pa.Table]:
        nodes, sets = _Names.nodes(game), len(observer.potentials)
        node, number = np.divmod(np.arange(observer.potentials.size), sets)
        columns = {"stage": nodes.stage[node], "position": nodes.label.take(node), "set": number}
        yield pa.table(columns | {"potential": observer.potentials.T.ravel()})

    return Side(CUTS_FORM, {OBSERVER_CUTS: cuts, OBSERVER_POTENTIALS: potentials})


class _Seen(NamedTuple):
    """All that the episodes have shown, newest first."""

    observation: Labels
    counts: Ints  # [distinct observation, leg]
    earlier: "_Seen | None"

    @property
    def item(self) -> str:
        return str(self.observation.item)


class CutsObserver(StoredObserver):
    table = OBSERVER_CUTS

    @cached_property
    def _game(self) -> SwarmGame:
        return lossless_swarm(self.run)

    @cached_property
    def _observer(self) -> CutObserver:
        """The stored cuts, once each is known to add up to its node's count."""
        graph, rows = self._game.expanded, StageRows.whole(self.run.tables, OBSERVER_CUTS)
        node = _Names.nodes(self._game).find(rows, "stage", "position")
        leg = _Names.legs(self._game).find(rows, "edge_stage", "edge")
        cut = renumber(rows.finite("cut", pa.int64()))[1]
        share, ignored, sign = rows.numbers("share"), rows.numbers("ignored"), rows.finite("sign")
        order, start = np.argsort(cut, kind="stable"), offsets(np.bincount(cut))
        first = order[start[:-1]]
        unlike = (node != node[first][cut]) | (share != share[first][cut])
        rows.check(unlike, "its cut's rows differ")
        wrong = (abs(sign) != 1) | (ignored > (sign > 0))
        rows.check(wrong, "the sign or the part ignored is wrong")
        total = np.bincount(node[first], share[first], graph.nodes)
        rows.check(total[node] > 1 + ROUNDING, "the shares of a position's cuts sum to more than 1")
        cuts = Cuts(node[first], Ragged(start, leg[order]), sign[order] > 0)
        rows.check(~cuts.sound(graph)[cut], "the cut's edges do not add up to the position's count")
        return CutObserver(cuts, share[first], ignored[order], self._potentials())

    def _potentials(self) -> Floats:
        rows = StageRows.whole(self.run.tables, OBSERVER_POTENTIALS)
        names, nodes = _Names.nodes(self._game), self._game.expanded.nodes
        sets = max(len(rows.table) // nodes, 1)
        cell = rows.nodes("set", sets) * nodes + names.find(rows, "stage", "position")
        if not np.array_equal(np.sort(cell), np.arange(sets * nodes)):
            raise rows.fail("each set needs one potential for each position at each stage")
        return rows.finite("potential")[np.argsort(cell)].reshape(sets, nodes)

    @cached_property
    def _estimator(self) -> Estimator:
        return self._observer.estimator(self._game.expanded)

    def verify(self) -> float:
        return self._observer.bound(self._game.expanded, self._game.starts)

    def step(
        self, t: int, node: Labels | _Seen, observation: Labels, dice: Dice
    ) -> tuple[Labels, _Seen]:
        graph, estimator = self._game.expanded, self._estimator
        here = slice(*graph.first_node[t : t + 2])
        earlier = node if isinstance(node, _Seen) else None
        history = _Seen(observation, self._read(t, observation), earlier)
        seen, starts = estimator.seen[here].tocsc(), graph.first_leg[0]
        low = seen[:, :starts] @ self._game.starts.states.min(axis=0) - estimator.offset[here]
        low, stage = np.tile(low, (len(observation), 1)), t
        past: _Seen | None = history
        while past is not None and seen.indptr[graph.first_leg[stage + 1]] > seen.indptr[starts]:
            counted = seen[:, slice(*graph.first_leg[stage : stage + 2])] @ past.counts.T
            low += counted.T[past.observation.cells.indices.to_numpy()]
            past, stage = past.earlier, stage - 1
        luck = dice.rng.random(len(low))
        guess = guesses(low, estimator.width[here], graph.weight[here], graph.agents, luck)
        return Labels.of(spell_states(self._game.layers[t].positions, guess)), history

    def _read(self, t: int, observation: Labels) -> Ints:
        layer, labels = self._game.layers[t], observation.cells.dictionary
        counts, sensors = np.zeros((len(labels), len(layer.legs)), np.int32), watched(layer)
        try:
            counts[:, sensors] = read_counts([layer.legs[i] for i in sensors], labels)[0]
        except VerificationError as error:
            raise InputError(f"stage {t} has no such observation: {error}") from None
        return counts
