"""Reading, annotating and writing video with `video_demo.py`."""

import csv
import itertools
import json
import signal
import struct
import threading
import time
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import av
import cv2
import numpy as np
import pytest
from helpers.inference import extract_numbers
from helpers.videos import write_video
from PIL import Image, ImageDraw
from tf_yolo.data.image_io import read_image
from tf_yolo.inference.predictor import Predictor
from tf_yolo.inference.video.source import open_video

from tf_yolo import Detector

pytestmark = pytest.mark.filterwarnings("error:::tf_yolo")

GRAY_IMAGE = np.full((48, 64, 3), 60, np.uint8)
PASSWORD = "hunter2"
PLAYBACK_SCRIPT = """async () => {
  const video = document.querySelector("video");
  video.muted = true;
  video.playbackRate = 8;
  video.currentTime = 0;
  await video.play();
  await new Promise((resolve, reject) => { video.onended = resolve; video.onerror = reject; });
  return [video.videoWidth, video.currentTime];
}"""


def set_clockwise_rotation(path):
    """Set an MP4's display matrix to 90 degrees clockwise, as a phone does in portrait mode."""
    contents = bytearray(path.read_bytes())
    matrix_offset = contents.rindex(b"tkhd") + 44
    struct.pack_into(">5i", contents, matrix_offset, 0, 65536, 0, -65536, 0)
    path.write_bytes(contents)


def read_timestamps(path):
    with av.open(path) as container:
        return [frame.time for frame in container.decode(video=0)]


def play_in_browser(browser_page, path):
    """Play the video to its end, and return its width and its duration in seconds."""
    browser_page.goto(Path(path).absolute().as_uri())
    return browser_page.evaluate(PLAYBACK_SCRIPT)


def extract_frame_counts(stdout):
    """Return the numbers in the summary line of the command."""
    return extract_numbers(stdout.splitlines()[-1])


@pytest.fixture
def run_video(run_command, shapes_pb):
    return lambda *arguments: run_command("video", *arguments, "--weights", shapes_pb)


@pytest.fixture
def camera_server():
    """An HTTP stream with a password in its URL. After 300 frames, it waits for `end_event`."""
    write_video("stream.ts", [GRAY_IMAGE] * 100)
    contents = Path("stream.ts").read_bytes()
    end_event = threading.Event()

    class CameraHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if "camera" in self.path else 404)
            self.end_headers()
            self.wfile.write(contents * 3)  # enough for FFmpeg to probe the format
            end_event.wait(60)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), CameraHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://me:{PASSWORD}@127.0.0.1:{server.server_port}/camera?key={PASSWORD}"
        yield SimpleNamespace(url=url, end_event=end_event)
        end_event.set()
        server.shutdown()


@pytest.mark.parametrize("is_rotated", [False, True])
def test_frames_colors_and_orientation_are_preserved(
    run_video, shapes_pb, three_class_sample, is_rotated
):
    image = read_image(three_class_sample.image_path)
    write_video("in.mp4", [np.rot90(image) if is_rotated else image] * 5)
    if is_rotated:
        set_clockwise_rotation(Path("in.mp4"))
    assert extract_frame_counts(run_video("in.mp4", "--json", "boxes.json").out) == [5]

    frames = list(open_video("output/in_detected.mp4").read_frames())
    assert len(frames) == 5
    difference = np.abs(frames[-1].image.astype(int) - image)
    assert np.median(difference) < 4
    assert 0.005 < (difference > 60).mean() < 0.2

    records = json.loads(Path("boxes.json").read_text())
    assert [record["frame"] for record in records] == list(range(5))
    assert [record["seconds"] for record in records] == [index / 25 for index in range(5)]
    names_by_frame = [sorted(box["class"] for box in record["detections"]) for record in records]
    detector = Detector(shapes_pb)
    assert names_by_frame == [sorted(detector(image).names)] * 5
    assert names_by_frame == [sorted(detections.names) for detections in detector("in.mp4")]


def test_variable_frame_rate_timestamps_are_preserved(run_video):
    timestamps_ms = [*range(0, 990, 33), *range(1000, 3900, 200)]
    write_video("in.webm", [GRAY_IMAGE] * len(timestamps_ms), 30, timestamps_ms, "libvpx")
    assert not run_video("in.webm").err
    expected = np.divide(timestamps_ms, 1000)
    np.testing.assert_allclose(read_timestamps("output/in_detected.mp4"), expected, atol=1e-3)


