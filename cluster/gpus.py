"""The GPUs of a Ray cluster. A worker that uses one has it to itself."""

from feint.cluster.internals import free_resources
from feint.cluster.resources import nodes, soon_free
from feint.solver.core.errors import InputError


def all_gpus() -> int:
    return sum(int(node.get("GPU", 0)) for node in nodes())


def free_gpus() -> int:
    return sum(int(node.get("GPU", 0)) for node in free_resources())


def require_gpus(actors: int) -> None:
    """Refuse what the cluster cannot give now."""
    total = all_gpus()
    if (free := soon_free(free_gpus, actors, total)) < actors:
        busy = f", of which other jobs leave {free}" if total >= actors else ""
        raise InputError(
            f"--device cuda needs a GPU for each Ray worker, {actors} in all, and Ray has "
            f"{total}{busy}; use {'fewer --workers, or ' * (free > 0)}--device cpu"
        )
