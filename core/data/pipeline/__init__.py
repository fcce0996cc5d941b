"""From samples to augmented training batches."""
