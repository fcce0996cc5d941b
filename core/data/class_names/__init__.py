"""Resolving the class names and ids of annotations."""
