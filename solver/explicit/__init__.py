"""Observer games with a given memory, unrolled into explicit arrays and solved on shards."""
