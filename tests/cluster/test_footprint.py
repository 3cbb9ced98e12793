"""The memory that is counted for Ray workers."""

import pickle

import pytest

import feint
from feint.solver.core.footprint import ACTOR_BYTES, ClusterSettings
from feint.solver.core.settings import Settings
from feint.solver.families import make_method


@pytest.mark.parametrize("method", ["regret", "belief", "flow"])
def test_every_worker_counts_towards_the_limit(method):
    game = feint.example("mesh", horizon=3)
    alone, one, many = (feint.size(game, method=method, workers=n)["bytes"] for n in (0, 1, 9))
    assert many - alone == 9 * (one - alone) > 9 * ACTOR_BYTES
    if method == "belief":  # whose nodes make do with less, until the processes alone are too much
        assert feint.size(game, method=method, workers=9, max_ram=many - 1)["bytes"] < many
        many = 9 * ACTOR_BYTES
    with pytest.raises(feint.TooLargeError, match="use fewer --workers"):
        feint.solve(game, method=method, workers=9, max_ram=many - 1)


def test_a_worker_counts_its_copy_of_the_memory_graph():
    method = make_method(feint.example("line", horizon=13), Settings(window=14, method="regret"))
    assert method.footprint.copied >= 2 * len(pickle.dumps(method.sizing.graph.layers))


def test_a_cluster_holds_slices_that_the_driver_could_not():
    game, given = feint.example("mesh", horizon=30), {"window": 4, "method": "regret"}

    def fits(workers):
        settings = ClusterSettings(**given, workers=workers, max_ram="300MB", worker_ram=4 * 10**8)
        return make_method(game, settings).fits

    assert feint.size(game, **given)["bytes"] > 6e8 and fits(8) and not fits(2)
