"""Detect objects in images. Also `tf-yolo detect`."""

from tf_yolo.cli import main

if __name__ == "__main__":
    main("detect")
