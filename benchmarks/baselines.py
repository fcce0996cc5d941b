"""Workloads of other libraries with their default settings.

Peers run this file in their own environments, so each function imports its own library.
As a script, it is the plain TensorFlow counterpart of image_demo.py: baselines.py MODEL.pb IMAGE
"""

import json
import os
import sys
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from timing import TimedCall

os.environ.update(
    TF_CPP_MIN_LOG_LEVEL="3", OPENVINO_TELEMETRY_OPTOUT="1", ORT_DISABLE_TELEMETRY="1"
)

INPUT_TENSOR = "input/input_data:0"
INPUT_SIZE = 416
LEARNING_RATE = 1e-4


class LayerSpec(NamedTuple):
    """One section of a Darknet .cfg."""

    name: str
    section: str
    options: dict[str, Any]


def create_random_images(size: int, batch_size: int = 1) -> np.ndarray:
    return np.random.default_rng(0).random((batch_size, size, size, 3), np.float32)


def load_frozen_graph(pb_path: str) -> Callable[[np.ndarray], object]:
    """Return a function that runs the graph in a default TensorFlow session."""
    import tensorflow as tf

    graph_def = tf.compat.v1.GraphDef.FromString(Path(pb_path).read_bytes())
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
    outputs = [node.outputs[0] for node in graph.get_operations() if node.name.startswith("pred_")]
    session = tf.compat.v1.Session(graph=graph)
    return lambda images: session.run(outputs, {INPUT_TENSOR: images})


def create_tensorflow_pass(pb_path: str, size: int) -> TimedCall:
    return partial(load_frozen_graph(pb_path), create_random_images(size))


def create_onnxruntime_pass(onnx_path: str, size: int) -> TimedCall:
    import onnxruntime

    session = onnxruntime.InferenceSession(onnx_path)
    return partial(session.run, None, {INPUT_TENSOR: create_random_images(size)})


def create_openvino_pass(pb_path: str, size: int) -> TimedCall:
    import openvino

    model = openvino.Core().read_model(pb_path)
    model.reshape([1, size, size, 3])
    return partial(openvino.compile_model(model, "CPU"), create_random_images(size))


def create_opencv_pass(weights_path: str, size: int) -> TimedCall:
    import cv2

    read_darknet = getattr(cv2.dnn, "readNetFromDarknet", None)
    if not read_darknet:
        raise ModuleNotFoundError(f"OpenCV 4 is required, but {cv2.__version__} is installed")
    cfg_path = Path(weights_path).with_suffix(".cfg")
    network = read_darknet(str(cfg_path), weights_path)
    network.setInput(create_random_images(size).transpose(0, 3, 1, 2).copy())
    return partial(network.forward, network.getUnconnectedOutLayersNames())


def create_ultralytics_detection(model_name: str, runtime: str, image_path: str) -> TimedCall:
    """From a JPEG file to detections. The model is untrained, so NMS has almost no candidates."""
    directory = Path(image_path).parent
    os.chdir(directory)
    os.environ.update(
        YOLO_OFFLINE="true",
        YOLO_AUTOINSTALL="false",
        YOLO_VERBOSE="false",
        YOLO_CONFIG_DIR=str(directory),
    )
    warnings.simplefilter("ignore", FutureWarning)
    from ultralytics import YOLO, settings

    settings.update(sync=False)
    model = YOLO(f"{model_name}.yaml")
    if runtime == "OpenVINO":
        export_path = model.export(format="openvino", imgsz=INPUT_SIZE)
        model = YOLO(export_path, task="detect")
    return partial(model.predict, image_path, imgsz=INPUT_SIZE, verbose=False)


