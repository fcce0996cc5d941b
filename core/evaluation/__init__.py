"""Evaluation of detections against ground truth: matching, AP, error analysis and reports."""
