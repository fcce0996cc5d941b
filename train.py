"""Train a model. Also `tf-yolo train`."""

from tf_yolo.cli import main

if __name__ == "__main__":
    main("train")
