"""Finding and decoding images. A decoded image is RGB uint8 [H, W, 3], with EXIF applied."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pillow_heif
from PIL import Image

from ..utils.errors import YoloError
from ..utils.files import register_input_paths
from ..utils.opencv import cv2
from ..utils.parallel import WeightedSemaphore
from .exif import apply_exif_orientation, get_oriented_size
from .pixel_formats import convert_to_rgb, convert_to_uint8

EncodedImage = str | Path | bytes | BinaryIO
ImageSource = EncodedImage | np.ndarray | Image.Image
ImageSize = tuple[int, int]  # width, height

IMAGE_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".jfif",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".avif",
    ".heic",
    ".heif",
    ".gif",
    ".ppm",
    ".pgm",
)
# The pixels that all threads may decode at a time. A larger image is decoded exclusively.
DECODE_PIXEL_BUDGET = WeightedSemaphore(100_000_000)
MIN_REDUCED_DECODE_SIZE = 1280  # the long edge above which a JPEG may be decoded at reduced size
# The fraction of its rows that a truncated JPEG may lack and still be valid.
MAX_MISSING_ROW_FRACTION = 0.05
THUMBNAIL_SIZE = 16

# Pillow supports many more, including EPS, for which it runs Ghostscript.
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "WEBP", "TIFF", "AVIF", "HEIF", "GIF", "PPM")
_TIFF_SIGNATURES = (b"II*\0", b"MM\0*")
_JPEG_END_MARKER = b"\xff\xd9"
_JPEG_BLOCK_HEIGHT = 16
_JPEG_FILL_VALUE = 128  # the gray level that the decoder gives to missing blocks
_SMALLEST_DECODE_SIZE = 1  # the `long_edge` for an integrity check, which discards the pixels
_THUMBNAIL_DECODE_SIZE = 3 * THUMBNAIL_SIZE  # the minimum long edge of a thumbnail's source

pillow_heif.register_heif_opener()


def read_image(source: ImageSource) -> np.ndarray:
    """Return an image as RGB uint8 [H, W, 3], with its EXIF orientation applied."""
    with decode_image(source) as (image, _):
        return image


@contextmanager
def decode_image(
    source: ImageSource, long_edge: int = 0, *, always_reduce: bool = False
) -> Iterator[tuple[np.ndarray, ImageSize]]:
    """Decode an image. An encoded one counts against DECODE_PIXEL_BUDGET until the block exits.

    Args:
        source: A path, encoded bytes, a binary file, an array or a PIL image.
        long_edge: If nonzero, a large JPEG is decoded at a reduced size of at least this long edge.
        always_reduce: Whether `long_edge` also applies to a small JPEG.

    Yields:
        The RGB uint8 array [H, W, 3], and the width and height of the image at full size.
    """
    if isinstance(source, np.ndarray | Image.Image):
        image = _convert_decoded_image(source)
        yield image, (image.shape[1], image.shape[0])
        return

    with ExitStack() as budget_scope:
        with _open_image(source) as (pil_image, file):
            # Checked first, because reading the EXIF data of a PNG decodes it.
            has_16_bit_color = _has_16_bit_color(pil_image)
            image_size = get_oriented_size(pil_image)
            if long_edge and (always_reduce or should_decode_reduced(image_size, long_edge)):
                _request_reduced_size(pil_image, long_edge)
            pixel_count = pil_image.width * pil_image.height
            budget_scope.enter_context(DECODE_PIXEL_BUDGET.acquire(pixel_count))
            if has_16_bit_color:
                image = _decode_with_opencv(file)
            else:
                image = _decode_with_pillow(pil_image, file)
        del pil_image  # it holds a second copy of the pixels
        yield image, image_size


def should_decode_reduced(image_size: ImageSize, long_edge: int) -> bool:
    """Whether a reduced JPEG decode saves enough time to justify its slightly different pixels."""
    if long_edge == _SMALLEST_DECODE_SIZE:
        return True
    return max(image_size) > max(MIN_REDUCED_DECODE_SIZE, 4 * long_edge)


def is_decoded_reduced(path: Path, long_edge: int) -> bool:
    """Whether `decode_image(path, long_edge)` yields a reduced image. Only the header is read."""
    with _open_image(path) as (pil_image, _):
        full_size = pil_image.size
        if should_decode_reduced(full_size, long_edge):
            _request_reduced_size(pil_image, long_edge)
        return pil_image.size != full_size


def read_image_size(path: Path, decode: bool = False) -> ImageSize:
    """Return the width and height with EXIF applied. `decode` also checks the file's integrity."""
    if decode:
        with decode_image(path, _SMALLEST_DECODE_SIZE) as (_, image_size):
            return image_size
    with _open_image(path) as (pil_image, _):
        return get_oriented_size(pil_image)


def read_thumbnail(path: Path) -> tuple[ImageSize, bytes]:
    """Decode the entire file. Return the image size and THUMBNAIL_SIZE ** 2 gray levels."""
    with decode_image(path, _THUMBNAIL_DECODE_SIZE, always_reduce=True) as (image, image_size):
        gray = Image.fromarray(image).convert("L")
    # A reduced JPEG's size is rounded up, which would shift it against a copy of another size.
    scale = round(max(image_size) / max(gray.size))
    width, height = image_size
    box = (0, 0, min(gray.width, width / scale), min(gray.height, height / scale))
    thumbnail = gray.resize((THUMBNAIL_SIZE, THUMBNAIL_SIZE), Image.Resampling.BILINEAR, box)
    return image_size, thumbnail.tobytes()


