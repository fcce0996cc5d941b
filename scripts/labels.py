"""Convert or split annotations, or generate them with a model. Also `tf-yolo labels`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tf_yolo.cli import main

if __name__ == "__main__":
    main("labels")
