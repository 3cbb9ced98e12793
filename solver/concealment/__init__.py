"""Identity concealment games: a player wins while passing for an average one."""
