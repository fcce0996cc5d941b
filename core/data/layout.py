"""The result of discovery: the format of a dataset, and the annotation files of each split."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ..utils.errors import YoloError
from .detection_dataset import SplitName
from .discovery.image_index import ImageIndex
from .formats.records import ImageRecord
from .formats.registry import AnnotationFormat
from .paths import SPLIT_NAMES

# VOC's official val split is half of trainval, which is too much to exclude from training.
MAX_VAL_FRACTION = 0.4


class AnnotationFile(NamedTuple):
    """An annotation file to read, or a background image if `path` is None."""

    path: Path | None
    image_path: Path | None = None  # in formats with one file per image
    subset: str | None = None  # if the file itself states the split of each image
    list_location: str = ""  # the file and line of the list entry that names it
    image_names: frozenset[str] | None = None  # if split lists partition a multi-image file

    def includes_record(self, record: ImageRecord) -> bool:
        """Return whether `record`, which was read from `path`, belongs to this entry's split."""
        is_listed = self.image_names is None or record.image_name in self.image_names
        return is_listed and self.subset in (None, record.subset)


Splits = dict[str, list[AnnotationFile]]


class LabelMap(NamedTuple):
    """How to interpret the numbers in an annotation file."""

    class_names: tuple[str, ...] = ()
    has_keypoints: bool = False  # whether keypoints follow each box, as in YOLO pose annotations


@dataclass
class DatasetLayout:
    """The files of a dataset, before its annotations are parsed.

    Attributes:
        path: The file or directory that identifies the dataset.
        splits: Annotation files under "train", "val" and "test", or under "" if the dataset has
            no splits. Empty splits are removed.
        val_before_test: Whether evaluation prefers the val split to the test split.
        trainval: Whether the val split may also be trained on, as in VOC.
        missing_split_error: Why a split that the dataset's config declares is unavailable.
        split_lists: The split lists that were applied, except those in VOC's ImageSets/Main.
    """

    path: Path
    format: AnnotationFormat
    image_index: ImageIndex
    splits: Splits
    label_map: LabelMap = field(default_factory=LabelMap)
    val_before_test: bool = False
    trainval: bool = False
    missing_split_error: str = ""
    warnings: list[str] = field(default_factory=list)
    info_messages: list[str] = field(default_factory=list)
    split_lists: list[Path] = field(default_factory=list)

    def __post_init__(self) -> None:
        has_named_split = any(self.splits.get(name) for name in SPLIT_NAMES)
        if has_named_split:
            self.splits["train"] = self.splits.get("train", []) + self.splits.pop("", [])
        names = [name for name in ("", *SPLIT_NAMES) if self.splits.get(name)]
        self.splits = {name: self.splits[name] for name in names}

    def select_split(self, requested_split: SplitName) -> str:
        """Return the key of `splits` to read for `requested_split`, which may be a substitute.

        Raises:
            YoloError: If a declared split is missing, and its substitute would mix up training
                and held-out images.
        """
        if requested_split == "train":
            preferences = ("train", "val", "test")
        elif requested_split == "test" and not self.val_before_test:
            preferences = ("test", "val", "train")
        else:
            preferences = ("val", "test", "train")
        split = next((name for name in preferences if name in self.splits), "")
        if self.missing_split_error and (split == "train") != (requested_split == "train"):
            raise YoloError(self.missing_split_error)
        return split

    def get_annotation_files(self, requested_split: SplitName) -> list[AnnotationFile]:
        """Return the files of the selected split. With `trainval`, train includes val."""
        split = self.select_split(requested_split)
        sources = self.splits.get(split, [])
        if split == requested_split == "train" and self.trainval:
            return sorted(sources + self.splits.get("val", []), key=lambda source: str(source.path))
        return sources

    def list_annotation_paths(self) -> list[Path]:
        """Return the distinct annotation files of all splits, in order."""
        paths = (source.path for sources in self.splits.values() for source in sources)
        return list(dict.fromkeys(filter(None, paths)))

    @property
    def has_validation_split(self) -> bool:
        """Whether the dataset has a val split that training should hold out."""
        train_count = len(self.splits.get("train", []))
        val_count = len(self.splits.get("val", []))
        if not (train_count and val_count):
            return False
        return not self.trainval or val_count <= MAX_VAL_FRACTION * (train_count + val_count)