def test_a_fractional_frame_rate_is_preserved(run_video):
    write_video("in.mp4", [GRAY_IMAGE] * 25, Fraction(120013, 1000))
    run_video("in.mp4")
    expected = np.arange(25) / 120.013
    np.testing.assert_allclose(read_timestamps("output/in_detected.mp4"), expected, atol=1e-5)


def test_the_output_preserves_audio_and_plays_in_a_browser(run_video, browser_page):
    write_video("in.mp4", [GRAY_IMAGE] * 25, audio_seconds=1)
    run_video("in.mp4", "--output", "out.mp4")
    with av.open("out.mp4") as container:
        assert [stream.codec_context.name for stream in container.streams] == ["h264", "aac"]
        samples = np.hstack([frame.to_ndarray()[0] for frame in container.decode(audio=0)])
    assert len(samples) == pytest.approx(48000, abs=2048)
    assert np.abs(np.fft.rfft(samples, 48000)).argmax() == 440
    assert play_in_browser(browser_page, "out.mp4") == [64, pytest.approx(1, abs=0.05)]


@pytest.mark.parametrize("filename", ["out.mkv", "out.avi", "out.mov"])
def test_other_containers_round_trip_without_warnings(run_video, filename):
    write_video("in.mp4", [GRAY_IMAGE] * 25, audio_seconds=1)
    run_video("in.mp4", "--output", filename)
    output = run_video(filename)
    assert extract_frame_counts(output.out) == [25]
    assert not output.err


@pytest.mark.parametrize("filename", ["in.mp4", "in.mkv", "in.ts"])
def test_corrupt_frames_are_skipped_and_counted(run_video, filename):
    write_video(filename, np.random.default_rng(0).integers(0, 256, (100, 48, 64, 3), np.uint8))
    contents = bytearray(Path(filename).read_bytes())
    offset = len(contents) // 4
    length = len(contents) // 40
    contents[offset : offset + length] = bytes(length)
    Path(filename).write_bytes(contents)

    warning = run_video(filename, "--output", "out.mp4").err
    timestamps = read_timestamps("out.mp4")
    assert 50 < len(timestamps) < 100
    assert timestamps[-1] == pytest.approx(3.96)
    assert 100 - len(timestamps) in extract_numbers(warning)


def test_a_camera_recording_is_never_overwritten(
    run_video, run_expecting_error, shapes_pb, monkeypatch
):
    def create_mock_capture(camera_index):
        read_results = iter([(True, np.zeros((45, 63, 3), np.uint8))] * (3 + camera_index))
        return SimpleNamespace(read=lambda: next(read_results, (False, None)))

    monkeypatch.setattr(cv2, "VideoCapture", create_mock_capture)
    write_video("live.mp4", [GRAY_IMAGE] * 7)
    for source in (0, 1, "live.mp4"):
        run_video(source)
    output_paths = [f"output/live_detected{suffix}.mp4" for suffix in ("", "_2", "_3")]
    for source in (0, "live.mp4"):
        options = ["--weights", shapes_pb, "--output", output_paths[0]]
        assert output_paths[0] in run_expecting_error("video", source, *options)
    assert [len(read_timestamps(path)) for path in output_paths] == [3, 4, 7]


@pytest.mark.parametrize(
    "signals", [[signal.SIGKILL], [signal.SIGINT] * 2], ids=["SIGKILL", "SIGINT twice"]
)
def test_a_recording_is_playable_after_termination(
    spawn_python, camera_server, shapes_pb, browser_page, signals
):
    json_path = Path("out.json")
    options = ["--weights", shapes_pb, "--output", "out.mp4", "--json", json_path]
    process = spawn_python("-m", "tf_yolo", "video", camera_server.url, *options)
    # The last few of the 300 frames stay in the decoder's buffer until more data arrives.
    while not (json_path.exists() and '"frame": 280' in json_path.read_text()):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.05)
    for signal_number in signals:
        time.sleep(0.3)
        process.send_signal(signal_number)
    camera_server.end_event.set()

    output = "".join(process.communicate(timeout=60))
    assert "Traceback" not in output
    assert PASSWORD not in output + json_path.read_text()
    assert len(read_timestamps("out.mp4")) >= len(json.loads(json_path.read_text())) - 15
    _, duration = play_in_browser(browser_page, "out.mp4")
    assert duration > 10.5


def test_sigint_finalizes_the_output_and_reports_the_frame_count(run_video, monkeypatch):
    write_video("in.mp4", [GRAY_IMAGE] * 100)
    detect = Predictor.predict_image
    call_counter = itertools.count()

    def detect_and_interrupt(*arguments):
        if next(call_counter) == 10:
            signal.raise_signal(signal.SIGINT)
        return detect(*arguments)

    monkeypatch.setattr(Predictor, "predict_image", detect_and_interrupt)
    stdout = run_video("in.mp4", "--output", "out.mp4").out
    frame_count = len(read_timestamps("out.mp4"))
    assert 10 < frame_count < 100
    assert extract_frame_counts(stdout) == [frame_count, 100]


