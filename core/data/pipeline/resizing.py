"""Examples without augmentation, for the validation loss."""

from ...structures.model_config import ModelConfig
from ..detection_dataset import Sample
from ..image_io import decode_image
from ..letterbox import LetterboxTransform
from .augmentation import Example


def load_resized_example(sample: Sample, model_config: ModelConfig) -> Example:
    """Return the sample fitted to the model's full input, so that all have the same size."""
    with decode_image(sample.image_path, model_config.input_size) as (image, image_size):
        transform = LetterboxTransform.from_model_config(image_size, model_config, pad_fully=True)
        image = transform.apply_image(image)
    return Example(image, transform.apply_boxes(sample.boxes), sample.class_ids, sample.difficult)
