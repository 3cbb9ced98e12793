"""Whether this machine can run `--device cuda`. numba-cuda is imported only when that is asked."""

from importlib.util import find_spec

from feint.solver.core.errors import InputError


def gpus() -> int:
    """How many GPUs this process can use, or an error that says why it can use none."""
    if find_spec("numba_cuda") is None:
        raise InputError(
            "--device cuda needs numba-cuda, which is not installed; install feint with its extra, "
            "as in `pip install '.[cuda]'`, or use --device cpu"
        )
    from numba import cuda

    if cuda.is_available() and len(cuda.gpus):
        return len(cuda.gpus)
    reason = str(cuda.cuda_error() or "CUDA's compiler or a device is missing").strip()
    raise InputError(
        f"--device cuda needs an NVIDIA GPU and its driver, and none can be used here "
        f"({reason.splitlines()[0].rstrip('.')}); check `nvidia-smi`, or use --device cpu"
    )
