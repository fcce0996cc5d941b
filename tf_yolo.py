"""Loads core/ as the package `tf_yolo`, so that the scripts run in a clone without installation."""

import importlib.util
import sys
from pathlib import Path


def _load_package() -> None:
    init_path = Path(__file__).resolve().parent / "core/__init__.py"
    spec = importlib.util.spec_from_file_location("tf_yolo", init_path)
    assert spec and spec.loader
    package = importlib.util.module_from_spec(spec)
    sys.modules["tf_yolo"] = package  # `import tf_yolo` returns this entry instead of this module
    spec.loader.exec_module(package)


_load_package()

if __name__ == "__main__":  # `python -m tf_yolo` in the repository root
    importlib.import_module("tf_yolo.cli").main()
