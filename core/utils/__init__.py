"""Utilities that are independent of YOLO."""
