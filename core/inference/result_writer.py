"""Writing detections as JSON and CSV, incrementally."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

from ..utils.files import check_output_path
from ..utils.streams import is_stream, open_output
from ..utils.system_errors import report_write_errors
from .detections import COORDINATE_NAMES, Detections

DETECTION_COLUMNS = ("class", "score", *COORDINATE_NAMES)

_JSON_FOOTER = b"\n]\n"
# A spreadsheet may also split a cell at a semicolon, a tab or a line break.
_FORMULA_START_PATTERN = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+@-])")


class ResultWriter(ExitStack):
    """A context manager whose files are valid after every image, so an interruption loses none.

    The first `add_detections` creates the files, so a command that fails earlier replaces neither.

    Args:
        json_path: The JSON file to write, or None.
        csv_path: The CSV file to write, or None.
        extra_columns: The CSV columns between `image` and DETECTION_COLUMNS.
    """

    def __init__(
        self, json_path: Path | None, csv_path: Path | None, extra_columns: tuple[str, ...] = ()
    ) -> None:
        super().__init__()
        self._json_path = json_path
        self._csv_path = csv_path
        self._columns = ("image", *extra_columns, *DETECTION_COLUMNS)
        self._json_file: _AppendOnlyFile | None = None
        self._csv_file: _AppendOnlyFile | None = None

    def add_detections(
        self, image_name: str, detections: Detections, **extra_fields: float
    ) -> None:
        """Append one image's detections. `extra_fields` go into its JSON entry and its CSV rows."""
        if self._json_path:
            self._append_json(self._json_path, extra_fields | detections.to_record(image_name))
        if self._csv_path:
            rows = [{"image": image_name, **extra_fields, **row} for row in detections.to_rows()]
            self._append_csv(self._csv_path, rows)

    def _append_json(self, path: Path, record: dict[str, object]) -> None:
        text = json.dumps(record, ensure_ascii=False)
        if self._json_file:
            self._json_file.append_text(",\n" + text)
        else:
            self._json_file = self._open_file(path, _JSON_FOOTER)
            self._json_file.append_text("[\n" + text)

    def _append_csv(self, path: Path, rows: list[dict[str, object]]) -> None:
        if not self._csv_file:
            self._csv_file = self._open_file(path)
            self._csv_file.append_text(_format_csv([self._columns]))
        escaped_rows = ([_escape_formula(row[column]) for column in self._columns] for row in rows)
        self._csv_file.append_text(_format_csv(escaped_rows))

    def _open_file(self, path: Path, footer: bytes = b"") -> _AppendOnlyFile:
        file = _AppendOnlyFile(path, footer)
        self.callback(file.close)
        return file


class _AppendOnlyFile:
    """UTF-8 text that ends in `footer` after every append. A stream gets it once, on closing."""

    def __init__(self, path: Path, footer: bytes) -> None:
        check_output_path(path)
        self._path = path
        self._footer = footer
        self._is_stream = is_stream(path)
        with report_write_errors(path):
            self._file: BinaryIO = open_output(path)

    def append_text(self, text: str) -> None:
        with report_write_errors(self._path):
            self._file.write(text.encode(errors="backslashreplace"))
            if not self._is_stream:
                self._file.write(self._footer)
                self._file.seek(-len(self._footer), os.SEEK_CUR)
            self._file.flush()

    def close(self) -> None:
        with report_write_errors(self._path), self._file:
            if self._is_stream:
                self._file.write(self._footer)


def _format_csv(rows: Iterable[Iterable[object]]) -> str:
    buffer = io.StringIO()
    csv.writer(buffer).writerows(rows)
    return buffer.getvalue()


def _escape_formula(cell: object) -> object:
    """Insert an apostrophe before text that a spreadsheet would evaluate as a formula."""
    if not isinstance(cell, str):
        return cell
    return _FORMULA_START_PATTERN.sub(r"\1'", cell)
