"""Class names from a two-column table near the annotations, as Open Images provides."""

import csv
import io
import os
import re
from collections.abc import Mapping
from pathlib import Path

from ...utils.errors import YoloError
from ..formats.records import read_annotation_text
from ..image_io import is_image_path
from ..report import ValidationReport

MAX_TABLE_BYTES = 2**23

_MACHINE_ID = re.compile(r"/[mg]/\w+|n\d{8}")  # Freebase and WordNet
_TABLE_NAME = re.compile(r"(?i).*(class|label|name|categor|descri|synset).*\.(csv|tsv|txt)")


def is_machine_id(name: str) -> bool:
    """Return whether `name` is an id such as /m/01g317 or n02084071."""
    return bool(_MACHINE_ID.fullmatch(name))


def find_display_names(
    locations: Mapping[str, str], directories: set[Path], report: ValidationReport
) -> dict[str, str]:
    """Return a display name for each class id in `locations`, or {} if no table lists them.

    `locations` maps each id to a line that uses it. `directories` hold the annotation files.
    """
    tables = {path: _read_table(path) for path in _list_tables(directories)}
    tables = {path: table for path, table in tables.items() if locations.keys() & table.keys()}
    has_machine_ids = any(map(is_machine_id, locations))
    if not tables:
        if has_machine_ids:
            report.warnings.append(
                f"Classes such as {min(locations)} keep their ids as names. For display names, put "
                "the dataset's class descriptions CSV next to the annotations."
            )
        return {}
    # Of Open Images' tables, the smallest is the one for boxes.
    path = min(tables, key=lambda path: (len(locations.keys() - tables[path]), len(tables[path])))
    table = tables[path]
    missing_ids = sorted(locations.keys() - table.keys())
    if missing_ids:
        raise YoloError(
            f"{locations[missing_ids[0]]}: class {missing_ids[0]} is not in {path}. Add it there."
        )
    for other_path, other_table in tables.items():
        conflicts = (key for key in locations if other_table.get(key, table[key]) != table[key])
        key = next(conflicts, None)
        if key and not has_machine_ids:
            raise YoloError(
                f"Class {key} is {table[key]!r} in {path}, but {other_table[key]!r} in "
                f"{other_path}. Remove one of them, or pass --classes."
            )
    report.info_messages.append(f"Using the class names of {path}.")
    # Open Images has homonyms, which must stay separate classes.
    first_ids: dict[str, str] = {}
    for key, name in table.items():
        first_ids.setdefault(name, key)
    return {
        key: name if first_ids[name] == key else f"{name} ({key})"
        for key, name in table.items()
        if key in locations
    }


def _list_tables(directories: set[Path]) -> list[Path]:
    search_directories = set()
    for directory in directories:
        absolute = Path(os.path.abspath(directory))
        search_directories |= {absolute, absolute / "metadata", absolute.parent / "metadata"}
        if re.search(r"(?i)ann|label|box|csv|train|val|test", absolute.name):
            search_directories.add(absolute.parent)
    return [
        path
        for directory in sorted(search_directories)
        for path in sorted(directory.glob("*.[cCtT][sSxX][vVtT]"))
        if _TABLE_NAME.fullmatch(path.name)
        if path.is_file() and path.stat().st_size <= MAX_TABLE_BYTES
    ]


def _read_table(path: Path) -> dict[str, str]:
    """Map ids to names, whichever column comes first. Return {} for any other type of file."""
    text = read_annotation_text(path)
    for delimiter in ",;\t":
        reader = csv.reader(io.StringIO(text, None), delimiter=delimiter, skipinitialspace=True)
        table: dict[str, str] = {}
        try:
            for row in reader:
                cells = [cell.strip() for cell in row if cell.strip()]
                if len(cells) > 2:
                    table = {}
                    break
                ids = [cell for cell in cells if cell.isdecimal() or is_machine_id(cell)]
                if len(cells) < 2 or len(ids) != 1:
                    continue  # a title or header
                name = cells[1 - cells.index(ids[0])]
                if table.setdefault(ids[0], name) != name or is_image_path(Path(name)):
                    return {}  # image-level labels
        except csv.Error:
            continue
        if table:
            return table
    return {}
