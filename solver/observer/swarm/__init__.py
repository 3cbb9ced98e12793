"""The swarm game on a graph."""
