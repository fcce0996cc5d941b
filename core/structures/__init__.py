"""Data types that all packages share: boxes, class names and model configuration."""
