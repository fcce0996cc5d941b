"""TensorFlow and Keras, imported without native logs. All other modules import them from here."""

from .native_logs import suppress_native_stderr
from .runtime import configure_runtime, is_native_logging_enabled

configure_runtime("tensorflow")

with suppress_native_stderr():
    import keras
    import tensorflow as tf

if not is_native_logging_enabled():
    tf.get_logger().setLevel("ERROR")

__all__ = ["keras", "tf"]
