"""Freeze a model to a .pb. Also `tf-yolo freeze`."""

from tf_yolo.cli import main

if __name__ == "__main__":
    main("freeze")
