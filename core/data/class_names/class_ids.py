"""Building a dataset's list of class names, and mapping each annotation's label to a class id."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ...structures.classes import (
    VOC_CLASSES,
    get_class_match_key,
    match_classes,
    normalize_class_name,
    read_class_names,
)
from ...utils.errors import YoloError
from ..formats.records import ImageRecord, ParseContext, check_encoding
from ..formats.registry import LabelType
from ..layout import DatasetLayout
from ..report import ValidationReport
from ..splits.holdout import merge_class_names
from .list_names import find_list_names
from .table import find_display_names, is_machine_id

ClassNames = tuple[str, ...]
Label = str | int  # a class name or index, as written in an annotation file
ClassIds = dict[Label, int]
ClassAssignment = tuple[ClassNames, dict[ClassNames, ClassIds]]


class ResolvedRecord(NamedTuple):
    image_path: Path
    record: ImageRecord
    class_names: ClassNames = ()  # the label map of the record's annotation file, if it has one


def assign_class_ids(
    layout: DatasetLayout,
    records: list[ResolvedRecord],
    context: ParseContext,
    explicit_names: ClassNames,
    fallback_names: ClassNames,
) -> ClassAssignment:
    """Determine the class names of `records`, and the class id of each label.

    Args:
        layout: The dataset that `records` were read from.
        records: The parsed annotations.
        context: The context that they were parsed with.
        explicit_names: The names from --classes, or ().
        fallback_names: The names of class indices that have no other names, or ().

    Returns:
        The class names, and for each distinct `ResolvedRecord.class_names`, the id of each label.
    """
    label_locations = {
        annotation.label: annotation.source_location
        for resolved in records
        for annotation in resolved.record.annotations
    }
    # A file without boxes needs no label map.
    used_label_maps = dict.fromkeys(
        resolved.class_names
        for resolved in records
        if resolved.class_names or resolved.record.annotations
    )
    label_maps = list(used_label_maps) or [()]
    declared_locations = dict.fromkeys(context.class_names, str(layout.path))
    for label, location in (declared_locations | label_locations).items():
        check_encoding(str(label), location)
    display_names = _find_display_names(
        layout, label_locations, context, explicit_names, any(label_maps)
    )

    if layout.format.label_type is LabelType.INDEX:
        return _assign_ids_to_indices(
            layout, records, label_maps, context.report, explicit_names, fallback_names
        )
    if layout.format.label_type is LabelType.NAME_OR_INDEX and not display_names:
        known_names = {
            name for names in (*label_maps, explicit_names, fallback_names) for name in names
        }
        if _are_class_indices(set(map(str, label_locations)), known_names):
            return _merge_label_maps(label_maps, explicit_names, fallback_names, str)
    class_names, class_ids = _assign_ids_to_names(layout, label_locations, display_names, context)
    return class_names, dict.fromkeys(label_maps, class_ids)


def _assign_ids_to_indices(
    layout: DatasetLayout,
    records: list[ResolvedRecord],
    label_maps: list[ClassNames],
    report: ValidationReport,
    explicit_names: ClassNames,
    fallback_names: ClassNames,
) -> ClassAssignment:
    if explicit_names or () not in label_maps:
        return _merge_label_maps(label_maps, explicit_names, explicit_names or fallback_names, int)

    if layout.format.is_derived:
        images = [(image_path, record) for image_path, record, names in records if not names]
        list_paths = layout.list_annotation_paths()
        names_by_index = find_list_names(list_paths, images, fallback_names, report)
        if names_by_index:
            # Its indices may have gaps, so it cannot be converted to a label map.
            list_names = tuple(dict.fromkeys(names_by_index.values()))
            class_names = merge_class_names([*filter(None, label_maps), list_names])
            return class_names, {
                label_map: _map_class_ids(dict(enumerate(label_map)) or names_by_index, class_names)
                for label_map in label_maps
            }

    if fallback_names:
        report.info_messages.append(
            f"{layout.path} has no class names, so its class indices are assumed to be the model's."
        )
    elif _is_derived_from_voc(layout, records):
        fallback_names = VOC_CLASSES
        report.info_messages.append(
            f"{layout.path} has no class names, so VOC's are used. Pass --classes to override them."
        )
    else:
        report.emit_messages()
        raise YoloError(
            f"{layout.path}: the annotations have class indices, but no class names. Pass "
            "--classes (voc, coco or a file with one name per line), or put the names in "
            "classes.names next to the annotations."
        )
    return _merge_label_maps(label_maps, (), fallback_names, int)


def _merge_label_maps(
    label_maps: list[ClassNames],
    explicit_names: ClassNames,
    fallback_names: ClassNames,
    convert_index: Callable[[int], Label],
) -> ClassAssignment:
    """Merge the label maps. `convert_index` converts an index to the label that denotes it."""
    names_by_label_map = {
        label_map: _apply_explicit_names(label_map, explicit_names) or fallback_names
        for label_map in label_maps
    }
    class_names = merge_class_names(names_by_label_map.values())
    class_ids = {}
    for label_map, names in names_by_label_map.items():
        matched_ids = match_classes(names, class_names)
        class_ids[label_map] = {
            convert_index(index): class_id or 0 for index, class_id in enumerate(matched_ids)
        }
    return class_names, class_ids


def _assign_ids_to_names(
    layout: DatasetLayout,
    label_locations: dict[Label, str],
    display_names: dict[str, str],
    context: ParseContext,
) -> tuple[ClassNames, ClassIds]:
    """Order the classes as the dataset declares them, followed by the others alphabetically."""
    names_by_label = {
        label: normalize_class_name(display_names.get(str(label), str(label)), location)
        for label, location in label_locations.items()
    }
    declared_names = [
        normalize_class_name(display_names.get(name, name), layout.path)
        for name in context.class_names or display_names
    ]
    ordered_names = declared_names or _find_standard_order(layout, set(names_by_label.values()))
    class_names = tuple(dict.fromkeys([*ordered_names, *sorted(names_by_label.values())]))

    first_spellings: dict[str, str] = {}
    for name in class_names:
        first_spelling = first_spellings.setdefault(get_class_match_key(name), name)
        if first_spelling != name:
            context.report.warnings.append(
                f"{first_spelling!r} and {name!r} are treated as separate classes."
            )
    ids_by_name = {name: class_id for class_id, name in enumerate(class_names)}
    return class_names, {label: ids_by_name[name] for label, name in names_by_label.items()}


def _map_class_ids(names_by_index: dict[int, str], class_names: ClassNames) -> ClassIds:
    class_ids = match_classes(list(names_by_index.values()), class_names)
    return {index: class_id or 0 for index, class_id in zip(names_by_index, class_ids, strict=True)}


def _find_display_names(
    layout: DatasetLayout,
    label_locations: dict[Label, str],
    context: ParseContext,
    explicit_names: ClassNames,
    has_label_map: bool,
) -> dict[str, str]:
    """Look up classes that are written as ids, unless --classes or a names file covers them."""
    locations = {str(label): location for label, location in label_locations.items()}
    may_be_indices = layout.format.label_type is LabelType.NAME_OR_INDEX
    if may_be_indices and all(map(str.isdecimal, locations)):
        if explicit_names or has_label_map:
            return {}
    else:
        locations = dict.fromkeys(context.class_names, str(layout.path)) | locations
        locations = {name: location for name, location in locations.items() if is_machine_id(name)}
    if not locations or locations.keys() & set(explicit_names):
        return {}
    directories = {path.parent for path in layout.list_annotation_paths()}
    display_names = find_display_names(locations, directories, context.report)
    for class_id, name in display_names.items():
        check_encoding(name, f"{layout.path}: the class table's name for {class_id}")
    return display_names


def _are_class_indices(labels: set[str], known_names: set[str]) -> bool:
    """Numeric labels may also be class names, such as the speed limits 20 and 50."""
    are_unknown_numbers = all(map(str.isdecimal, labels)) and not labels <= known_names
    return are_unknown_numbers and not all(map(str.isdecimal, known_names))


def _apply_explicit_names(label_map: ClassNames, explicit_names: ClassNames) -> ClassNames:
    """--classes replaces a label map if they have no name in common. Otherwise it selects."""
    if not explicit_names:
        return label_map
    matched_ids = match_classes(label_map, explicit_names)
    return label_map if any(class_id is not None for class_id in matched_ids) else explicit_names


def _is_derived_from_voc(layout: DatasetLayout, records: list[ResolvedRecord]) -> bool:
    """Other trainers convert VOC to annotation lists without writing a names file."""
    if not layout.format.is_derived:
        return False
    first_image_path = records[0].image_path if records else ""
    if not re.search(r"^voc_|VOC20\d\d", f"{layout.path.name} {first_image_path}"):
        return False
    return all(
        int(annotation.label) < len(VOC_CLASSES)
        for resolved in records
        for annotation in resolved.record.annotations
    )


def _find_standard_order(layout: DatasetLayout, names: set[str]) -> ClassNames:
    """Return the names of classes.names, or VOC's in a devkit, if they include all of `names`."""
    names_path = layout.path / "classes.names"
    if os.path.isfile(names_path):
        listed_names = read_class_names(names_path)
        if names <= set(listed_names):
            return listed_names
    paths = (source.path for sources in layout.splits.values() for source in sources)
    first_path = next(paths, None)
    is_in_devkit = first_path and re.search(r"VOC20\d\d", str(first_path.absolute()))
    return VOC_CLASSES if is_in_devkit and names <= set(VOC_CLASSES) else ()
