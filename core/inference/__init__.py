"""Inference: runtimes, postprocessing, tiling, tracking and video."""
