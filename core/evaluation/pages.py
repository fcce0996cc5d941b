"""Rendering of self-contained HTML reports."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ..utils.errors import YoloError
from ..utils.files import check_output_paths, write_text

PAGE_FILENAME = "index.html"
THUMBNAIL_LONG_EDGE = 640
GENERATOR_MARKER = b'content="tf-yolo"'


def check_report_directory(output_directory: Path) -> None:
    """Raise `YoloError` if a report would overwrite anything except an earlier report."""
    page_path = output_directory / PAGE_FILENAME
    check_output_paths(page_path)
    if output_directory.is_file():
        raise YoloError(f"{output_directory} is a file, but --report must be a directory")
    if page_path.is_file() and GENERATOR_MARKER not in page_path.read_bytes():
        raise YoloError(
            f"{page_path} already exists and was not written by tf-yolo. "
            f"Move it or change --report ({output_directory})."
        )


def write_page(output_directory: Path, template_name: str, **variables: Any) -> Path:
    """Render a Jinja template of this package as PAGE_FILENAME, and return that file's path."""
    import jinja2  # slow to import, and rarely needed

    template_source = Path(__file__).with_name(template_name).read_text("utf-8")
    template = jinja2.Template(template_source, autoescape=True, undefined=jinja2.StrictUndefined)
    page_path = output_directory / PAGE_FILENAME
    write_text(page_path, template.render(variables))
    return page_path


def encode_jpeg_base64(image: np.ndarray) -> str:
    """Return a JPEG thumbnail of an RGB image [H, W, 3], in Base64."""
    thumbnail = Image.fromarray(image)
    thumbnail.thumbnail((THUMBNAIL_LONG_EDGE, THUMBNAIL_LONG_EDGE))
    buffer = io.BytesIO()
    thumbnail.save(buffer, "JPEG", quality=80)
    return base64.b64encode(buffer.getvalue()).decode()
