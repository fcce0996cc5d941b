"""Real pretrained weights from the Hugging Face Hub."""

import pytest
from tf_yolo.formats.resolve import resolve_model_path

from helpers.environment import skip_or_fail
from tf_yolo import YoloError


def download_real_weights(name, pytestconfig):
    """Return the file of a pretrained name, which is cached across test runs.

    Call it from a module or session fixture, before `isolated_environment` blocks the network.
    """
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TF_YOLO_CACHE", str(pytestconfig.cache.mkdir("downloads")))
        try:
            return resolve_model_path(name)
        except YoloError as error:
            skip_or_fail(str(error))
