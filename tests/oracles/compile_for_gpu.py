"""Compiles every GPU kernel for compute capability 9.0, which takes NVIDIA's compiler but no GPU.

The kernels get the arguments that the solvers really give them. Prints each kernel's PTX as JSON.
"""

import json
import warnings
from types import SimpleNamespace

import numpy as np
from numba import cuda

import feint
from feint.solver.core.hosts import ThreadHost
from feint.solver.core.method import Runtime
from feint.solver.core.settings import Settings
from feint.solver.families import make_method
from feint.solver.observer.methods.explicit import method
from feint.solver.observer.sequence_form import gpu, shard


class Array(np.ndarray):
    def copy_to_host(self):
        return np.asarray(self)


def plain(value):
    if isinstance(value, tuple):
        return value._make(map(plain, value))
    return np.asarray(value) if isinstance(value, Array) else value


def record(kernel, blocks, *args):
    signatures.add((kernel.py_func, tuple(kernel.typeof_pyval(plain(arg)) for arg in args)))


signatures = set()
cuda.dispatcher.get_current_device = lambda: SimpleNamespace(compute_capability=(9, 0))
cuda.to_device = lambda array: array.view(Array)
cuda.device_array = lambda length, kind: np.zeros(length, kind).view(Array)
gpu._launch, gpu.free_memory = record, lambda: 1e12
method.gpus = shard.gpus = lambda: 1
for name in ("regret", "fictitious-play"):
    settings = Settings(method=name, window=2, device="cuda")
    solver = make_method(feint.example("mesh", horizon=3), settings).start(
        Runtime(lambda plan: ThreadHost(2))
    )
    solver.certify()
    solver.step()
    solver.certify()
compiled = [(f.__name__, cuda.compile_ptx(f, types, cc=(9, 0))[0]) for f, types in signatures]
warnings.warn("\x1b[1mGrid size 1 will likely result in GPU under-utilization", stacklevel=1)
print(json.dumps(compiled))
