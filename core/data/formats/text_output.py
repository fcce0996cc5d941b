"""Text files of the writable formats. Writes need not be atomic, since the dataset is staged."""

from collections.abc import Iterable
from pathlib import Path


def write_text_file(path: Path, text: str) -> None:
    """Write `text` as UTF-8, and create the parent directories of `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, "utf-8")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    write_text_file(path, "".join(f"{line}\n" for line in lines))
