"""Shards on real Ray actors."""

import ipaddress
import re
import socket
from contextlib import closing, suppress
from itertools import pairwise, product
from pathlib import Path
from threading import Thread

import numpy as np
import psutil
import pytest
from conftest import assert_holds
from oracles import observer as oracle

import feint
from feint.cluster.actors import RayHost
from feint.cluster.embedded import local_ray
from feint.cluster.links import Links
from feint.solver.core.loop import Stopping, iterate
from feint.solver.core.method import Runtime
from feint.solver.core.settings import Settings
from feint.solver.families import make_method
from feint.solver.observer.methods.auto import probe
from feint.solver.observer.methods.explicit.regret import RegretMatching

pytestmark = pytest.mark.ray


@pytest.fixture(scope="module", autouse=True)
def embedded():
    with local_ray(4):
        yield


@pytest.mark.parametrize(("actors", "threads"), [(1, 1), (2, 1), (3, 1), (2, 2)])
def test_actors_give_the_bounds_of_one_process(actors, threads):
    with closing(RayHost(actors, threads)) as host:
        for seed in range(8):
            plain, update = oracle.random_game(seed, horizon=4), oracle.random_memory(seed)
            game = plain.game()
            settings = {
                "gap": 0,
                "max_iterations": 8,
                "method": ["regret", "fictitious-play"][seed // 4],
            }
            settings |= [
                {"window": "full"},
                {"window": 2},
                {"window": 3},
                {"memory": feint.Memory("random", 0, update)},
            ][seed % 4]
            method = make_method(game, Settings(**settings)).start(Runtime(lambda plan: host))
            _, history = iterate(method, Stopping(gap=0, max_iterations=8))
            here = feint.solve(game, **settings)
            assert history[-1][2:] == pytest.approx(here.bounds, abs=1e-11)


def test_actors_go_on_from_the_defaults_try(monkeypatch):
    monkeypatch.setattr(probe, "LONGEST_PROBE", 0.025)  # about half of the iterations
    game, handed, restore = (
        feint.example("terrain", horizon=12, seed=24),
        [],
        RegretMatching.restore,
    )

    def watched(self, saved, iterations):
        handed.append(iterations)
        restore(self, saved, iterations)

    monkeypatch.setattr(RegretMatching, "restore", watched)
    here, there = (feint.solve(game, window=2, workers=n, gap=1e-5) for n in (0, 2))
    assert here.method == there.method == "regret"
    assert len(handed) == 1 and 0 < handed[0] < there.iterations
    assert [p.iteration for p in there.history[:8]] == [p.iteration for p in here.history[:8]]
    assert all(a.gap >= b.gap - 1e-12 for a, b in pairwise(there.history))
    assert there.status == "converged" and there.lower <= here.upper and here.lower <= there.upper
    there.verify()


@pytest.mark.parametrize(
    "settings",
    [{"method": "lp"}, {"method": "fictitious-play", "best_response": "lp", "max_iterations": 20}],
)
def test_linear_programs_on_actors(settings):
    plain = oracle.random_game(3, horizon=3)
    solution = feint.solve(plain.game(), window=2, workers=2, **settings)
    assert_holds(solution, oracle.value(plain, oracle.window(2)))
    assert solution.gap < solution.history[0].gap / 2
    solution.verify()


def test_more_actors_than_cpus_is_refused_and_leaves_no_folder(tmp_path):
    with pytest.raises(feint.InputError, match="need 5 CPUs"):
        feint.solve(feint.example("line"), workers=5, out="run")
    assert not list(tmp_path.iterdir())


def test_the_embedded_ray_keeps_to_loopback():
    addresses = []
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):  # the last test's actors may still be ending
            ends = [
                end for link in process.net_connections("inet") for end in (link.laddr, link.raddr)
            ]
            addresses += [
                ipaddress.ip_address(end.ip.removeprefix("::ffff:")) for end in ends if end
            ]
    assert addresses
    assert all(address.is_loopback for address in addresses)


def test_belief_programs_on_actors():
    game = feint.example("terrain", horizon=7, seed=3)
    here, there = (feint.solve(game, method="belief", workers=n) for n in (0, 2))
    assert there.status == "converged"
    assert there.bounds == pytest.approx(here.bounds, abs=1e-9)
    there.verify()


def linked(links, act):
    """Connect these links to each other, and return what each one's `act` gives."""

    def take_part(i):
        links[i].connect(i, [link.address for link in links], b"key")
        results[i] = act(i)

    results = {}
    threads = [Thread(target=take_part, args=[i], daemon=True) for i in range(len(links))]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(20)
    assert len(results) == len(links), "the links hang"
    return [results[i] for i in range(len(links))]


def test_links_carry_more_than_a_socket_holds_in_all_directions_at_once(monkeypatch):
    monkeypatch.setattr(socket, "MSG_DONTWAIT", 0)  # macOS ignores it for sends
    links, lengths = [Links("127.0.0.1") for _ in range(3)], [3, 0, 2_500_000]

    def parcel(sender, receiver):
        return [np.arange(length) + 10.0 * sender + receiver for length in lengths]

    received = linked(links, lambda i: links[i].exchange([parcel(i, j) for j in range(3)]))
    for i, j in product(range(3), repeat=2):
        for got, sent in zip(received[j][i], parcel(i, j), strict=True):
            assert np.array_equal(got, sent) and got.flags.writeable


@pytest.mark.parametrize("said", [b"", b"\0\0", b"GET / HTTP/1.1\r\n\r\n"])
def test_a_stray_connection_does_not_hold_up_the_links(said):
    links = [Links("127.0.0.1") for _ in range(2)]
    with socket.create_connection(links[0].address) as stray:
        stray.sendall(said)
        received = linked(links, lambda i: links[i].exchange([[np.full(1, i * 1.0)]] * 2))
    assert np.array_equal(received, [[[[0]], [[1]]]] * 2)


def test_links_carry_nothing_but_floats():
    links = [Links("127.0.0.1") for _ in range(2)]

    def send_objects(i):
        with pytest.raises(TypeError):
            links[i].exchange([[np.array([{"any": "object"}])]] * 2)

    linked(links, send_objects)


def test_one_module_holds_rays_private_names():
    private = re.compile(r"\bray\._|__ray_|\b_(memory|temp_dir)=")
    root = Path(__file__).parents[2]
    files = [file for part in ("cluster", "experiments") for file in (root / part).rglob("*.py")]
    assert [file.name for file in files if private.search(file.read_text())] == ["internals.py"]
