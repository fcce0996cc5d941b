from pathlib import Path

import numpy as np
from helpers.examples import create_example
from PIL import Image
from tf_yolo.data.detection_dataset import Annotation, Sample
from tf_yolo.data.pipeline import image_cache


def test_large_image_is_downscaled_once_and_cached_on_disk(monkeypatch):
    monkeypatch.setattr(image_cache, "MAX_MEMORY_BYTES", 0)
    image_path = Path("large.jpg")
    box = (1000, 500, 3000, 1500)
    Image.fromarray(create_example(box, 4000, 3000).image).save(image_path)
    sample = Sample.from_annotations(image_path, [Annotation(box, 0)], "", (4000, 3000))
    load_example = image_cache.ImageCache(128)
    example = load_example(sample)
    image_path.unlink()
    np.testing.assert_array_equal(load_example(sample).image, example.image)
    assert example.boxes.tolist() == [[48, 24, 144, 72]]
    assert example.image[26:70, 50:142].min() > 240
