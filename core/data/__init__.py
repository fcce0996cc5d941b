"""Datasets: discovery, annotation formats, validation, splits and the input pipeline."""
