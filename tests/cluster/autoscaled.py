"""A real Ray head with no CPUs, whose autoscaler may start two nodes on loopback.

It takes the autoscaler's version, prints its address, and ends with stdin.
"""

import json
import os
import socket
import sys
from pathlib import Path

from ray.autoscaler._private.fake_multi_node.node_provider import (
    FAKE_HEAD_NODE_ID,
    FakeMultiNodeProvider,
)


class LocalNodes(FakeMultiNodeProvider):
    """Ray's own provider for tests, whose nodes are ready once they run."""

    def create_node_with_resources_and_labels(self, node_config, tags, count, resources, labels):
        others = dict(resources)  # it takes a node's memory only from the environment
        os.environ["RAY_OVERRIDE_RESOURCES"] = json.dumps({"memory": others.pop("memory")})
        super().create_node_with_resources_and_labels(node_config, tags, count, others, labels)

    def node_tags(self, node_id):
        return super().node_tags(node_id) | {"ray-node-status": "up-to-date"}


def configuration(port):
    node = {"CPU": 1, "memory": 900_000_000, "object_store_memory": 80_000_000}
    provider = {
        "type": "external",
        "module": "autoscaled.LocalNodes",
        "gcs_address": f"127.0.0.1:{port}",
    }
    switches = "use_node_id_as_ip disable_node_updaters disable_launch_config_check launch_multiple"
    lists = "initialization setup head_setup worker_setup head_start_ray worker_start_ray"
    return {
        "cluster_name": "test",
        "max_workers": 2,
        "provider": provider | dict.fromkeys(switches.split(), True),
        "head_node_type": "ray.head.default",
        "available_node_types": {
            "ray.head.default": {"resources": {}, "node_config": {}, "max_workers": 0},
            "small": {"resources": node, "node_config": {}, "min_workers": 0, "max_workers": 2},
        },
        "idle_timeout_minutes": 5,
        "auth": {},
        "file_mounts": {},
        "cluster_synced_files": [],
        **{f"{kind}_commands": [] for kind in lists.split()},
    }


if __name__ == "__main__":
    from ray.cluster_utils import Cluster

    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    (file := Path.home() / "autoscaling.json").write_text(json.dumps(configuration(port)))
    os.environ |= {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": str(int(sys.argv[1] == "v2")),
        "RAY_CLOUD_INSTANCE_ID": FAKE_HEAD_NODE_ID,
        "RAY_OVERRIDE_NODE_ID_FOR_TESTING": FAKE_HEAD_NODE_ID,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path]),
    }
    cluster = Cluster()
    try:
        head = {"num_cpus": 0, "num_gpus": 0, "include_dashboard": False, "gcs_server_port": port}
        cluster.add_node(**head, autoscaling_config=str(file))
        print(cluster.address, flush=True)
        sys.stdin.read()
    finally:
        cluster.shutdown()
