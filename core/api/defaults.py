"""The default model paths, through which one command's output becomes the next one's input."""

from pathlib import Path

from ..training.config import DEFAULT_OUTPUT_DIRECTORY

DEFAULT_MODEL_PATH = DEFAULT_OUTPUT_DIRECTORY / "model.keras"
DEFAULT_FROZEN_MODEL_PATH = DEFAULT_MODEL_PATH.with_suffix(".pb")


def find_latest_model() -> str | None:
    """Return the default .pb unless it is stale, else the default .keras file, else None."""
    if DEFAULT_FROZEN_MODEL_PATH.exists() and not is_stale(DEFAULT_FROZEN_MODEL_PATH):
        return str(DEFAULT_FROZEN_MODEL_PATH)
    return str(DEFAULT_MODEL_PATH) if DEFAULT_MODEL_PATH.exists() else None


def is_stale(model_path: Path) -> bool:
    """Return whether `model_path` is a .pb that is older than the .keras file with its stem."""
    keras_path = model_path.parent / f"{model_path.stem}.keras"
    if model_path.suffix != ".pb" or not model_path.exists() or not keras_path.exists():
        return False
    return keras_path.stat().st_mtime > model_path.stat().st_mtime
