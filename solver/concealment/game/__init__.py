"""A concealment game: its files, its rules and its regions."""
