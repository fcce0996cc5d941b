"""Encoding test videos."""

from fractions import Fraction

import av
import numpy as np


def write_video(path, images, fps=25, timestamps_ms=None, codec="libx264", audio_seconds=0):
    """Encode `images`, and optionally a 440 Hz tone."""
    height, width, _ = images[0].shape
    time_base = Fraction(1, 1000) if timestamps_ms else 1 / Fraction(fps)
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, fps, width=width, height=height, time_base=time_base)
        stream.codec_context.gop_size = 10
        audio_stream = container.add_stream("aac", 44100, layout="mono") if audio_seconds else None
        for image, pts in zip(images, timestamps_ms or range(len(images)), strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), "rgb24")
            frame.pts = pts
            frame.time_base = time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
        if audio_stream:
            sample_times = np.arange(44100 * audio_seconds) / 44100
            samples = np.sin(2 * np.pi * 440 * sample_times, dtype=np.float32) / 2
            audio_frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
            audio_frame.sample_rate = 44100
            audio_frame.pts = 0
            container.mux(audio_stream.encode(audio_frame) + audio_stream.encode(None))
