from pathlib import Path

import pytest
from tf_yolo.formats.resolve import resolve_model_path


@pytest.mark.parametrize(
    "argument",
    ["run", "run/checkpoint", "run/yolo.ckpt", "run/yolo.ckpt-10", "run/yolo.ckpt-10.meta"],
)
def test_tf1_checkpoint_resolves_from_its_directory_prefix_or_files(argument):
    Path("run").mkdir()
    for name in ("yolo.ckpt-9.index", "yolo.ckpt-10.index", "yolo.ckpt-10.meta"):
        Path("run", name).touch()
    Path("run/checkpoint").write_text('model_checkpoint_path: "/content/run/yolo.ckpt-10"\n')
    assert resolve_model_path(argument) == Path("run/yolo.ckpt-10.index")
