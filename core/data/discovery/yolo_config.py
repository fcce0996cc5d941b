"""Parsing the configs of datasets in YOLO text format: data.yaml and Darknet's .data."""

import os
import re
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import yaml

from ...structures.classes import normalize_class_name, read_class_names
from ...utils.errors import YoloError, check_unique
from ...utils.files import read_lines, read_text
from ..formats.registry import read_head_and_tail
from ..layout import LabelMap
from ..paths import infer_split_name, parse_split_name, replace_path_component

SUFFIXES = (".yaml", ".yml", ".data")
MAX_CONFIG_BYTES = 2**20  # PyYAML is slow
MAX_NESTING_DEPTH = 32

_KEY = re.compile(r"""(?m)(?:^|[{,])[ \t"']{0,40}(names|train|val|test)[a-z]*["']?[ \t]*[:=]""")
_EMPTY_VALUES: tuple[object, ...] = ("", "null", "None", "~", [])


class YoloDatasetConfig(NamedTuple):
    entries: dict[str, list[Path]]  # the image directories or image lists of each split
    label_map: LabelMap


class _DataYaml(msgspec.Struct):
    names: list[str] | dict[int, str] = []
    path: str = ""
    kpt_shape: list[int] = []


def is_dataset_config(path: Path) -> bool:
    """Return whether `path` has the suffix and the keys of a dataset config, without parsing it."""
    if path.suffix.lower() not in SUFFIXES:
        return False
    keys = set(_KEY.findall(read_head_and_tail(path)))
    return "names" in keys and (len(keys) > 1 or path.stem in ("data", "dataset", "obj"))


def read_dataset_config(path: Path) -> YoloDatasetConfig:
    """Parse a data.yaml or a .data file, and resolve its paths."""
    byte_count = path.stat().st_size
    if byte_count > MAX_CONFIG_BYTES:
        raise YoloError(
            f"{path}: the file ({byte_count:,} bytes) exceeds the limit of "
            f"{MAX_CONFIG_BYTES // 2**20} MiB for a dataset config"
        )
    return _read_darknet_data(path) if path.suffix.lower() == ".data" else _read_data_yaml(path)


def resolve_entry_path(directories: list[Path], entry: str) -> Path:
    """Resolve a path that was written for another working directory or machine, by its suffix.

    Args:
        directories: The base directories to try, in order. The last is the config's own.
        entry: The path as written in the config.

    Returns:
        The first candidate that exists, or else `entry` relative to the first of `directories`.
    """
    written_path = Path(entry.replace("\\", "/"))
    direct_paths = [directory / written_path for directory in directories]
    suffix_paths: list[Path] = []
    for start, dropped_part in enumerate(written_path.parts[:-1], start=1):
        remaining_parts = written_path.parts[start:]
        if parse_split_name(dropped_part) and not infer_split_name(*remaining_parts):
            break  # valid/images must not resolve to the images of another split
        suffix_paths += [directory.joinpath(*remaining_parts) for directory in directories]

    candidates = []
    # Roboflow's ../train/images is next to its data.yaml. The parent may hold another export.
    if written_path.parts[:1] == ("..",):
        candidates += suffix_paths[: len(directories)]
    candidates += direct_paths + suffix_paths
    candidates += [written_path, directories[-1].absolute().parent / written_path]
    if existing_path := next(filter(os.path.exists, candidates), None):
        return existing_path
    # Annotations are often exported without their images.
    annotated = (path for path in candidates if replace_path_component(path, "images", "labels"))
    return next(annotated, direct_paths[0])


def _read_data_yaml(path: Path) -> YoloDatasetConfig:
    try:
        text = read_text(path)
        _check_nesting_depth(text, path)
        # BaseLoader keeps scalars as strings. Other loaders would convert the names no and 010.
        document: Any = yaml.load(text, yaml.BaseLoader)
        data_yaml = msgspec.convert(document, _DataYaml, strict=False)
        written_entries = {}
        for key, value in document.items():
            split = parse_split_name(key)
            if split and value not in _EMPTY_VALUES:
                values = [value] if isinstance(value, str) else value
                written_entries[split] = msgspec.convert(values, list[str])
    except (yaml.YAMLError, msgspec.ValidationError) as error:
        raise YoloError(f"{path}: not a valid data.yaml: {error}") from None

    class_names = _parse_class_names(data_yaml.names, path)
    dataset_root = resolve_entry_path([path.parent], data_yaml.path)
    directories = [dataset_root, path.parent] if os.path.isdir(dataset_root) else [path.parent]
    entries = {
        split: [resolve_entry_path(directories, entry) for entry in split_entries]
        for split, split_entries in written_entries.items()
    }
    return YoloDatasetConfig(entries, LabelMap(class_names, bool(data_yaml.kpt_shape)))


def _check_nesting_depth(text: str, path: Path) -> None:
    depth = 0
    for event in yaml.parse(text, yaml.BaseLoader):
        if isinstance(event, yaml.CollectionStartEvent):
            depth += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            depth -= 1
        if depth > MAX_NESTING_DEPTH:
            raise YoloError(f"{path}: the nesting depth exceeds the limit of {MAX_NESTING_DEPTH}")


def _parse_class_names(names: list[str] | dict[int, str], path: Path) -> tuple[str, ...]:
    names_by_id = names if isinstance(names, dict) else dict(enumerate(names))
    class_ids = list(range(len(names_by_id)))
    for class_id in class_ids:
        if class_id not in names_by_id:
            raise YoloError(
                f"{path}: `names` must have consecutive indices from 0, but {class_id} is missing"
            )
    check_unique(names_by_id.values(), f"{path}: `names`")
    return tuple(normalize_class_name(names_by_id[class_id], path) for class_id in class_ids)


def _read_darknet_data(path: Path) -> YoloDatasetConfig:
    paths_by_key = {}
    assignments = (line.partition("=") for _, line in read_lines(path))
    for key, _, value in assignments:
        if value.strip():
            paths_by_key[key.strip()] = resolve_entry_path([path.parent], value.strip())
    has_names_file = os.path.isfile(paths_by_key.get("names", ""))
    class_names = read_class_names(paths_by_key["names"]) if has_names_file else ()
    entries = {
        parse_split_name(key): [list_path]
        for key, list_path in paths_by_key.items()
        if parse_split_name(key)
    }
    return YoloDatasetConfig(entries, LabelMap(class_names))
