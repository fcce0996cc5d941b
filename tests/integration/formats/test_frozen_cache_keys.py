"""The cache of frozen graphs, on which `Detector` runs unfrozen models."""

import os
import shutil
from pathlib import Path

from tf_yolo.formats import frozen_cache, frozen_graph
from tf_yolo.formats.model_files import load_model, save_model

from tf_yolo import Detector


def test_cached_graph_is_invalidated_by_changed_weights_or_code(
    shapes_keras, three_class_sample, monkeypatch
):
    written_paths = []
    write_pb = frozen_graph.write_pb

    def record_write(model, path):
        written_paths.append(path)
        return write_pb(model, path)

    def count_detections():
        return len(Detector(model_path)(three_class_sample.image_path))

    monkeypatch.setattr(frozen_graph, "write_pb", record_write)
    model_path = Path(shutil.copy(shapes_keras, "a.keras"))
    detection_count = count_detections()
    assert detection_count > 0
    assert count_detections() == detection_count
    assert len(written_paths) == 1

    # The weights change, but the modification time does not.
    original_stat = model_path.stat()
    model = load_model(model_path)
    for layer in model.weighted_layers:
        if layer.is_output_layer:
            layer.bias.assign(layer.bias - 50)
    save_model(model, model_path)
    os.utime(model_path, ns=(original_stat.st_atime_ns, original_stat.st_mtime_ns))
    assert count_detections() == 0

    monkeypatch.setattr(frozen_cache, "_compute_code_digest", lambda: b"a later release")
    monkeypatch.setattr(frozen_cache, "MAX_CACHE_BYTES", 0)
    Detector(model_path)
    assert len(written_paths) == 3
    assert list(Path(os.environ["TF_YOLO_CACHE"]).rglob("*.pb")) == [written_paths[-1]]
