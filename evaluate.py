"""Compute a model's mAP. Also `tf-yolo evaluate`."""

from tf_yolo.cli import main

if __name__ == "__main__":
    main("evaluate")
