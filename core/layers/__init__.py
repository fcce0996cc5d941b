"""The Keras layers behind `common.py`, and their optimizations."""