def test_error_messages_do_not_contain_the_url_password(run_expecting_error, camera_server):
    missing_url = camera_server.url.replace("camera", "typo")
    malformed_url = camera_server.url.replace("://", ":/")
    for url in (missing_url, malformed_url):
        assert PASSWORD not in run_expecting_error("video", url)


def test_an_invalid_or_missing_video_is_rejected(run_expecting_error):
    Path("in.mp4").write_text("not a video")
    assert "in.mp4" in run_expecting_error("video", "in.mp4")
    assert "typo.mp4" in run_expecting_error("video", "typo.mp4")


def test_the_input_is_rejected_as_the_output(run_expecting_error):
    write_video("in.mp4", [GRAY_IMAGE])
    original_contents = Path("in.mp4").read_bytes()
    assert "in.mp4" in run_expecting_error("video", "in.mp4", "--output", "in.mp4")
    assert Path("in.mp4").read_bytes() == original_contents


def test_tracking_assigns_stable_ids_and_counts_the_objects(run_video, shapes_pb):
    images = []
    for offset in range(0, 160, 8):
        image = Image.new("RGB", (320, 240), (50, 50, 50))
        draw = ImageDraw.Draw(image)
        draw.ellipse([20 + offset, 20, 110 + offset, 110], "yellow")
        draw.rectangle([200 - offset, 130, 290 - offset, 220], "white")
        images.append(np.asarray(image))
    write_video("in.mp4", images)

    stdout = run_video("in.mp4", "--track", "--csv", "a.csv", "--json", "a.json").out
    table_rows = [line.split() for line in stdout.splitlines()[-2:]]
    assert sorted(table_rows) == [["circle", "1"], ["square", "1"]]
    rows = list(csv.DictReader(Path("a.csv").read_text("utf-8-sig").splitlines()))
    tracks = {(row["class"], int(row["track_id"])) for row in rows}
    assert len(rows) >= 34
    assert sorted(track_id for _, track_id in tracks) == [1, 2]
    last_record = json.loads(Path("a.json").read_text())[-1]
    assert {(box["class"], box["track_id"]) for box in last_record["detections"]} == tracks

    detector = Detector(shapes_pb, bgr=True)  # it does not apply to video frames
    results = list(detector.track("in.mp4"))
    assert [detections.frame_index for detections in results] == list(range(20))
    assert {detections.path for detections in results} == {Path("in.mp4")}
    assert [
        (row["frame_index"], row["class"], row["track_id"])
        for detections in results
        for row in detections.to_rows()
    ] == [(int(row["frame"]), row["class"], int(row["track_id"])) for row in rows]

    *_, last_detections = detector.track(images, only="square", bgr=False)
    assert last_detections.frame_index == 19
    assert (last_detections.names, last_detections.track_ids.tolist()) == (["square"], [1])


def test_no_save_writes_only_the_json_and_the_crops(run_video, three_class_sample, monkeypatch):
    write_video("in.mp4", [read_image(three_class_sample.image_path)] * 2)
    monkeypatch.setattr("tf_yolo.visualization.boxes.draw_boxes", None)
    stdout = run_video("in.mp4", "--no-save", "--save-crops", "--json", "a.json").out
    assert extract_frame_counts(stdout) == [2]
    expected_paths = {
        Path(f"output/in_detected_crops/{box['class']}/frame_{record['frame']:06}_{number}.jpg")
        for record in json.loads(Path("a.json").read_text())
        for number, box in enumerate(record["detections"], start=1)
    }
    assert len(expected_paths) == 2 * len(three_class_sample.boxes)
    assert set(Path("output").rglob("*.*")) == expected_paths


def test_the_crops_of_a_camera_are_never_overwritten(run_video, three_class_sample, monkeypatch):
    def create_mock_capture(_camera_index):
        read_results = iter([(True, read_image(three_class_sample.image_path))])
        return SimpleNamespace(read=lambda: next(read_results, (False, None)))

    monkeypatch.setattr(cv2, "VideoCapture", create_mock_capture)
    for _ in range(2):
        run_video(0, "--no-save", "--save-crops")
    directory_names = {path.name for path in Path("output").iterdir()}
    assert directory_names == {"live_detected_crops", "live_detected_2_crops"}
