from pathlib import Path

from tf_yolo.formats import frozen_cache
from tf_yolo.utils.files import get_cache_directory

from tf_yolo import Detector


def count_cache_entries():
    return len(list(get_cache_directory().glob("frozen/*.pb")))


def test_cache_is_invalidated_by_model_or_code_changes_and_evicts_entries(
    run_command, shapes_keras, monkeypatch
):
    run_command("convert", shapes_keras, "--output", "my.weights")
    assert Detector("my.weights").model_config == Detector("my.weights").model_config
    assert count_cache_entries() == 1

    Path("my.names").write_text("a\nb\nc")
    assert Detector("my.weights").model_config.class_names == ("a", "b", "c")
    monkeypatch.setattr(frozen_cache, "_compute_code_digest", lambda: b"a later release")
    Detector("my.weights")
    assert count_cache_entries() == 3

    monkeypatch.setattr(frozen_cache, "MAX_CACHE_BYTES", 1)
    Detector(shapes_keras)
    assert count_cache_entries() == 1
