"""Write annotation lists from VOC directories. Also `tf-yolo annotate`."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))

from tf_yolo.cli import main

if __name__ == "__main__":
    main("annotate")
