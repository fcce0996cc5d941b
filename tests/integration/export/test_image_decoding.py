"""The decoder behind `serving_bytes` gives the pixels that `Detector` reads."""

import io
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from tf_yolo.data.image_io import read_image
from tf_yolo.export.saved_model import write_model
from tf_yolo.formats import pb
from tf_yolo.formats.graph_def import read_graph_def
from tf_yolo.structures.model_config import EndToEndConfig, ModelConfig
from tf_yolo.utils.framework import tf
from tf_yolo.utils.opencv import cv2

PIXELS = cv2.resize(np.random.default_rng(0).integers(0, 256, (5, 6, 4), np.uint8), (51, 80))
RGBA = Image.fromarray(PIXELS)
RGB = RGBA.convert("RGB")
PALETTE = RGB.quantize(16)
TWELVE_BIT = PIXELS.astype(np.uint16) * 16


def encode_image(image, file_format, **options):
    file = io.BytesIO()
    image.save(file, file_format, **options)
    return file.getvalue()


def encode_with_opencv(suffix, pixels):
    return cv2.imencode(suffix, pixels)[1].tobytes()


def encode_animation(image, file_format, **options):
    return encode_image(
        image, file_format, save_all=True, append_images=[image.rotate(9)], **options
    )


def create_exif(orientation):
    exif = Image.Exif()
    exif[271] = "camera"
    exif[274] = orientation
    exif.endian = "<>"[orientation % 2]
    return exif


def add_hot_pixel(gray):
    gray = gray.copy()
    gray[7, 7] = 65535
    return gray


NOISE = Image.fromarray(np.random.default_rng(0).integers(0, 256, (160, 200, 3), np.uint8))
FILES = {
    **{f"jpeg {mode}": encode_image(RGB.convert(mode), "JPEG") for mode in ("L", "RGB", "CMYK")},
    "jpeg without end marker": encode_image(RGB, "JPEG")[:-2],
    "jpeg xmp": encode_image(RGB, "JPEG", xmp=b'<x tiff:Orientation="6"/>'),
    **{
        f"jpeg exif {orientation}": encode_image(RGB, "JPEG", exif=create_exif(orientation))
        for orientation in range(1, 10)
    },
    **{f"png {mode}": encode_image(RGBA.convert(mode), "PNG") for mode in ("1", "L", "LA", "RGBA")},
    "png rgb exif": encode_image(RGB, "PNG", exif=create_exif(6)),
    "png 4-bit palette": encode_image(PALETTE, "PNG"),
    "png transparent index": encode_image(PALETTE, "PNG", transparency=3),
    "png palette with alpha": encode_image(RGBA.quantize(), "PNG"),
    "png transparent color": encode_image(RGB, "PNG", transparency=RGB.getpixel((0, 0))),
    "png animated": encode_animation(RGB, "PNG"),
    "png 12-bit color": encode_with_opencv(".png", TWELVE_BIT[..., :3]),
    "png 12-bit with alpha": encode_with_opencv(".png", TWELVE_BIT),
    "png 12-bit gray": encode_with_opencv(".png", TWELVE_BIT[..., 0]),
    "png hot pixel": encode_with_opencv(".png", add_hot_pixel(TWELVE_BIT[..., 0])),
    "png 16-bit color": encode_with_opencv(".png", TWELVE_BIT[..., :3] * 13),
    "png 16-bit constant": encode_with_opencv(".png", np.full((4, 5), 30000, np.uint16)),
    "webp lossy": encode_image(RGB, "WEBP"),
    "webp alpha": encode_image(RGBA, "WEBP"),
    "webp animated": encode_animation(RGBA, "WEBP"),
    "webp exif after 64 KiB": encode_image(NOISE, "WEBP", lossless=True, exif=create_exif(8)),
    "gif": encode_image(RGB, "GIF"),
    "gif transparent": encode_image(PALETTE, "GIF", transparency=3, comment="a, b"),
    "gif local palette": encode_image(PALETTE, "GIF", transparency=3, include_color_table=True),
    "gif animated": encode_animation(RGB, "GIF"),
    "gif animated transparent": encode_animation(PALETTE, "GIF", transparency=3, loop=0),
    **{f"bmp {mode}": encode_image(RGBA.convert(mode), "BMP") for mode in ("L", "RGB", "RGBA")},
    "bmp palette": encode_image(PALETTE, "BMP"),
    "bmp alpha mask": encode_with_opencv(".bmp", PIXELS),
}
UNSUPPORTED_FILES = {
    "empty": (b"", "JPEG, PNG, WebP, GIF or BMP"),
    "tiff": (encode_image(RGB, "TIFF"), "JPEG, PNG, WebP, GIF or BMP"),
    "1-bit bmp": (encode_image(RGB.convert("1"), "BMP"), "8, 24 or 32"),
    "truncated jpeg": (encode_image(NOISE, "JPEG")[:5000], "truncated"),
}


@pytest.fixture(scope="module")
def decode_image(tmp_path_factory):
    """The `serving_bytes` signature of a model whose outputs are its input pixels."""
    directory = tmp_path_factory.mktemp("identity")
    model_config = ModelConfig.from_architecture("yolov3-tiny", ("a",))
    model_config = replace(model_config, end_to_end=EndToEndConfig(0.3, 0.45))
    with tf.Graph().as_default() as graph:
        tf.constant(pb.serialize_metadata(model_config), name=pb.METADATA_NODE)
        image = tf.compat.v1.placeholder(tf.uint8, [1, None, None, 3], pb.END_TO_END_INPUT_NODE)
        for name in pb.END_TO_END_OUTPUT_NODES:
            tf.identity(image, name=name)
    (directory / "identity.pb").write_bytes(graph.as_graph_def().SerializeToString())
    write_model(directory / "identity.pb", directory / pb.SAVED_MODEL_FILENAME)
    # This raises if `Detector` would reject an operation.
    read_graph_def(directory / pb.SAVED_MODEL_FILENAME)
    model = tf.saved_model.load(directory)

    def decode_image(contents):
        outputs = model.signatures["serving_bytes"](image_bytes=tf.constant([contents]))
        return outputs["boxes"][0].numpy()

    return decode_image


@pytest.mark.parametrize("name", FILES)
def test_serving_bytes_decodes_the_same_pixels_as_detector(decode_image, name):
    np.testing.assert_array_equal(decode_image(FILES[name]), read_image(FILES[name]), strict=True)


@pytest.mark.parametrize("name", UNSUPPORTED_FILES)
def test_serving_bytes_rejects_unsupported_files(decode_image, name):
    contents, expected = UNSUPPORTED_FILES[name]
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"image_bytes.*{expected}"):
        decode_image(contents)
