"""`data.image_io.read_image` as TensorFlow operations: from a file's bytes to its RGB pixels.

TensorFlow's decoders ignore EXIF, transparency, BMP palettes and the value range of 16-bit
images, so the graph reads those from the file itself. `contents` is a scalar string tensor.
"""

from typing import Any

from ..data.image_io import MAX_MISSING_ROW_FRACTION
from ..utils.framework import tf

# Regular expressions are RE2's, in which \C matches any byte.
_EXIF_HEADER = r"(?:Exif\x00\x00|eXIf|EXIF\C{4})(?:II\*\x00|MM\x00\*)"  # JPEG, PNG, WebP
_XMP_ORIENTATION = r'tiff:Orientation(?:="|>)'
_ORIENTATION_TAG = 274
_MAX_EXIF_ENTRIES = 512
_EXIF_ENTRY_BYTES = 12
# For each orientation: the axis that becomes the rows, then the steps along rows and columns.
_ORIENTATIONS = [
    (0, 1, 1),  # no tag
    (0, 1, 1),
    (0, 1, -1),
    (0, -1, -1),
    (0, -1, 1),
    (1, 1, 1),
    (1, 1, -1),
    (1, -1, -1),
    (1, -1, 1),
]
_JPEG_END_MARKER = b"\xff\xd9"
_PNG_GRAY, _PNG_GRAY_ALPHA = 0, 4  # color types
_GIF_CONTROL_HEADER = b"!\xf9\x04"  # followed by flags, a 2-byte delay and the transparent index
_BMP_UNCOMPRESSED, _BMP_BITFIELDS = 0, 3
_BMP_BGR_MASKS = [0, 0, 255, 0, 0, 255, 0, 0, 255, 0, 0, 0]
_MAX_UINT16 = 65535


def decode_image(contents: tf.Tensor) -> tf.Tensor:
    """Return uint8 [H, W, 3], or fail with an InvalidArgumentError that names the formats."""
    is_jpeg = _has_bytes(contents, 0, b"\xff\xd8\xff")
    is_png = _has_bytes(contents, 0, b"\x89PNG")
    is_webp = _has_bytes(contents, 0, b"RIFF") & _has_bytes(contents, 8, b"WEBP")
    is_gif = _has_bytes(contents, 0, b"GIF8")
    is_bmp = _has_bytes(contents, 0, b"BM")
    contents = _assert_condition(
        is_jpeg | is_png | is_webp | is_gif | is_bmp,
        contents,
        "image_bytes must be a JPEG, PNG, WebP, GIF or BMP file.",
    )
    image = _merge_branches(
        _decode_jpeg(_start_branch(is_jpeg, contents)),
        _decode_png(_start_branch(is_png, contents)),
        _decode_webp(_start_branch(is_webp, contents)),
        _decode_gif(_start_branch(is_gif, contents)),
        _decode_bmp(_start_branch(is_bmp, contents)),
    )
    orientation = tf.where(is_gif | is_bmp, 0, _read_orientation(contents))
    image = _apply_orientation(image, orientation)
    image.set_shape([None, None, 3])
    return image


def _decode_jpeg(contents: tf.Tensor) -> tf.Tensor:
    terminated = tf.strings.join([contents, _JPEG_END_MARKER])
    # The default, faster DCT gives other pixels than Pillow's.
    image = tf.io.decode_jpeg(terminated, channels=3, dct_method="INTEGER_ACCURATE")
    # The decoder fills the rows of a truncated file with gray.
    height = tf.cast(tf.shape(image)[0], tf.float32)
    bottom_rows = image[-16 - tf.cast(MAX_MISSING_ROW_FRACTION * height, tf.int32) :]
    has_bottom = tf.reduce_any(tf.not_equal(bottom_rows, 128))
    has_end_marker = _has_bytes(contents, tf.strings.length(contents) - 2, _JPEG_END_MARKER)
    return _assert_condition(has_end_marker | has_bottom, image, "image_bytes is a truncated JPEG.")


