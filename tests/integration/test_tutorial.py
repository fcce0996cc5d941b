"""The code cells of docs/tutorial.ipynb."""

import nbformat
import numpy as np
from helpers.environment import PROJECT_DIRECTORY
from PIL import Image
from tf_yolo.structures.boxes import box_iou


def read_code_cells():
    notebook = nbformat.read(PROJECT_DIRECTORY / "docs/tutorial.ipynb", as_version=4)
    nbformat.validate(notebook)
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def execute_notebook(**parameters):
    """Return the notebook's variables. `parameters` override those of the cell with that tag."""
    variables = {}
    for cell in read_code_cells():
        exec(compile(cell.source, f"<cell {cell.id}>", "exec"), variables)
        if "parameters" in cell.metadata.get("tags", ()):
            assert parameters.keys() <= variables.keys()
            variables.update(parameters)
    return variables


def test_notebook_stores_no_outputs():
    for cell in read_code_cells():
        assert (cell.outputs, cell.execution_count) == ([], None)


def test_notebook_trains_detects_and_exports(shapes_keras):
    # One epoch of fine-tuning is enough for correct detections, unlike training from scratch.
    variables = execute_notebook(MODEL=None, WEIGHTS=shapes_keras, EPOCHS=1, SHAPES_IMAGE_COUNT=40)
    assert len(variables["run"].history) == 1
    assert variables["metrics"].map_all_point > 0.7

    ground_truth = np.array(variables["ground_truth"])
    detections = variables["detections"]
    left_to_right = detections[np.argsort(detections.xyxy[:, 0])]
    assert left_to_right.class_ids.tolist() == ground_truth[:, 4].tolist()
    for box, expected_box in zip(left_to_right.xyxy, ground_truth[:, :4], strict=True):
        assert box_iou(box, expected_box) > 0.5

    image = np.array(Image.open(variables["image_path"]))
    annotated_image = np.array(variables["annotated_image"])
    assert annotated_image.shape == image.shape
    assert 0 < (annotated_image != image).any(axis=-1).mean() < 0.5

    assert variables["exported_model"].path.suffix == ".pb"
    assert variables["exported_detections"].class_ids.tolist() == detections.class_ids.tolist()
    np.testing.assert_allclose(variables["exported_detections"].xyxy, detections.xyxy, atol=1)
