"""The training and validation sets of a run."""

from pathlib import Path

from helpers.noise_images import append_noise_images, get_image_names
from tf_yolo.training.config import TrainConfig
from tf_yolo.training.datasets import read_training_data


def test_resume_keeps_excluded_images_out_of_the_training_set(monkeypatch):
    append_noise_images("data/all.txt", range(20))
    paths = sorted(Path("data").glob("*.jpg"))
    held_out_paths = set(paths[:2])
    excluded_paths = set(paths[2:5])
    config = TrainConfig(train=(Path("data/all.txt"),))
    with monkeypatch.context() as patch:
        patch.setattr(
            "tf_yolo.training.data_split.split_images", lambda *_: (held_out_paths, excluded_paths)
        )
        original = read_training_data(config)
    resumed = read_training_data(config, history=original.split)
    assert len(original.train.samples) == 15
    assert get_image_names(resumed.train.samples) == get_image_names(original.train.samples)