def _decode_png(contents: tf.Tensor) -> tf.Tensor:
    bit_depth, color_type = tf.unstack(_read_bytes(contents, 24, 2))
    # Pillow reads gray with alpha as 8 bits.
    is_16_bit = tf.equal(bit_depth, 16) & tf.not_equal(color_type, _PNG_GRAY_ALPHA)
    is_gray = tf.equal(color_type, _PNG_GRAY)

    rgba = tf.io.decode_png(_start_branch(~is_16_bit, contents), channels=4)
    # Below 8 bits, TensorFlow fills a missing alpha channel with 2 ** bit_depth - 1, not 255.
    is_opaque = tf.reduce_all(tf.equal(tf.cast(rgba[..., 3], tf.int32), 2**bit_depth - 1))
    from_8_bit = _remove_alpha(rgba, ~is_opaque)

    color = tf.io.decode_png(_start_branch(is_16_bit & ~is_gray, contents), 3, tf.uint16)
    color = tf.cast(color, tf.float32)
    from_color = _scale_to_8_bits(color, tf.reduce_min(color), tf.reduce_max(color))

    gray = tf.io.decode_png(_start_branch(is_16_bit & is_gray, contents), 1, tf.uint16)
    gray = tf.cast(gray, tf.float32)
    from_gray = tf.tile(_scale_to_8_bits(gray, *_compute_robust_range(gray)), [1, 1, 3])
    return _merge_branches(from_8_bit, from_color, from_gray)


def _decode_webp(contents: tf.Tensor) -> tf.Tensor:
    # Not DecodeWebP: a TensorFlow without that operation could not load the model at all.
    frames = tf.raw_ops.DecodeImage(contents=contents)
    shape = tf.shape(frames)
    first_frame = tf.reshape(frames, [-1, shape[-3], shape[-2], shape[-1]])[0]
    return _remove_alpha(first_frame, tf.equal(shape[-1], 4))


