"""A real two-node Ray cluster on loopback. It prints its address, and obeys `kill` on stdin."""

import sys

from ray.cluster_utils import Cluster

cluster = Cluster()
try:
    cluster.add_node(num_cpus=1, num_gpus=0, include_dashboard=False)
    second = cluster.add_node(num_cpus=1, num_gpus=0)
    raylets = [node.all_processes["raylet"][0].process.pid for node in (cluster.head_node, second)]
    print(cluster.address, *raylets, flush=True)
    for _ in sys.stdin:
        cluster.remove_node(second, allow_graceful=False)
        print("killed", flush=True)
finally:
    cluster.shutdown()
