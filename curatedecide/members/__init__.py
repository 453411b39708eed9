"""What can be asked: requests, the scorer and embedder protocols, and the registry of model specs."""
