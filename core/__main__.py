"""`python -m tf_yolo`, which is equivalent to `tf-yolo`."""

from .cli import main

if __name__ == "__main__":
    main()
