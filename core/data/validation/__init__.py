"""Checking images and bounding boxes."""
