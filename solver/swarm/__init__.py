"""The swarm game on a graph, as a builder of the general observer model."""
