"""numba's simulator, made to refuse what a real GPU would refuse or get wrong.

By itself it lets kernels take the host's arrays, and the host read the device's.
"""

import threading
from collections import defaultdict

import numpy as np


class OnDevice:
    """All that the host may do with a device's array."""

    def __init__(self, data):
        self.data, self.dtype = data, data.dtype

    def __len__(self):
        return len(self.data)

    def __getitem__(self, part):
        assert 0 <= part.start < part.stop <= len(self)
        return OnDevice(self.data[part])

    def __array__(self, *args, **options):
        raise AssertionError("the host read a device's array")

    def copy_to_host(self):
        return self.data.copy()

    def copy_to_device(self, array):
        assert (array.dtype, array.shape) == (self.dtype, self.data.shape)
        self.data[:] = array


class Watch:
    """Finds an entry that one item writes, and another reads or writes, in the same phase."""

    def __init__(self):
        self.thread, self.uses = threading.local(), defaultdict(set)

    def note(self, array, index, how):
        if item := getattr(self.thread, "item", None):
            self.uses[getattr(self.thread, "phase", 0), id(array), int(index)].add((item, how))

    def check(self):
        for place, uses in self.uses.items():
            items, kinds = map(set, zip(*uses, strict=True))
            assert len(items) == 1 or kinds in ({"read"}, {"atomic"}), (place, uses)
        self.uses.clear()


class Watched:
    """A vector as a kernel sees it."""

    def __init__(self, data, watch):
        self.data, self.watch = data, watch

    def __len__(self):
        return len(self.data)

    def __getitem__(self, index):
        assert index >= 0
        self.watch.note(self.data, index, "read")
        return self.data[index]

    def __setitem__(self, index, value):
        assert index >= 0
        self.watch.note(self.data, index, "write")
        self.data[index] = value


def make_strict(gpu, monkeypatch):
    """`gpu` is feint's module. Returns a list that gets each launch's kernel."""
    from numba.cuda.simulator import kernelapi

    watch, launches = Watch(), []
    launch, single, sync = gpu._launch, gpu._single.py_func, kernelapi.GridGroup.sync

    def argument(value):
        if isinstance(value, tuple):
            return value._make(map(argument, value))
        if isinstance(value, OnDevice):
            assert len(value), "numba-cuda cannot launch with an empty array"
            return Watched(value.data, watch) if value.data.ndim == 1 else value.data
        assert type(value) in (bool, float), f"a kernel was given the host's {value!r}"
        return value

    def strict_launch(kernel, blocks, *args):
        launches.append(kernel)
        launch(kernel, blocks, *map(argument, args))
        watch.check()

    def begin_item(*item):
        watch.thread.item = item
        return single(*item)

    def end_phase(grid):
        watch.thread.item, watch.thread.phase = None, getattr(watch.thread, "phase", 0) + 1
        sync(grid)

    def atomic_add(_, array, index, value):
        watch.note(array.data, index, "atomic")
        with kernelapi.addlock:
            array.data[index] += value

    def unfilled(length, kind):
        return OnDevice(np.full(length, np.nan).astype(kind))

    monkeypatch.setattr(gpu.cuda, "to_device", lambda array: OnDevice(array.copy()))
    monkeypatch.setattr(gpu.cuda, "device_array", unfilled)
    monkeypatch.setattr(gpu, "_launch", strict_launch)
    monkeypatch.setattr(gpu, "_single", begin_item)
    monkeypatch.setattr(kernelapi.GridGroup, "sync", end_phase)
    monkeypatch.setattr(kernelapi.FakeCUDAAtomic, "add", atomic_add)
    return launches
