"""A run's output directory: its settings, its training state, and its lock."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
import msgspec
import numpy as np
import tomli_w

from ..formats.resolve import MODEL_FILENAME
from ..structures.model_config import ModelConfig
from ..utils.errors import YoloError
from ..utils.files import atomic_write, check_output_paths, write_text
from .run_split import RunSplit

STATE_VERSION = 4  # every key that an earlier version lacks has a default
NO_SCORE = -1
VALIDATION_LOSS_KEY = "val_loss"
IMAGE_COUNT_KEY = "val_images"  # the number of images that a validation score was computed on


type HistoryRow = dict[str, int | float]


class TrainerState(msgspec.Struct):
    """The training state that is not an array. `name` is the key in the file, where it differs.

    Attributes:
        step: The number of completed steps, which also determines the next batch.
        heads_only: Whether the saved optimizer belongs to the stage with frozen layers.
        best_score: The validation score of the saved model, or NO_SCORE.
        last_improvement_step: Like `best_step`, but an equal score does not advance it.
        best_is_ema: Whether the best model is the moving average without `--blend`.
        recent_losses: The loss terms of each step since the last row of `history`.
        finished_minutes: The length of a timed run that has ended.
        transferred_layer_count: How many of the first layers are pretrained; 0 if all or none are.
    """

    step: int = 0
    elapsed_seconds: float = msgspec.field(default=0, name="seconds")
    heads_only: bool = False
    best_score: float = msgspec.field(default=NO_SCORE, name="best_map")
    best_step: int = -1
    last_improvement_step: int = -1
    best_is_ema: bool = msgspec.field(default=False, name="best_is_unblended")
    skipped_step_count: int = msgspec.field(default=0, name="skipped")
    loss_scale: float = 1
    recent_losses: list[list[float]] = []
    history: list[HistoryRow] = []
    finished_minutes: float = msgspec.field(default=0, name="minutes_finished")
    transferred_layer_count: int = msgspec.field(default=0, name="inherited")

    @property
    def has_best_score(self) -> bool:
        return self.best_score >= 0


@dataclass(frozen=True)
class Checkpoint:
    """Everything that is needed to resume a run."""

    model_config: ModelConfig
    trainer_state: TrainerState
    arrays: Mapping[str, list[np.ndarray]]  # see `TrainingWeights.state_dict`
    split: RunSplit | None = None  # None before version 4


class CheckpointManager:
    """Reads and writes the files in a run's output directory."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.model_path = directory / MODEL_FILENAME
        self.state_path = directory / "state.npz"
        self.settings_path = directory / "settings.toml"
        self.history_path = directory / "history.csv"
        self.curves_path = directory / "curves.png"
        self.batch_image_path = directory / "batch.jpg"
        self.feature_cache_path = directory / "features.sqlite"
        self.tensorboard_directory = directory / "logs"

    @contextmanager
    def lock_directory(self) -> Iterator[None]:
        """Exclude other runs. The operating system releases the lock if this process is killed."""
        self.directory.mkdir(parents=True, exist_ok=True)
        try:
            acquired_lock = filelock.FileLock(self.directory / ".lock").acquire(blocking=False)
        except filelock.Timeout:
            raise YoloError(
                f"Another run is using {self.directory}. Choose another --output."
            ) from None
        with acquired_lock:
            self._remove_temporary_files()
            yield

    def _remove_temporary_files(self) -> None:
        """Remove what a killed run left of its large files."""
        for path in (self.model_path, self.state_path):
            for temporary_path in self.directory.glob(f".{path.stem}.*.partial.*"):
                temporary_path.unlink()

    def has_checkpoint(self) -> bool:
        return self.model_path.exists() or self.state_path.exists()

    def check_writable(self) -> None:
        check_output_paths(
            self.model_path,
            self.state_path,
            self.settings_path,
            self.batch_image_path,
            self.curves_path,
            self.history_path,
            self.feature_cache_path,
        )

    def write_settings(self, settings: Mapping[str, Any]) -> None:
        write_text(self.settings_path, tomli_w.dumps(settings))

    def save_checkpoint(self, checkpoint: Checkpoint) -> None:
        """Write a single file atomically, so that a kill or a full disk keeps the previous one."""
        header = {
            "format_version": STATE_VERSION,
            "description": checkpoint.model_config.to_json(),
            "progress": msgspec.to_builtins(checkpoint.trainer_state),
            "counts": {group: len(arrays) for group, arrays in checkpoint.arrays.items()},
            "split": msgspec.to_builtins(checkpoint.split),
        }
        entries: dict[str, Any] = {"header": json.dumps(header).encode()}
        for group, arrays in checkpoint.arrays.items():
            entries |= {f"{group}/{index}": array for index, array in enumerate(arrays)}
        with atomic_write(self.state_path) as temporary_path:
            np.savez(temporary_path, **entries)

    def load_checkpoint(self) -> Checkpoint:
        """Read the training state of this or any earlier format version."""
        try:
            with np.load(self.state_path) as entries:
                return self._parse_checkpoint(entries)
        except (zipfile.BadZipFile, ValueError, KeyError, TypeError, EOFError) as error:
            raise YoloError(
                f"{self.state_path} is corrupt ({error}). To continue from the saved model, "
                f"start a run with another --output and --weights {self.model_path}."
            ) from None

    def _parse_checkpoint(self, entries: Mapping[str, np.ndarray]) -> Checkpoint:
        header = json.loads(entries["header"].item())
        version = header["format_version"]
        if version > STATE_VERSION:
            raise YoloError(
                f"{self.state_path} has format version {version}, which is newer than "
                f"{STATE_VERSION}. Upgrade tf-yolo."
            )
        arrays = {
            group: [entries[f"{group}/{index}"] for index in range(count)]
            for group, count in header["counts"].items()
        }
        model_config = ModelConfig.from_json(header["description"], self.state_path)
        trainer_state = msgspec.convert(header["progress"], TrainerState)
        if version < 4 and model_config.classifier:  # it stored zero box and confidence terms
            trainer_state.recent_losses = [terms[-1:] for terms in trainer_state.recent_losses]
        split = msgspec.convert(header.get("split"), RunSplit | None)
        return Checkpoint(model_config, trainer_state, arrays, split)
