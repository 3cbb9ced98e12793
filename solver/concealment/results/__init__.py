"""What a solve hands back: its tables and facts, and how they are verified."""
