"""Drawing bounding boxes, batches, target assignment and training curves."""
