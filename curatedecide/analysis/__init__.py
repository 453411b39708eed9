"""What a score table says about a model, a pair or a policy, with no model called."""
