"""Dividing a dataset into training and validation images."""
