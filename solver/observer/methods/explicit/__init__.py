"""Methods that work on the sequence form: regret matching, fictitious play and one LP."""
