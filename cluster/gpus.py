"""The GPUs of a Ray cluster. A worker that uses one has it to itself."""

import time

from feint.cluster.internals import free_resources
from feint.cluster.resources import nodes
from feint.solver.core.errors import InputError


def all_gpus() -> int:
    return sum(int(node.get("GPU", 0)) for node in nodes())


def free_gpus() -> int:
    return sum(int(node.get("GPU", 0)) for node in free_resources())


def require_gpus(actors: int) -> None:
    """Refuse what the cluster cannot give now. GPUs that were just let go take a moment to show."""
    deadline = time.monotonic() + 5
    while (free := free_gpus()) < actors:
        if (total := all_gpus()) < actors or time.monotonic() > deadline:
            busy = f", of which other jobs leave {free}" if total >= actors else ""
            raise InputError(
                f"--device cuda needs a GPU for each Ray worker, {actors} in all, and Ray has "
                f"{total}{busy}; use {'fewer --workers, or ' * (free > 0)}--device cpu"
            )
        time.sleep(0.1)
