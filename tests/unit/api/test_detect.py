from pathlib import Path

from tf_yolo.api.detect import generate_output_paths


def test_output_paths_collide_with_no_input_and_no_other_output():
    image_paths = [Path("a/x.jpg"), Path("b/X.png"), Path("out/x_detected.jpg")]
    output_names = [path.name for path in generate_output_paths(image_paths, Path("out"))]
    assert output_names == ["x_detected_2.jpg", "X_detected_3.jpg", "x_detected_detected.jpg"]
