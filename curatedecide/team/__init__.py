"""One live decision: its members, its deadline and its log."""
