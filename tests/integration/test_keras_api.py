"""`create_model`, `load_dataset` and `load_model`, and stock callbacks with `train` and `fit`."""

import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from helpers.training import compare_arrays, read_history
from tf_yolo.data.pipeline.loader import DataLoader
from tf_yolo.data.reader import read_dataset
from tf_yolo.data.synthetic import SHAPE_NAMES
from tf_yolo.dataset import collate_batch
from tf_yolo.training.config import TrainConfig
from tf_yolo.utils.framework import keras, tf

import tf_yolo
from tf_yolo import YoloError

BOXES = np.float32([[[8, 8, 40, 40], [0, 0, 0, 0]], [[0, 16, 30, 60], [30, 0, 64, 20]]])
CLASS_IDS = np.int32([[1, 0], [0, 2]])
IMAGES = np.random.default_rng(0).random((2, 64, 64, 3), np.float32)


@pytest.fixture
def model(small_checkpoint):
    return tf_yolo.create_model(weights=small_checkpoint, size=64, precision="float32")


@pytest.fixture
def minimal_model(minimal_checkpoint):
    return tf_yolo.create_model(weights=minimal_checkpoint, size=64, precision="float32")


@pytest.fixture
def mlflow(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", Path("mlruns").absolute().as_uri())
    import mlflow.keras

    return mlflow


def sum_losses(model, images, ground_truth):
    return float(sum(model.compute_losses(images, ground_truth).values()))


def test_fit_saves_a_model_that_freezes_detects_and_evaluates(shapes_keras, shapes_dataset):
    classes = ["triangle", "circle", "square"]
    model = tf_yolo.create_model(classes=classes, weights=shapes_keras, precision="bfloat16")
    assert isinstance(model, keras.Model)
    batches = tf_yolo.load_dataset(shapes_dataset, model, split="train", batch_size=8)
    assert len(batches) == 23  # 180 images, without the held-out tenth
    initial_weights = [weight.numpy() for weight in model.trainable_weights]
    model.compile(optimizer=keras.optimizers.AdamW(1e-4))
    history = model.fit(batches.take(4), epochs=1, verbose=0).history
    terms = [history[name][0] for name in ("box", "confidence", "class")]
    assert history["loss"] == pytest.approx([sum(terms)], rel=1e-4)
    assert not any(compare_arrays(initial_weights, model.trainable_weights))

    model.save("model.keras")
    assert b"convolutions" in zipfile.ZipFile("model.keras").read("model.weights.h5")
    for load in (tf_yolo.load_model, keras.models.load_model):
        assert all(compare_arrays(load("model.keras").get_weights(), model.get_weights()))
    frozen_path = tf_yolo.freeze("model.keras")
    assert tf_yolo.evaluate(weights=frozen_path, data=shapes_dataset).map_all_point > 0.8

    image_path = shapes_dataset / "JPEGImages/test_000.jpg"
    expected = tf_yolo.Detector(frozen_path, precision="float32")(image_path)
    actual = tf_yolo.Detector(model, precision="float32")(image_path)
    assert len(expected) > 0
    np.testing.assert_allclose(actual.xyxy, expected.xyxy, atol=1e-2)


def test_load_dataset_yields_the_batches_and_the_loss_of_train(model, synthetic_dataset):
    batches = tf_yolo.load_dataset(synthetic_dataset, model, batch_size=4, mosaic=0.5)
    samples = read_dataset(synthetic_dataset, "train").samples
    loader = DataLoader(samples, model.model_config, TrainConfig(batch_size=4, mosaic=0.5))
    head = model.head
    for step, (images, ground_truth) in enumerate([*batches, *batches]):  # two epochs
        expected = collate_batch(
            loader.load_examples(step),
            lambda example: head.assign_targets(example, model.loss_config),
        )
        np.testing.assert_allclose(images * 255, expected.images, atol=1e-3)
        expected_losses = head.compute_loss(
            model.network(images), expected.targets, model.loss_config
        )
        expected_loss = float(sum(expected_losses.values()))
        assert sum_losses(model, images, ground_truth) == pytest.approx(expected_loss)
    assert step == 3


def test_held_out_images_are_disjoint_and_recorded_in_the_model(model, shapes_dataset):
    data = shapes_dataset / "ImageSets/Main/trainval.txt"
    assert len(tf_yolo.load_dataset(data, model, batch_size=1)) == 180
    assert len(tf_yolo.load_dataset(data, model, "val", batch_size=1)) == 20
    assert len(model.model_config.split_record.held_out_digests) == 20


def test_evaluation_splits_are_never_substituted(model, synthetic_dataset, three_class_sample):
    assert len(tf_yolo.load_dataset(synthetic_dataset, model, "test", batch_size=1)) == 4
    assert len(tf_yolo.load_dataset(synthetic_dataset, model, "all", batch_size=1)) == 12
    for filename in ("val.txt", "images.txt"):
        Path(filename).write_text(f"{three_class_sample.image_path} 8,8,40,40,0\n")
    Path("shapes.names").write_text("\n".join(SHAPE_NAMES))
    assert len(tf_yolo.load_dataset("val.txt", model, "val", classes="shapes.names")) == 1
    with pytest.raises(YoloError, match="split all"):
        tf_yolo.load_dataset("images.txt", model, "test", classes="shapes.names")


def test_another_architecture_keeps_the_split_record_of_its_weights(synthetic_dataset):
    pretrained_model = tf_yolo.create_model("yolov3-tiny", SHAPE_NAMES, precision="float32")
    tf_yolo.load_dataset(synthetic_dataset, pretrained_model)
    pretrained_model.pretrained_layer_count = 3
    pretrained_model.save("backbone.keras")
    model = tf_yolo.create_model("yolov1-tiny", weights="backbone.keras", size=64, grid=2)
    assert model.model_config.split_record.trained
    assert model.model_config.split_record == pretrained_model.model_config.split_record


def test_fit_raises_yolo_error_for_an_invalid_batch(minimal_model):
    batches = tf.data.Dataset.from_tensors((IMAGES, {"boxes": BOXES, "class_ids": CLASS_IDS + 1}))
    minimal_model.compile("sgd")
    with pytest.raises(YoloError, match="class_ids"):
        minimal_model.fit(batches, verbose=0)


def test_ragged_padded_and_uint8_inputs_give_the_same_loss(model):
    images = (IMAGES * 255).astype(np.uint8)
    expected_loss = sum_losses(model, images / 255, {"boxes": BOXES, "class_ids": CLASS_IDS})
    ragged = {
        "boxes": tf.RaggedTensor.from_tensor(BOXES, lengths=[1, 2]),
        "class_ids": tf.RaggedTensor.from_tensor(CLASS_IDS, lengths=[1, 2]),
    }
    assert sum_losses(model, images, ragged) == pytest.approx(expected_loss)
    model.compile("sgd")
    dataset = tf.data.Dataset.from_tensor_slices((images, ragged)).batch(1)
    logs = model.evaluate(dataset, return_dict=True, verbose=0)
    assert logs["loss"] == pytest.approx(expected_loss, rel=1e-4)
    predictions = model.predict(dataset, verbose=0)
    np.testing.assert_allclose(predictions[0], model(images / 255)[0], 1e-4, 1e-4)


def test_gradient_tape_loop_trains_yolov1_and_marks_it_as_trained():
    model = tf_yolo.create_model("yolov1-tiny", SHAPE_NAMES, size=64, grid=2, precision="float32")
    assert model.pretrained_layer_count == 0
    optimizer = keras.optimizers.SGD(1e-5)
    losses = []
    for _ in range(2):
        with tf.GradientTape() as tape:
            terms = model.compute_losses(IMAGES, {"boxes": BOXES, "class_ids": CLASS_IDS}, True)
            losses.append(sum(terms.values()))
        model.apply_gradients(optimizer, tape.gradient(losses[-1], model.trainable_weights))
    assert losses[1] < losses[0]
    assert model.is_fully_pretrained


def test_fit_applies_the_learning_rate_multiplier_of_dense_layers():
    model = tf_yolo.create_model("yolov1-tiny", SHAPE_NAMES, size=64, grid=2, precision="float32")
    first_layer, *_, dense_layer = model.weighted_layers
    initial_kernels = first_layer.kernel.numpy(), dense_layer.kernel.numpy()
    model.compile(keras.optimizers.Adam(1e-3))
    batches = tf.data.Dataset.from_tensors((IMAGES, {"boxes": BOXES, "class_ids": CLASS_IDS}))
    model.fit(batches, verbose=0)
    # Adam's first update has the magnitude of the learning rate.
    first_update = abs(first_layer.kernel.numpy() - initial_kernels[0]).max()
    dense_update = abs(dense_layer.kernel.numpy() - initial_kernels[1]).max()
    assert dense_layer.lr_multiplier < 0.5
    assert first_update == pytest.approx(1e-3, rel=0.01)
    assert dense_update == pytest.approx(1e-3 * dense_layer.lr_multiplier, rel=0.01)


def test_backbone_returns_feature_maps_by_stride():
    model = tf_yolo.create_model("yolov3-tiny", ["cat"], precision="float32")
    features = model.get_backbone()(IMAGES)
    assert tuple(features[16].shape) == (2, 4, 4, 256)
    assert tuple(features[32].shape) == (2, 2, 2, 1024)
    lines = []
    model.summary(print_fn=lines.append)
    assert f"{model.count_params():,}" in "".join(lines)


def test_create_model_keeps_the_predictions_of_its_weights(shapes_keras):
    model = tf_yolo.create_model(weights=shapes_keras, precision="float32")
    expected_outputs = tf_yolo.load_model(shapes_keras)(IMAGES)
    for actual, expected in zip(model(IMAGES), expected_outputs, strict=True):
        np.testing.assert_allclose(actual, expected, 1e-3, 1e-4)
    frozen_count = len(model.trainable_weights)
    model.trainable = True
    assert len(model.trainable_weights) > frozen_count


def test_fit_continues_identically_after_keras_loads_the_model(minimal_model):
    batches = tf.data.Dataset.from_tensors((IMAGES, {"boxes": BOXES, "class_ids": CLASS_IDS}))
    minimal_model.weighted_layers[0].trainable = False
    minimal_model.weighted_layers[1].kernel.trainable = False
    minimal_model.loss_config = replace(minimal_model.loss_config, box_weight=5.0)
    minimal_model.compile("adam")
    minimal_model.fit(batches, verbose=0)
    minimal_model.save("model.keras")
    loaded_model = keras.models.load_model("model.keras")
    minimal_model.fit(batches, verbose=0)
    loaded_model.fit(batches, verbose=0)
    assert all(compare_arrays(loaded_model.get_weights(), minimal_model.get_weights()))


def test_loss_config_sets_the_term_weights(model):
    ground_truth = {"boxes": BOXES, "class_ids": CLASS_IDS}
    box_loss = float(model.compute_losses(IMAGES, ground_truth)["box"])
    model.loss_config = replace(model.loss_config, box_weight=5.0)
    assert float(model.compute_losses(IMAGES, ground_truth)["box"]) == pytest.approx(2 * box_loss)


@pytest.mark.parametrize(
    ("images", "ground_truth", "parameter"),
    [
        (IMAGES * 255, {"boxes": BOXES, "class_ids": CLASS_IDS}, "images"),
        (IMAGES[:, :50], {"boxes": BOXES, "class_ids": CLASS_IDS}, "images"),
        (IMAGES[0], {"boxes": BOXES, "class_ids": CLASS_IDS}, "images"),
        (IMAGES, {"boxes": BOXES / 64, "class_ids": CLASS_IDS}, "boxes"),
        (IMAGES, {"boxes": BOXES[..., ::-1], "class_ids": CLASS_IDS}, "boxes"),
        (IMAGES, {"boxes": BOXES[:1], "class_ids": CLASS_IDS}, "boxes"),
        (IMAGES, {"boxes": BOXES, "class_ids": CLASS_IDS + 1}, "class_ids"),
        (IMAGES, {"boxes": BOXES, "class_ids": [[1], [0, 2]]}, "class_ids"),
        (IMAGES, {"boxes": BOXES, "class_ids": CLASS_IDS, "difficult": [False]}, "difficult"),
        (IMAGES, {"boxes": BOXES}, "class_ids"),
        (IMAGES, BOXES, "ground_truth"),
    ],
)
def test_invalid_batch_is_rejected_by_parameter_name(model, images, ground_truth, parameter):
    with pytest.raises(YoloError, match=parameter):
        model.compute_losses(images, ground_truth)


def test_invalid_arguments_are_rejected_by_parameter_name(model, synthetic_dataset):
    invalid_calls = {
        "yolov3-tiny": lambda: tf_yolo.create_model("yolo3", ["cat"]),
        "classes": lambda: tf_yolo.create_model("yolov3-tiny"),
        "size": lambda: tf_yolo.create_model("yolov3-tiny", ["cat"], size=100),
        "grid": lambda: tf_yolo.create_model("yolov3-tiny", ["cat"], grid=5),
        "path": lambda: tf_yolo.load_model(3),
        "model": lambda: tf_yolo.load_dataset(synthetic_dataset, "model.keras"),
        "split": lambda: tf_yolo.load_dataset(synthetic_dataset, model, "training"),
        "batch_size": lambda: tf_yolo.load_dataset(synthetic_dataset, model, batch_size=0),
        "mosaic": lambda: tf_yolo.load_dataset(synthetic_dataset, model, "test", mosaic=0.5),
        "loss": lambda: model.compile("adam", loss="mse"),
        "callbacks": lambda: tf_yolo.train(train=synthetic_dataset, callbacks=[print]),
    }
    for expected_text, call in invalid_calls.items():
        with pytest.raises(YoloError, match=expected_text):
            call()


@pytest.mark.parametrize("interface", ["train", "fit"])
def test_stock_callbacks_stop_early_and_log(
    interface, mlflow, minimal_model, minimal_checkpoint, synthetic_dataset
):
    monitor = "val_map" if interface == "train" else "val_loss"
    # No change exceeds min_delta, so the third epoch is the last.
    early_stopping = keras.callbacks.EarlyStopping(monitor, mode="max", min_delta=1e9, patience=2)
    csv_logger = keras.callbacks.CSVLogger("log.csv")
    callbacks = [early_stopping, csv_logger, mlflow.keras.MlflowCallback()]
    with mlflow.start_run() as mlflow_run:
        if interface == "train":
            options = {"train": synthetic_dataset, "val": 0.25, "size": 64, "window": 0}
            result = tf_yolo.train(
                **options, weights=minimal_checkpoint, batch_size=2, epochs=50, callbacks=callbacks
            )
            assert result.finished
            assert int(result.history[-1]["epoch"]) == 3
        else:
            batches = tf_yolo.load_dataset(synthetic_dataset, minimal_model, val=0.25)
            validation_batches = tf_yolo.load_dataset(
                synthetic_dataset, minimal_model, "val", val=0.25
            )
            minimal_model.compile("adamw")
            minimal_model.fit(
                batches,
                validation_data=validation_batches,
                epochs=50,
                callbacks=callbacks,
                verbose=0,
            )
        mlflow.flush_async_logging()
    rows = read_history("log.csv")
    assert [row["epoch"] for row in rows] == ["0", "1", "2"]
    logged_data = mlflow.get_run(mlflow_run.info.run_id).data
    assert float(logged_data.params["optimizer_beta_1"]) == 0.9
    for name in ("loss", "box", "val_loss", monitor):
        assert logged_data.metrics[name] == pytest.approx(float(rows[-1][name]))
