"""Resolving a MODEL argument to the files of a model. This module needs no TensorFlow."""

import glob
import re
from pathlib import Path, PureWindowsPath

from ..utils.errors import YoloError
from ..utils.files import get_cache_directory, read_text, register_input_paths
from ..utils.urls import redact_value
from .darknet_data import DataFile, read_data_files
from .downloads import PRETRAINED_WEIGHTS, HubWeights, download_file
from .hub import download_hub_weights
from .pb import SAVED_MODEL_FILENAME

MODEL_FILENAME = "model.keras"  # in the output directory of a training run

_CHECKPOINT_STATE_FILENAME = "checkpoint"  # TensorFlow's record of the latest checkpoint
_NON_DARKNET_SUFFIXES = (".keras", ".safetensors", ".index")
# By convention, NAME.conv.N has the first N sections of NAME.cfg, as `darknet partial` writes them.
_PARTIAL_WEIGHTS_PATTERN = re.compile(r"(?P<name>.+)\.conv\.(?P<section_count>\d+)(\.weights)?")


def resolve_model_path(model: str | Path) -> Path:
    """Return the file that a MODEL argument refers to.

    Args:
        model: A model file; the directory of a run, a SavedModel or TensorFlow 1 checkpoints; a
            checkpoint prefix; or a key of PRETRAINED_WEIGHTS, which is downloaded to the cache.
    """
    model_path = _find_model_path(model)
    if not model_path:
        reason = "the directory contains no model" if Path(model).is_dir() else "no such file"
        raise YoloError(
            f"{redact_value(model)}: {reason}. Specify a .pb, .keras or Darknet weights file, or "
            f"one of {', '.join(PRETRAINED_WEIGHTS)}."
        )
    register_input_paths(model_path)
    return model_path


def _find_model_path(model: str | Path) -> Path | None:
    path = Path(model)
    if path.name == _CHECKPOINT_STATE_FILENAME and path.is_file():
        return _find_latest_checkpoint(path.parent)
    # A TensorFlow 1 checkpoint is specified by any of its files, or by their common prefix.
    checkpoint_prefix = re.sub(r"\.(index|meta|data-\d+-of-\d+)$", "", str(path))
    for candidate in (Path(f"{checkpoint_prefix}.index"), path, path / SAVED_MODEL_FILENAME):
        if candidate.is_file():
            return candidate
    if str(model) in PRETRAINED_WEIGHTS:
        return _download_pretrained_weights(str(model))
    if (path / MODEL_FILENAME).is_file():
        return path / MODEL_FILENAME
    if path.is_dir():
        return _find_latest_checkpoint(path)
    return _find_highest_step(path.parent, f"{glob.escape(path.name)}-*.index")


def _download_pretrained_weights(name: str) -> Path:
    weights = PRETRAINED_WEIGHTS[name]
    if isinstance(weights, HubWeights):
        return download_hub_weights(weights)
    return download_file(weights, get_cache_directory())


def list_model_files(model_path: Path) -> list[Path]:
    """Return the file of a model, and the sidecar files that loading it may read."""
    if model_path.suffix == ".index":
        return sorted(model_path.parent.glob(f"{glob.escape(model_path.stem)}.*"))
    paths = [model_path]
    cfg_path = find_sidecar_file(model_path, ".cfg") or find_partial_weights_cfg(model_path)
    paths += filter(None, [cfg_path, find_sidecar_file(model_path, ".names")])
    for data_file in find_data_files(model_path):
        paths += [path for path in (data_file.path, data_file.names_path) if path.is_file()]
    return paths


def find_sidecar_file(weights_path: Path, suffix: str) -> Path | None:
    """Return the file with `suffix` and the stem of `weights_path`, or None.

    Darknet names weights after their .cfg, and appends _best, _last, _final or the step.
    """
    cfg_stem = re.sub(r"_(best|last|final|\d+)$", "", weights_path.stem)
    for stem in (weights_path.stem, cfg_stem):
        sidecar_path = weights_path.with_name(stem + suffix)
        if sidecar_path.is_file():
            return sidecar_path
    return None


def find_partial_weights_cfg(weights_path: Path) -> Path | None:
    """Return NAME.cfg in the directory of NAME.conv.N, or None."""
    match = _PARTIAL_WEIGHTS_PATTERN.fullmatch(weights_path.name)
    if not match:
        return None
    return find_sidecar_file(weights_path.with_name(f"{match['name']}.weights"), ".cfg")


def parse_section_count(weights_path: Path) -> int:
    """Return the N of a file named NAME.conv.N, or 0 for any other name."""
    match = _PARTIAL_WEIGHTS_PATTERN.fullmatch(weights_path.name)
    return int(match["section_count"]) if match else 0


def is_darknet_file(weights_path: Path) -> bool:
    """Darknet weights have no fixed suffix, so any file of no other trainable format is one."""
    return weights_path.suffix.lower() not in _NON_DARKNET_SUFFIXES


def find_data_files(weights_path: Path) -> list[DataFile]:
    """Return the Darknet .data files that may name the classes of `weights_path`.

    A .names sidecar file takes precedence, then a .data sidecar file, then any in the directory.
    """
    if not is_darknet_file(weights_path) or find_sidecar_file(weights_path, ".names"):
        return []
    sidecar_path = find_sidecar_file(weights_path, ".data")
    data_files = read_data_files([sidecar_path]) if sidecar_path else []
    return data_files or read_data_files(sorted(weights_path.parent.glob("*.data")))


def _find_latest_checkpoint(directory: Path) -> Path | None:
    state_path = directory / _CHECKPOINT_STATE_FILENAME
    state_text = read_text(state_path) if state_path.is_file() else ""
    match = re.search(r'^model_checkpoint_path: *"(.+)"', state_text, re.MULTILINE)
    if match:
        # Only the filename is used, because the directory may come from another machine.
        index_path = directory / f"{PureWindowsPath(match[1]).name}.index"
        if index_path.is_file():
            return index_path
    return _find_highest_step(directory, "*.index")


def _find_highest_step(directory: Path, pattern: str) -> Path | None:
    """Return the checkpoint with the highest step among those that match the glob `pattern`."""
    index_paths = sorted(directory.glob(pattern))
    if not index_paths:
        return None
    highest_step = max(map(_parse_step, index_paths))
    latest_paths = [path for path in index_paths if _parse_step(path) == highest_step]
    if len(latest_paths) > 1:
        raise YoloError(
            f"{directory}: the latest checkpoint is ambiguous. Specify {latest_paths[0].stem} or "
            f"{latest_paths[1].stem}."
        )
    return latest_paths[0]


def _parse_step(index_path: Path) -> int:
    """Return the step at the end of a checkpoint's name, or -1 if there is none."""
    match = re.search(r"-(\d+)$", index_path.stem)
    return int(match[1]) if match else -1
