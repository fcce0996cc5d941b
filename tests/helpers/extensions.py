"""A backbone, a head, an annotation format and a callback, each written against its interface."""

from tf_yolo.common import conv, max_pool
from tf_yolo.data.formats.records import ImageRecord, RawAnnotation
from tf_yolo.heads import YoloV3Head
from tf_yolo.utils.framework import keras, tf
from tf_yolo.yolov3 import build_prediction_layers


def build_backbone(image):
    """Mix our blocks with stock layers: plain, nested, shared and stateful ones."""
    x = conv(image, 8, 3, stride=2)
    x = keras.layers.Conv2D(8, 3, padding="same", dilation_rate=2, use_bias=False)(x)
    x = keras.layers.BatchNormalization()(x)
    x = max_pool(keras.ops.relu(x), 2, stride=2)
    x = keras.layers.SeparableConv2D(16, 3, strides=2, padding="same")(x)
    x = keras.layers.Dropout(0.1)(x)
    nested_layer = keras.Sequential([keras.layers.LayerNormalization(), keras.layers.Dense(16)])
    x = x + nested_layer(x)
    shared_layer = keras.layers.Dense(16, activation="gelu")
    x = shared_layer(shared_layer(x))
    return {32: max_pool(x, 4, stride=4)}


def build_integer_backbone(image):
    layer = keras.layers.Dense(8)
    x = layer(max_pool(image, 32, stride=32))
    layer.quantize("int8")
    return {32: x}


def build_jit_backbone(image):
    """Keras runs a grouped convolution as an XLA function, which a .pb cannot contain."""
    return {32: keras.layers.Conv2D(6, 3, groups=3, padding="same")(max_pool(image, 32, stride=32))}


def build_single_scale(features, output_channels):
    return [build_prediction_layers(features[32], output_channels[0])]


class LogitPenaltyHead(YoloV3Head):
    """YOLOv3 with a fourth loss term."""

    loss_names = (*YoloV3Head.loss_names, "logit_penalty")
    penalty_weight = 1.0

    def compute_loss(self, raw_outputs, targets, loss_config):
        losses = super().compute_loss(raw_outputs, targets, loss_config)
        penalty = tf.reduce_mean(tf.square(tf.cast(raw_outputs[0], tf.float32)))
        return losses | {"logit_penalty": self.penalty_weight * penalty}


def detect_box_list(text):
    return text.startswith("BOXES")


def read_box_list(path, context):
    """Read lines of `image|class|x1|y1|x2|y2` below a header."""
    records = {}
    for line_number, line in enumerate(path.read_text().splitlines()[1:], start=2):
        image_name, class_name, *coordinates = line.split("|")
        location = f"{path}:{line_number}"
        record = records.setdefault(image_name, ImageRecord(image_name, [], location))
        xyxy = tuple(map(float, coordinates))
        record.annotations.append(RawAnnotation(xyxy, class_name, location))
    return list(records.values())


class StopAfterEpoch(keras.callbacks.Callback):
    def __init__(self, last_epoch):
        super().__init__()
        self.last_epoch = last_epoch
        self.epoch_logs = {}

    def on_epoch_end(self, epoch, logs):
        self.epoch_logs[epoch] = logs
        self.model.stop_training = epoch == self.last_epoch
