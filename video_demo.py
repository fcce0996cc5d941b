"""Detect objects in a video file, a stream or a camera feed. Also `tf-yolo video`."""

from tf_yolo.cli import main

if __name__ == "__main__":
    main("video")
