"""Every use of Ray's private names. They may change in any release, so Ray's version is capped."""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import ray
from ray._common.usage.usage_lib import get_cluster_metadata
from ray._private import ray_constants, services, state, utils, worker
from ray._raylet import AuthenticationTokenLoader, GcsClient  # type: ignore[attr-defined]
from ray.autoscaler.v2.sdk import get_cluster_status
from ray.autoscaler.v2.utils import is_autoscaler_v2
from ray.experimental.internal_kv import _internal_kv_get

_VITAL = "gcs_server", "raylet"


def init_in(folder: Path, memory: int | None, **options: Any) -> None:
    """`ray.init`, with Ray's files in this folder and this many bytes for its tasks."""
    ray.init(_temp_dir=str(folder), _memory=memory, **options)


def forget_token() -> None:
    """Make Ray read its token again, which it otherwise does once."""
    AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def offline_constants(loopback: bool = True) -> Iterator[None]:
    """Ray reads two of the variables that keep it offline only once, on import."""
    before = ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV
    ray_constants.ENABLE_RAY_CLUSTER = not loopback
    ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = False
    try:
        yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER, ray_constants.RAY_ENABLE_UV_RUN_RUNTIME_ENV = before


def has_died() -> bool:
    """Whether this process started a Ray whose own processes have since been ended."""
    node = worker._global_node
    return node is not None and any(name in _VITAL for name, _ in node.dead_processes())


def auto_address() -> str:
    """The HOST:PORT that `auto` stands for. Raises ConnectionError if there is none."""
    return str(services.get_ray_address_from_environment("auto", None))


def check_head(address: str) -> None:
    """Raise unless this head takes our token, and has our versions of Ray and Python."""
    if metadata := get_cluster_metadata(GcsClient(address=address)):
        utils.check_version_info(metadata, "this machine")


def free_resources() -> list[dict[str, float]]:
    """What no job holds on each node."""
    return list(state.available_resources_per_node().values())  # type: ignore[no-untyped-call]


def nodes_starting() -> int | None:
    """How many nodes the autoscaler is starting, or None if the cluster has no autoscaler.

    Without one, a monitor still writes a status, in which nodes have no type or instance.
    """
    if is_autoscaler_v2(fetch_from_server=True):
        status = get_cluster_status(ray.get_runtime_context().gcs_address)
        if not any(node.instance_id for node in (*status.active_nodes, *status.idle_nodes)):
            return None
        return len(status.pending_nodes) + sum(launch.count for launch in status.pending_launches)
    stored = _internal_kv_get(ray_constants.DEBUG_AUTOSCALING_STATUS)
    if not (report := json.loads(stored or "{}").get("autoscaler_report")):
        return 0  # it may have only just started
    if all(re.fullmatch("node_[0-9a-f]{56}", kind) for kind in report["active_nodes"]):
        return None
    return len(report["pending_nodes"]) + int(sum(report["pending_launches"].values()))
