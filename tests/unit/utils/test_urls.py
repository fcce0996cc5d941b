"""No message quotes the password, the path or the query of a URL."""

import re
from pathlib import Path

import pytest
from helpers.inference import ColorRuntime
from tf_yolo.utils.urls import is_url, redact_argument, redact_url, remove_user_info

from tf_yolo import Detector, YoloError

URL = "rtsp://user:secret@localhost/secret?token=secret"


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("rtsp://me:hun/ter@2@host:554/key", "rtsp://host:554/..."),
        ("http://host/video?password=hunter@2", "http://..."),
        ("videos/typo.mp4", "videos/typo.mp4"),
    ],
)
def test_redact_url_removes_the_user_info_path_and_query(url, expected):
    assert redact_url(url) == expected


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        (f"source={URL}", "source=rtsp://localhost/..."),
        (str(Path(URL)), "rtsp:/localhost/..."),
        ("icon@2x.png", "icon@2x.png"),
        ("C:/images/a.jpg", "C:/images/a.jpg"),
    ],
)
def test_redact_argument_changes_only_a_url(argument, expected):
    assert redact_argument(argument) == expected


def test_a_path_in_an_existing_directory_is_not_a_url():
    Path("day:").mkdir()
    assert not is_url("day:/a.jpg")


def assert_redacted(message):
    assert "localhost" in message
    assert not re.search("user|secret", message)


@pytest.mark.parametrize("source", [URL, Path(URL), [URL]])
def test_a_url_as_an_image_source_is_redacted_and_names_track(source):
    detector = Detector(ColorRuntime())
    for method in (detector, lambda source: list(detector.stream(source))):
        with pytest.raises(YoloError, match=r"source.*track") as error_info:
            method(source)
        assert_redacted(str(error_info.value))


@pytest.mark.parametrize(
    "call",
    [
        lambda detector: Detector(URL),
        lambda detector: Detector("model.pb", URL),
        lambda detector: detector.detect(URL),
        lambda detector: detector.track(Path(URL)),
        lambda detector: detector.track("a.mp4", URL),
        *(
            lambda detector, name=name: detector("a.jpg", **{name: URL})
            for name in ("score", "bgr", "only", "classes", "runtime")
        ),
    ],
)
def test_a_url_as_an_invalid_argument_is_redacted(call):
    with pytest.raises(YoloError) as error_info:
        call(Detector(ColorRuntime()))
    assert_redacted(str(error_info.value))


@pytest.mark.parametrize(
    "arguments",
    [
        [URL],
        ["video", f"source={URL}"],
        ["video", f"--source={URL}"],
        ["video", "a.mp4", URL],
        ["video", "a.mp4", "--score", URL],
        ["video", "a.mp4", f"--runtime={URL}"],
        ["detect", URL],
        ["inspect", URL],
    ],
)
def test_a_url_in_an_invalid_command_line_is_redacted(run_command, capsys, arguments):
    with pytest.raises(SystemExit) as exit_info:
        run_command(None, *arguments)
    assert_redacted(f"{exit_info.value} {capsys.readouterr()}")


def test_removing_the_user_info_keeps_the_path():
    assert remove_user_info("https://user:p@ss@host/a@2x.jpg") == "https://host/a@2x.jpg"