def find_images(paths: Iterable[Path]) -> list[Path]:
    """Expand each directory in `paths` to its non-hidden image files, sorted by name."""
    image_paths = []
    for path in paths:
        if not path.is_dir():
            image_paths.append(path)
            continue
        directory_images = sorted(filter(is_image_path, path.iterdir()))
        if not directory_images:
            raise YoloError(f"{path}: no images in this directory ({' '.join(IMAGE_SUFFIXES)})")
        image_paths += directory_images
    return image_paths


def is_image_path(path: Path) -> bool:
    """Whether `path` has an image suffix and is not hidden. The file is not opened."""
    return path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".")


def _convert_decoded_image(image: np.ndarray | Image.Image) -> np.ndarray:
    if isinstance(image, Image.Image):
        return convert_to_rgb(apply_exif_orientation(image))
    channel_shape = image.shape[2:]
    if image.dtype != np.uint8 or channel_shape not in [(), (3,), (4,)] or not image.size:
        raise YoloError(
            f"An image array must be RGB uint8 [height, width, 3], not {image.dtype} {image.shape}"
        )
    return image if channel_shape == (3,) else convert_to_rgb(Image.fromarray(image))


@contextmanager
def _open_image(source: EncodedImage) -> Iterator[tuple[Image.Image, BinaryIO]]:
    """Parse the header, and convert the decoding errors of the block to `YoloError`."""
    if not isinstance(source, str | Path | bytes) and not hasattr(source, "read"):
        raise YoloError(
            "An image must be a path, bytes, a binary file, an array or a PIL image, "
            f"not {type(source).__name__}"
        )
    name = source if isinstance(source, str | Path) else "In-memory image"
    try:
        with _open_binary_file(source) as file:
            yield _identify_image(file), file
    except FileNotFoundError:
        raise YoloError(f"{name}: no such image file") from None
    except Image.UnidentifiedImageError:
        formats = ", ".join(_PILLOW_FORMATS)
        raise YoloError(f"{name}: empty, or not a supported image format ({formats})") from None
    except (OSError, ValueError, SyntaxError, EOFError, Image.DecompressionBombError) as error:
        raise YoloError(f"{name}: cannot read the image: {error}") from None


def _open_binary_file(source: EncodedImage) -> BinaryIO:
    if isinstance(source, str | Path):
        register_input_paths(source)
        return open(source, "rb")
    return io.BytesIO(source if isinstance(source, bytes) else source.read())


def _identify_image(file: BinaryIO) -> Image.Image:
    try:
        return Image.open(file, formats=_PILLOW_FORMATS)
    except Image.UnidentifiedImageError:
        file.seek(0)
        if file.read(4) not in _TIFF_SIGNATURES:
            raise
        return Image.fromarray(_decode_with_opencv(file))  # Pillow has no floating-point RGB mode


def _has_16_bit_color(pil_image: Image.Image) -> bool:
    """Pillow keeps only the upper 8 bits of such a file, which leaves 12-bit data nearly black."""
    first_tile = getattr(pil_image, "tile", [])[:1]
    return bool(re.search(r"RGB[AX]?;16", str(first_tile)))


def _request_reduced_size(pil_image: Image.Image, long_edge: int) -> None:
    """Downscale a JPEG, or select a large enough HEIF thumbnail. Other formats ignore this."""
    width, height = (max(1, edge * long_edge // max(pil_image.size)) for edge in pil_image.size)
    pil_image.draft(None, (width, height))


def _decode_with_pillow(pil_image: Image.Image, file: BinaryIO) -> np.ndarray:
    try:
        pil_image.load()
    except OSError:
        if pil_image.format not in ("JPEG", "MPO"):
            raise
        pil_image = _decode_truncated_jpeg(file)
    return convert_to_rgb(apply_exif_orientation(pil_image))


def _decode_truncated_jpeg(file: BinaryIO) -> Image.Image:
    """Decode a JPEG that lacks its last bytes. Raise `OSError` if too many rows are missing."""
    file.seek(0)
    pil_image = Image.open(io.BytesIO(file.read() + _JPEG_END_MARKER), formats=["JPEG"])
    width, height = pil_image.size
    row_count = min(height, _JPEG_BLOCK_HEIGHT + int(MAX_MISSING_ROW_FRACTION * height))
    bottom_rows = pil_image.crop((0, height - row_count, width, height))
    if bottom_rows.convert("L").getextrema() == (_JPEG_FILL_VALUE, _JPEG_FILL_VALUE):
        raise OSError("the file is truncated")
    return pil_image


def _decode_with_opencv(file: BinaryIO) -> np.ndarray:
    """Decode a color image at its full bit depth, and scale it to uint8."""
    file.seek(0)
    flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
    bgr = cv2.imdecode(np.frombuffer(file.read(), np.uint8), flags)
    if bgr is None:
        raise OSError("the file is corrupt")
    return convert_to_uint8(bgr[..., ::-1])
