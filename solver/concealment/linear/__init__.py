"""The linear systems of Markov chains."""
