"""Parsing `Detector`'s `classes`, which renames a model's classes, and `only`, which filters."""

import operator
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Set
from numbers import Integral
from typing import Any

import numpy as np

from ..structures.classes import match_classes, normalize_class_name, read_class_names
from ..utils.errors import YoloError, check_value
from ..utils.urls import is_url, redact_value

type ClassFilter = str | tuple[str | int, ...] | None

MAX_NAMES_IN_MESSAGE = 100


def parse_class_names(classes: Any) -> tuple[str, ...] | None:
    """Return the names for `voc`, `coco`, a file or a list of names; None for no renaming."""
    if classes is None or isinstance(classes, str | os.PathLike):
        check_value(not (classes and is_url(classes)), "classes", classes, "a local file")
        return read_class_names(os.fspath(classes)) if classes else None
    is_ordered = isinstance(classes, Iterable) and not isinstance(classes, Mapping | Set)
    class_names = list(classes) if is_ordered else []
    if not class_names or not all(isinstance(name, str) for name in class_names):
        raise YoloError(
            f"classes must be voc, coco, a file or a list with a name for every class, "
            f"not {redact_value(classes)!r}. To report only some classes, pass their names or ids "
            "as only=[...]."
        )
    class_names = [normalize_class_name(name, "classes") for name in class_names]
    [(most_common_name, count)] = Counter(class_names).most_common(1)
    if count > 1:
        raise YoloError(
            f"classes contains {most_common_name!r} {count} times. Names must be unique."
        )
    return tuple(class_names)


def check_class_count(class_names: tuple[str, ...], class_count: int) -> None:
    """Raise `YoloError` unless there is one name for each of the model's `class_count` classes."""
    if len(class_names) != class_count:
        raise YoloError(
            f"The model has {class_count} classes, but {len(class_names)} names were given as "
            f"classes, starting with {class_names[0]!r}. classes renames every class. To report "
            "a subset, use only (--only). To adapt the model to other classes, convert it with "
            "--train_from_coco."
        )


def parse_class_filter(only: Any) -> ClassFilter:
    """Normalize comma-separated text, a class id, or an iterable of names and ids."""
    if only is None or isinstance(only, str):
        return only
    value = only.tolist() if isinstance(only, np.ndarray) else only
    is_iterable = isinstance(value, Iterable) and not isinstance(value, Mapping | bytes)
    selectors = list(value) if is_iterable else [value]
    is_valid = bool(selectors) and all(map(_is_class_selector, selectors))
    check_value(is_valid, "only", only, "None, or one or more class names or ids")
    return tuple(
        str(selector) if isinstance(selector, str) else operator.index(selector)
        for selector in selectors
    )


def resolve_class_ids(only: ClassFilter, class_names: tuple[str, ...]) -> list[int]:
    """Return the ids that `only` selects. An empty list means no filter."""
    if not only:
        return []
    entries = [only] if isinstance(only, str) else only
    selectors = [selector for entry in entries for selector in _split_entry(entry, class_names)]
    return [_resolve_class_id(selector, class_names) for selector in selectors]


def _is_class_selector(value: object) -> bool:
    return isinstance(value, str | Integral) and not isinstance(value, bool)


def _split_entry(entry: str | int, class_names: tuple[str, ...]) -> list[str | int]:
    if isinstance(entry, int) or entry in class_names:  # a name may contain a comma
        return [entry]
    return [part.strip() for part in entry.split(",") if part.strip()]


def _resolve_class_id(selector: str | int, class_names: tuple[str, ...]) -> int:
    if isinstance(selector, str):
        [class_id] = match_classes([selector], class_names)
        if class_id is not None:
            return class_id
        # If the names are numeric, an unknown number is more likely an invalid name than an id.
        if not selector.isdecimal() or any(name.isdecimal() for name in class_names):
            listed_names = ", ".join(class_names[:MAX_NAMES_IN_MESSAGE])
            raise YoloError(
                f"only: the model has no class {redact_value(selector)!r}. "
                f"Its classes are: {listed_names}"
            )
    class_id = int(selector)
    max_class_id = len(class_names) - 1
    requirement = f"a class id from 0 to {max_class_id}"
    check_value(0 <= class_id <= max_class_id, "only", class_id, requirement)
    return class_id
