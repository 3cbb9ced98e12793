"""Where the observer of a swarm should put more sensors."""
