"""The image digests that a model file stores."""

from pathlib import Path

import numpy as np
from PIL import Image
from tf_yolo.structures.split_record import SplitRecord, compute_image_digest


def test_record_size_is_bounded_for_a_large_training_set():
    digests = [f"{number:08x}" for number in np.random.default_rng(0).permutation(30_000)]
    trained = set(digests[:20_000])
    held_out = set(digests[20_000:20_500])
    unseen = set(digests[25_000:])
    record = SplitRecord().add_run(trained, held_out)
    assert len(record.trained) == 4096 * 8
    assert record.held_out_digests == held_out
    assert record.find_trained(trained | held_out) == trained
    assert record.find_trained(unseen) == set()


def test_image_digest_is_stable_and_distinguishes_uncompressed_frames():
    Path("a.jpg").write_bytes(b"\xff\xd8" + bytes(range(256)) * 100)
    assert compute_image_digest(Path("a.jpg")) == "_r7KUolS"
    image = Image.new("RGB", (200, 200))
    image.save("a.bmp")
    image.putpixel((50, 50), (255, 0, 0))
    image.save("b.bmp")
    assert compute_image_digest(Path("a.bmp")) != compute_image_digest(Path("b.bmp"))
