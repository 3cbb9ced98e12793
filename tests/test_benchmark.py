"""The benchmark measures what it says. How fast anything is, is not tested."""

import math

from benchmarks.measures import maker, python, to_gap


def test_a_run_that_misses_the_gap_has_no_time():
    assert to_gap(maker("mesh"), window=2, max_iterations=1) == math.inf
    assert to_gap(maker("mesh"), window=2) < math.inf


def test_a_peak_is_the_process_own_and_not_its_parents():
    idle, busy = (python(".", "-c", f"x = b'x' * {size}").peak for size in (0, 200_000_000))
    assert idle < 50e6
    assert 190e6 < busy - idle < 210e6