def _decode_gif(contents: tf.Tensor) -> tf.Tensor:
    """Decode the first frame. Its transparent palette entry is rewritten as opaque white."""
    global_palette = 13
    screen_flags = _read_integer(contents, 10, 1)
    palette_end = global_palette + (screen_flags // 128) * 3 * 2 ** (screen_flags % 8 + 1)
    blocks = tf.strings.substr(contents, palette_end - 1, -1)
    # The image descriptor of a frame at (0, 0): first, or after an extension's terminator.
    frame_end = _find_match_end(blocks, r"(?:^\C|\x00),\x00{4}")
    frame_size = palette_end - 1 + frame_end
    covers_canvas = tf.equal(_read_bytes(contents, frame_size, 4), _read_bytes(contents, 6, 4))
    contents = _assert_condition(
        (frame_end > 0) & tf.reduce_all(covers_canvas),
        contents,
        "image_bytes is a GIF whose first frame does not cover the image.",
    )

    # Not `_find_match_end`, since RE2 reads a pattern as UTF-8 and so cannot name the byte F9.
    extensions = tf.strings.substr(blocks, 0, frame_end)[tf.newaxis]
    parts = tf.raw_ops.StringSplitV2(input=extensions, sep=_GIF_CONTROL_HEADER, maxsplit=1).values
    control = palette_end - 1 + tf.strings.length(parts[0]) + len(_GIF_CONTROL_HEADER)
    control_flags, _, _, transparent_index = tf.unstack(_read_bytes(contents, control, 4))
    is_transparent = (tf.size(parts) > 1) & tf.equal(control_flags % 2, 1)
    frame_flags = _read_integer(contents, frame_size + 4, 1)
    has_local_palette = frame_flags >= 128
    palette = tf.where(has_local_palette, frame_size + 5, global_palette)
    color_count = 2 ** (tf.where(has_local_palette, frame_flags, screen_flags) % 8 + 1)
    is_transparent &= transparent_index < color_count

    opaque = _replace_bytes(_start_branch(is_transparent, contents), control, b"\0")
    opaque = _replace_bytes(opaque, palette + 3 * transparent_index, b"\xff\xff\xff")
    contents = _merge_branches(opaque, _start_branch(~is_transparent, contents))
    return tf.raw_ops.DecodeImage(contents=contents, channels=3, expand_animations=False)


def _decode_bmp(contents: tf.Tensor) -> tf.Tensor:
    header_size = _read_integer(contents, 14, 2)
    bit_count = _read_integer(contents, 28, 2)
    compression = _read_integer(contents, 30, 2)
    has_masks = tf.equal(compression, _BMP_BITFIELDS) & tf.equal(bit_count, 32)
    is_bgr = tf.reduce_all(tf.equal(_read_bytes(contents, 54, 12), _BMP_BGR_MASKS))
    is_bgr_order = tf.equal(compression, _BMP_UNCOMPRESSED) | (has_masks & is_bgr)
    contents = _assert_condition(
        (header_size >= 40) & is_bgr_order & tf.reduce_any(tf.equal(bit_count, [8, 24, 32])),
        contents,
        "A BMP in image_bytes must be uncompressed, with 8, 24 or 32 bits per pixel in BGR order.",
    )
    image = tf.raw_ops.DecodeImage(contents=contents, expand_animations=False)

    has_palette = tf.equal(bit_count, 8)
    palette_bgra = tf.reshape(_read_bytes(contents, 14 + header_size, 256 * 4), [256, 4])
    indices = tf.cast(_start_branch(has_palette, image)[..., 0], tf.int32)
    from_palette = tf.gather(tf.cast(palette_bgra[:, 2::-1], tf.uint8), indices)

    # Without an alpha mask, the fourth byte is padding.
    has_alpha = has_masks & (header_size >= 56) & _has_bytes(contents, 66, b"\0\0\0\xff")
    return _merge_branches(
        from_palette, _remove_alpha(_start_branch(~has_palette, image), has_alpha)
    )


def _remove_alpha(image: tf.Tensor, has_alpha: tf.Tensor) -> tf.Tensor:
    """Return the first three channels, composited on white if `has_alpha`."""
    rgba = tf.cast(_start_branch(has_alpha, image), tf.float32)
    composited = 255 - (255 - rgba[..., :3]) * rgba[..., 3:] / 255
    return _merge_branches(
        tf.cast(tf.round(composited), tf.uint8), _start_branch(~has_alpha, image)[..., :3]
    )


def _compute_robust_range(gray: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Return the minimum and maximum, without dead or hot pixels if those double the range."""
    padded = tf.pad(gray, [[1, 1], [1, 1], [0, 0]], "SYMMETRIC")
    # A 3x3 median: sort each column of three, then combine three adjacent columns.
    lows, middles, highs = _sort_triples(padded[:-2], padded[1:-1], padded[2:])
    _, _, low = _sort_triples(lows[:, :-2], lows[:, 1:-1], lows[:, 2:])
    _, middle, _ = _sort_triples(middles[:, :-2], middles[:, 1:-1], middles[:, 2:])
    high, _, _ = _sort_triples(highs[:, :-2], highs[:, 1:-1], highs[:, 2:])
    _, median, _ = _sort_triples(low, middle, high)

    full_low, full_high = tf.reduce_min(gray), tf.reduce_max(gray)
    median_low, median_high = tf.reduce_min(median), tf.reduce_max(median)
    median_range = median_high - median_low
    has_outliers = (median_range > 0) & (median_range < (full_high - full_low) / 2)
    return (
        tf.where(has_outliers, median_low, full_low),
        tf.where(has_outliers, median_high, full_high),
    )


def _sort_triples(a: tf.Tensor, b: tf.Tensor, c: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Return the elementwise minimum, median and maximum."""
    low, high = tf.minimum(a, b), tf.maximum(a, b)
    return tf.minimum(low, c), tf.maximum(low, tf.minimum(high, c)), tf.maximum(high, c)


def _scale_to_8_bits(values: tf.Tensor, low: tf.Tensor, high: tf.Tensor) -> tf.Tensor:
    """Scale the 16-bit range, or `low` to `high` if that is under a quarter of it."""
    use_full_range = tf.equal(low, high) | (high - low >= _MAX_UINT16 / 4)
    low = tf.where(use_full_range, 0.0, low)
    high = tf.where(use_full_range, float(_MAX_UINT16), high)
    scaled = (values - low) * (255 / (high - low))
    return tf.cast(tf.round(tf.minimum(tf.maximum(scaled, 0), 255)), tf.uint8)


def _apply_orientation(image: tf.Tensor, orientation: tf.Tensor) -> tf.Tensor:
    row_axis, row_step, column_step = tf.unstack(tf.gather(_ORIENTATIONS, orientation))
    return tf.transpose(image, [row_axis, 1 - row_axis, 2])[::row_step, ::column_step]


def _read_orientation(contents: tf.Tensor) -> tf.Tensor:
    """Return the orientation, 1 to 8, from EXIF's first directory or else XMP; 0 if absent."""
    header_end = _find_match_end(contents, _EXIF_HEADER)
    header = header_end - 4
    is_big_endian = _has_bytes(contents, header, b"MM")
    uint16_weights = tf.where(is_big_endian, [256, 1], [1, 256])
    # The offset has 32 bits, but EXIF data has at most 64 KiB.
    offset_bytes = _read_bytes(contents, header + tf.where(is_big_endian, 6, 4), 2)
    directory = header + tf.reduce_sum(offset_bytes * uint16_weights)
    entry_count = tf.reduce_sum(_read_bytes(contents, directory, 2) * uint16_weights)
    entries = _read_bytes(contents, directory + 2, _MAX_EXIF_ENTRIES * _EXIF_ENTRY_BYTES)
    entries = tf.reshape(entries, [_MAX_EXIF_ENTRIES, -1, 2])
    words = tf.reduce_sum(entries * uint16_weights, axis=2)  # tag, type, count (2), value (2)
    is_entry = (header_end > 0) & (tf.range(_MAX_EXIF_ENTRIES) < entry_count)
    is_orientation = is_entry & tf.equal(words[:, 0], _ORIENTATION_TAG)
    values = tf.where(tf.equal(words[:, 1], 3), words[:, 4], words[:, 4] + words[:, 5])  # 3: SHORT
    from_exif = tf.reduce_max(tf.where(is_orientation, values, 0))

    xmp_end = _find_match_end(contents, _XMP_ORIENTATION)
    from_xmp = tf.where(xmp_end > 0, _read_integer(contents, xmp_end, 1) - ord("0"), 0)
    orientation = tf.where(tf.reduce_any(is_orientation), from_exif, from_xmp)
    return tf.where((orientation > 0) & (orientation < len(_ORIENTATIONS)), orientation, 0)


def _read_bytes(contents: tf.Tensor, offset: Any, count: int) -> tf.Tensor:
    """Return int32 [count], with zeros past the end of `contents`."""
    offset = tf.minimum(tf.maximum(offset, 0), tf.strings.length(contents))
    substring = tf.strings.substr(contents, offset, count)
    values = tf.io.decode_raw(substring, tf.uint8, fixed_length=count)
    return tf.cast(tf.reshape(values, [count]), tf.int32)


def _read_integer(contents: tf.Tensor, offset: Any, byte_count: int) -> tf.Tensor:
    """Read an unsigned little-endian integer."""
    weights = [256**index for index in range(byte_count)]
    return tf.reduce_sum(_read_bytes(contents, offset, byte_count) * weights)


def _has_bytes(contents: tf.Tensor, offset: Any, expected: bytes) -> tf.Tensor:
    return tf.reduce_all(tf.equal(_read_bytes(contents, offset, len(expected)), list(expected)))


def _replace_bytes(contents: tf.Tensor, offset: tf.Tensor, replacement: bytes) -> tf.Tensor:
    before = tf.strings.substr(contents, 0, offset)
    after = tf.strings.substr(contents, offset + len(replacement), -1)
    return tf.strings.join([before, replacement, after])


def _find_match_end(contents: tf.Tensor, pattern: str) -> tf.Tensor:
    """Return the offset just after the first match of `pattern`, or 0 if there is none."""
    remainder = tf.strings.regex_replace(contents, rf"^\C*?{pattern}", "", replace_global=False)
    return tf.strings.length(contents) - tf.strings.length(remainder)


def _assert_condition(condition: tf.Tensor, value: tf.Tensor, message: str) -> tf.Tensor:
    """Return `value`, after asserting `condition`."""
    message += " Decode it yourself, and send the pixels to the serving_default signature."
    with tf.control_dependencies([tf.raw_ops.Assert(condition=condition, data=[message])]):
        return tf.identity(value)


def _start_branch(condition: tf.Tensor, value: tf.Tensor) -> tf.Tensor:
    """Start a branch: operations that depend on the result run only if `condition` is true.

    `tf.cond` would add functions to the graph, which `read_graph_def` rejects.
    """
    return tf.raw_ops.Switch(data=value, pred=condition).output_true


def _merge_branches(*branches: tf.Tensor) -> tf.Tensor:
    """Return the result of the one branch that ran."""
    return tf.raw_ops.Merge(inputs=branches).output
