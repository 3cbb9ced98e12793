"""What all games and methods share: the loop, hosts, arrays, errors and results."""
