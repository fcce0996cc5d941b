"""The top-level keys of a JSON file, which identify its format even if its content is invalid."""

from pathlib import Path

import msgspec

from .records import read_json


def read_top_level_keys(path: Path) -> set[str]:
    """Return the keys of a JSON object, or none for another value. Raise if the JSON is invalid."""
    content = read_json(path, msgspec.Raw, "valid JSON")
    try:
        return set(msgspec.json.decode(content, type=dict[str, msgspec.Raw]))
    except msgspec.ValidationError:
        return set()
