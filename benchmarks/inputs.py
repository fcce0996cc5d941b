"""Input files for the benchmarks: images, videos and annotations from one image, and models.

The benchmarks run this file as a separate process, because a child process inherits the peak
memory of its parent. It writes to the working directory.
"""

import json
from pathlib import Path

import av
import tyro
from PIL import Image, ImageOps
from tf_yolo.structures.architectures import Architecture
from tf_yolo.structures.classes import VOC_CLASSES
from tf_yolo.structures.darknet_cfg import parse_cfg
from tf_yolo.structures.model_config import ModelConfig

IMAGE_SIZE = (768, 576)
LARGE_IMAGE_SIZE = (5664, 4248)  # 24 megapixels
FRAME_WIDTH = 640
FRAME_HEIGHT = 480
FRAMES_PER_SECOND = 25
JPEG_QUALITY = 92
TRAIN_SAMPLE_COUNT = 200


def read_source_image(path: Path) -> Image.Image:
    return ImageOps.fit(Image.open(path).convert("RGB"), IMAGE_SIZE)


def write_images(source: Path) -> None:
    """Write image.jpg, large.jpg, and annotation lists for training and int8 calibration."""
    image = read_source_image(source)
    image.save("image.jpg", quality=JPEG_QUALITY)
    image.resize(LARGE_IMAGE_SIZE).save("large.jpg", quality=JPEG_QUALITY)
    annotation_line = "image.jpg 128,222,314,540,11 470,80,690,170,6\n"
    Path("train.txt").write_text(annotation_line * TRAIN_SAMPLE_COUNT)
    Path("calibration.txt").write_text(annotation_line)
    Path("classes.names").write_text("\n".join(VOC_CLASSES))


def write_frames(source: Path, count: int) -> None:
    """Write the same crops as the directory COUNT, the video COUNT.mp4 and the list COUNT.txt."""
    image = read_source_image(source)
    Path(str(count)).mkdir()
    with av.open(f"{count}.mp4", "w") as video, open(f"{count}.txt", "w") as annotation_file:
        stream = video.add_stream(
            "libx264",
            FRAMES_PER_SECOND,
            {"preset": "veryfast"},
            width=FRAME_WIDTH,
            height=FRAME_HEIGHT,
        )
        for index in range(count):
            left = index % (image.width - FRAME_WIDTH)
            top = index % (image.height - FRAME_HEIGHT)
            frame = image.crop((left, top, left + FRAME_WIDTH, top + FRAME_HEIGHT))
            frame_path = f"{count}/{index}.jpg"
            frame.save(frame_path, quality=JPEG_QUALITY)
            video.mux(stream.encode(av.VideoFrame.from_image(frame)))
            print(f"{frame_path} 60,150,250,450,11 300,20,560,120,6", file=annotation_file)
        video.mux(stream.encode(None))


def write_model(architecture: Architecture) -> None:
    """Write a random 20-class Darknet model, and its layers as JSON for the baselines."""
    from tf_yolo.formats.darknet_export import write_darknet
    from tf_yolo.model import create_model

    model = create_model(ModelConfig.from_architecture(architecture, VOC_CLASSES))
    # A model whose biases have their initial values counts as untrained and cannot be frozen.
    for block in model.weighted_layers:
        block.bias.assign(block.bias + 1e-3)
    _, cfg_path, _ = write_darknet(model, Path(f"{architecture}-voc.weights"))
    layers = parse_cfg(cfg_path.read_text(), cfg_path).layers
    cfg_path.with_suffix(".json").write_text(json.dumps(layers))


if __name__ == "__main__":
    tyro.extras.subcommand_cli_from_dict(
        {"images": write_images, "frames": write_frames, "model": write_model}
    )