def create_keras_step(layers_path: str, size: int, batch_size: int) -> TimedCall:
    """Stock Keras layers in float32, Adam with EMA, and a placeholder loss of negligible cost."""
    import keras
    import tensorflow as tf

    def apply_layer(layer: LayerSpec, inputs: list[Any]) -> Any:
        options = layer.options
        x = inputs[0]
        if layer.section == "convolutional":
            x = keras.layers.Conv2D(
                options["filters"],
                options["size"],
                options["stride"],
                padding="same",
                use_bias=not options["batch_norm"],
            )(x)
            if options["batch_norm"]:
                x = keras.layers.BatchNormalization()(x)
        elif layer.section == "connected":
            x = keras.layers.Flatten()(x)
            x = keras.layers.Dense(options["filters"])(x)
        elif layer.section == "maxpool":
            x = keras.layers.MaxPool2D(options["size"], options["stride"], padding="same")(x)
        elif layer.section == "upsample":
            x = keras.layers.UpSampling2D()(x)
        elif layer.section == "shortcut":
            x = keras.layers.Add()(inputs)
        elif len(inputs) > 1:
            x = keras.layers.Concatenate()(inputs)
        if options.get("activation") == "leaky":
            x = keras.layers.LeakyReLU(0.1)(x)
        return x

    model_input = keras.Input((size, size, 3))
    model = keras.Model(model_input, apply_cfg_layers(layers_path, model_input, apply_layer))
    optimizer = keras.optimizers.Adam(LEARNING_RATE, use_ema=True)

    @tf.function
    def run_step(images: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            outputs = keras.tree.flatten(model(images, training=True))
            loss = sum(tf.reduce_mean(tf.square(output)) for output in outputs)
        gradients = tape.gradient(loss, model.trainable_weights)
        optimizer.apply(gradients, model.trainable_weights)
        return loss

    return partial(run_step, tf.constant(create_random_images(size, batch_size)))


def create_pytorch_step(layers_path: str, size: int, batch_size: int) -> TimedCall:
    """YOLOv3 in bfloat16 and channels-last layout, with the placeholder loss and no EMA."""
    import torch
    from torch import nn

    blocks = nn.ModuleDict()

    def build_conv_block(in_channels: int, options: dict[str, Any]) -> Any:
        convolution = nn.Conv2d(
            in_channels,
            options["filters"],
            options["size"],
            options["stride"],
            padding=options["size"] // 2,
            bias=not options["batch_norm"],
        )
        block = nn.Sequential(convolution)
        if options["batch_norm"]:
            block.append(nn.BatchNorm2d(options["filters"]))
            block.append(nn.LeakyReLU(0.1, inplace=True))
        return block.to(memory_format=torch.channels_last)

    def apply_layer(layer: LayerSpec, inputs: list[Any]) -> Any:
        x = inputs[0]
        if layer.section == "convolutional":
            if layer.name not in blocks:
                blocks[layer.name] = build_conv_block(x.shape[1], layer.options)
            return blocks[layer.name](x)
        if layer.section == "upsample":
            return nn.functional.interpolate(x, scale_factor=2)
        if layer.section == "shortcut":
            return x + inputs[1]
        if len(inputs) > 1:
            return torch.cat(inputs, dim=1)
        return x

    images = torch.from_numpy(create_random_images(size, batch_size)).permute(0, 3, 1, 2)
    apply_cfg_layers(layers_path, images[:, :, :64, :64], apply_layer)  # Builds the blocks.
    optimizer = torch.optim.Adam(blocks.parameters(), LEARNING_RATE)

    def run_step() -> None:
        with torch.autocast("cpu", torch.bfloat16):
            outputs = apply_cfg_layers(layers_path, images, apply_layer)
        loss = torch.stack([output.float().square().mean() for output in outputs]).sum()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    return run_step


def apply_cfg_layers(
    layers_path: str, images: Any, apply_layer: Callable[[LayerSpec, list[Any]], Any]
) -> list[Any]:
    """Apply the layers of a .cfg that is stored as JSON, and return the input of each head."""
    layers = json.loads(Path(layers_path).read_text())
    features = {-1: images}
    head_inputs = []
    for index, (section, options, input_indices, *_) in enumerate(layers):
        inputs = [features[input_index] for input_index in input_indices]
        features[index] = apply_layer(LayerSpec(str(index), section, options), inputs)
        if section in ("yolo", "detection"):
            head_inputs.append(inputs[0])
    return head_inputs


def run_plain_demo(pb_path: str, image_path: str) -> None:
    """Load the graph, run it once without NMS, and save the image."""
    from PIL import Image

    image = Image.open(image_path)
    resized_image = np.asarray(image.resize((INPUT_SIZE, INPUT_SIZE)), np.float32)
    run_graph = load_frozen_graph(pb_path)
    run_graph(resized_image[None] / 255)
    image.save("plain.jpg")


if __name__ == "__main__":
    run_plain_demo(*sys.argv[1:])
