"""`eval`: what to score, spending and resuming."""
