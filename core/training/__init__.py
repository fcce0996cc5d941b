"""Training: configuration, the trainer and its callbacks, and checkpoints."""
