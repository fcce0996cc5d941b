"""Default outputs of freeze and convert, which must never replace or shadow another model.

Sources in different directories can share a name, and so a default output in checkpoint/. A hidden
record next to each such output names its source, so that only that source can overwrite it.
"""

import json
from pathlib import Path

from ..training.config import DEFAULT_OUTPUT_DIRECTORY
from ..utils.errors import YoloError
from ..utils.files import write_json
from .defaults import DEFAULT_MODEL_PATH

# Exports of these sources are written to the source's directory, and have no record.
SUFFIXES_FROZEN_IN_PLACE = (".keras", ".pb")


def get_checkpoint_stem(stem: str, source_path: Path) -> Path:
    """Return checkpoint/`stem`. The stem "model" is prefixed with the source's directory name.

    Commands without --weights load checkpoint/model.*, so only training may create that name.
    """
    if stem.casefold() == DEFAULT_MODEL_PATH.stem:
        stem = f"{source_path.absolute().parent.resolve().name}_{stem}"
    return DEFAULT_OUTPUT_DIRECTORY / stem


def check_default_output(output_path: Path, source_path: Path) -> None:
    """Raise if `output_path`, or the .keras or .pb with its stem, belongs to another model."""
    allowed_sources = {str(source_path.resolve()), _read_source(source_path)} - {None}
    keras_path = output_path.with_suffix(".keras")
    is_in_place = source_path.suffix in SUFFIXES_FROZEN_IN_PLACE and output_path.suffix != ".keras"
    can_replace_unrecorded_exports = is_in_place or _read_source(keras_path) in allowed_sources

    for path in dict.fromkeys([output_path, keras_path, output_path.with_suffix(".pb")]):
        if not path.is_file() or path.samefile(source_path):
            continue
        recorded_source = _read_source(path)
        if recorded_source in allowed_sources:
            continue
        if not recorded_source and can_replace_unrecorded_exports and _is_tf_yolo_export(path):
            continue
        raise YoloError(
            f"{path} exists and may contain {recorded_source or 'another model'}, not "
            f"{source_path}. Specify another --output, or --output {output_path} to write anyway."
        )


def record_source(output_path: Path, source_path: Path) -> None:
    """Record that the current contents of `output_path` were converted from `source_path`."""
    record = {"source": str(source_path.resolve()), "fingerprint": _get_fingerprint(output_path)}
    write_json(_get_record_path(output_path), record)


def _read_source(output_path: Path) -> str | None:
    """Return None if `output_path` has no record, or has been rewritten since it was recorded."""
    try:
        record = json.loads(_get_record_path(output_path).read_bytes())
        is_current = record["fingerprint"] == _get_fingerprint(output_path)
        return record["source"] if is_current else None
    except OSError, ValueError, LookupError, TypeError:
        return None


def _is_tf_yolo_export(path: Path) -> bool:
    from ..formats import pb

    if path.suffix == ".pb":
        return not path.stat().st_size or pb.read_metadata(path) is not None
    return path.suffix == ".xml"  # `check_export_path` rejects one that tf-yolo did not write


def _get_record_path(output_path: Path) -> Path:
    return output_path.with_name(f".{output_path.name}.source")


def _get_fingerprint(path: Path) -> list[int]:
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
