"""Selecting the config (data.yaml or .data) that describes a directory's dataset."""

import os
from pathlib import Path

from ...utils.errors import YoloError
from ..layout import DatasetLayout
from .annotation_files import FilesByFormat
from .split_assignment import HELD_OUT_SPLITS, apply_split_lists
from .split_lists import find_split_list_candidates, find_split_lists
from .yolo_layout import read_layout_from_config


def read_single_config(config_paths: list[Path], images: Path | None) -> DatasetLayout | None:
    """Return the layout of the only config that leads to annotations, or None if none does.

    Configs that are named data or dataset take precedence over the others.

    Raises:
        YoloError: If two configs of equal precedence lead to annotations.
    """
    standard_paths = [path for path in config_paths if path.stem in ("data", "dataset")]
    custom_paths = [path for path in config_paths if path not in standard_paths]
    for paths in (standard_paths, custom_paths):
        layouts = [read_layout_from_config(path, images) for path in paths]
        layouts = [layout for layout in layouts if layout.splits]
        if len(layouts) > 1:
            raise YoloError(
                f"Both {layouts[0].path} and {layouts[1].path} describe a dataset. "
                "Pass one of them."
            )
        if layouts:
            return apply_held_out_lists(layouts[0])
    return None


def apply_held_out_lists(layout: DatasetLayout) -> DatasetLayout:
    """If a config declares only a train split, apply the val and test lists next to it."""
    if set(layout.splits) != {"train"}:
        return layout
    split_lists = find_split_lists(
        find_split_list_candidates(layout.path.parent), layout.image_index
    )
    held_out_lists = [
        split_list for split_list in split_lists if split_list.split in HELD_OUT_SPLITS
    ]
    split_layout = apply_split_lists(layout, held_out_lists)
    if "train" not in split_layout.splits:  # a copy of the training list holds nothing out
        return layout
    if "val" in split_layout.splits:
        split_layout.missing_split_error = ""
    return split_layout


def check_config_coverage(
    layout: DatasetLayout, files_by_format: FilesByFormat, root: Path
) -> None:
    """Raise if `root` has annotations that are outside the config's directory and its splits."""
    directories = {os.path.dirname(path) for path in layout.list_annotation_paths()}
    covered_directories = set(map(os.path.abspath, directories))
    for annotation_format, paths in files_by_format.items():
        example_by_directory = {path.parent: path for path in paths}
        for directory, example_path in example_by_directory.items():
            is_inside = directory.is_relative_to(layout.path.parent)
            if not is_inside and os.path.abspath(directory) not in covered_directories:
                raise YoloError(
                    f"{root} contains both {layout.path} and {annotation_format.name} that this "
                    f"config does not reference ({example_path}). Pass one of these files."
                )
