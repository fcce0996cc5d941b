"""Convert between Darknet, TensorFlow 1 and .keras models. Also `tf-yolo convert`."""

from tf_yolo.cli import main

if __name__ == "__main__":
    main("convert")
