"""`tf-yolo video` and video_demo.py."""

from typing import TYPE_CHECKING

from ..api.video import VideoConfig, VideoResult, detect_video
from .console import redirect_messages
from .parser import parse_arguments
from .preview import PreviewWindow
from .tables import format_table

if TYPE_CHECKING:
    import numpy as np

EXAMPLE = "traffic.mp4 --weights yolov3-tiny-coco"
QUIT_KEYS = ("q", "\x1b")  # the second is Escape


def main(arguments: list[str]) -> None:
    config = parse_arguments(VideoConfig, "video", arguments, EXAMPLE, positional_field="video")
    window = PreviewWindow(config.show)

    def show_frame(annotated_image: np.ndarray) -> bool:
        return window.show_image(annotated_image, timeout_ms=1) in QUIT_KEYS

    with redirect_messages(config.output, config.json, config.csv):
        result = detect_video(config, on_model_loaded=print, on_frame=show_frame)
        action = f"Wrote {result.path}:" if result.path else "Processed"
        print(f"{action} {_format_frame_counts(result)}")
        if result.track_counts is not None:
            rows = [[name, str(count)] for name, count in result.track_counts.most_common()]
            print(format_table([["class", "objects"], *rows]))


def _format_frame_counts(result: VideoResult) -> str:
    is_incomplete = result.lost_frame_count or result.is_interrupted
    if is_incomplete and result.source_frame_count:
        text = f"{result.frame_count} of about {result.source_frame_count} frames"
    else:
        text = f"{result.frame_count} frames"
    if result.lost_frame_count:
        text += f", {result.lost_frame_count} lost"
    return text
