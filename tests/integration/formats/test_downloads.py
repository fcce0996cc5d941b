import functools
import hashlib
import http.server
import re
import shutil
import tarfile
from pathlib import Path

import pytest
from helpers.servers import run_server
from tf_yolo.formats import downloads
from tf_yolo.formats.downloads import Download
from tf_yolo.utils.files import get_cache_directory


def create_download(name, contents, mirrors):
    checksum = hashlib.sha256(contents).hexdigest()
    return Download(name=name, size=len(contents), sha256=checksum, mirrors=mirrors)


@pytest.fixture
def serve_file():
    """Serve a file, and return its record. The first of its two mirrors responds with 404."""
    Path("served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory="served")
    with run_server(handler) as url:

        def serve_file(path):
            shutil.copy(path, "served")
            return create_download(path.name, path.read_bytes(), (f"{url}missing/", url))

        yield serve_file


def test_voc_is_downloaded_once_and_extracted(
    run_command, serve_file, synthetic_dataset, monkeypatch
):
    with tarfile.open("voc.tar", "w") as archive:
        archive.add(synthetic_dataset, "VOCdevkit/VOC2007")
    monkeypatch.setattr(downloads, "VOC_ARCHIVES", [serve_file(Path("voc.tar"))])
    command = ["annotate", "--data_path", "VOC", "--download"]
    output = run_command(*command)
    assert "100%" in output.err
    assert re.search(r"voc_train\.txt\D+8\b", output.out)
    Path("served/voc.tar").unlink()
    assert re.search(r"voc_train\.txt\D+8\b", run_command(*command).out)


def test_checksum_mismatch_deletes_the_download_and_reports_the_destination(
    run_expecting_error, serve_file, monkeypatch
):
    Path("yolov3.weights").write_bytes(b"correct")
    download = serve_file(Path("yolov3.weights"))
    monkeypatch.setitem(downloads.PRETRAINED_WEIGHTS, "yolov3-coco", download)
    Path("served/yolov3.weights").write_bytes(b"corrupt")
    message = run_expecting_error("convert", "yolov3-coco")
    assert "checksum" in message
    assert download.sha256 in message
    assert str(get_cache_directory() / "yolov3.weights") in message
    assert not list(get_cache_directory().glob("yolov3*"))


def test_detect_downloads_the_default_model_once(
    run_command, serve_file, shapes_keras, three_class_sample, monkeypatch
):
    monkeypatch.setitem(downloads.PRETRAINED_WEIGHTS, "yolov3-coco", serve_file(shapes_keras))
    first_output = run_command("detect", three_class_sample.image_path)
    assert "yolov3-coco" in first_output.err
    assert re.search(r"^\s*circle ", first_output.out, re.MULTILINE)
    Path("served", shapes_keras.name).unlink()
    assert run_command("detect", three_class_sample.image_path).out == first_output.out


def test_archive_with_path_traversal_is_rejected(run_expecting_error, serve_file, monkeypatch):
    with tarfile.open("voc.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("../escaped"))
    monkeypatch.setattr(downloads, "VOC_ARCHIVES", [serve_file(Path("voc.tar"))])
    message = run_expecting_error("annotate", "--data_path", "VOC", "--download")
    assert re.search(r"voc\.tar.*\.\./escaped", message)
    assert not Path("escaped").exists()


@pytest.mark.parametrize("supports_range", [True, False])
def test_interrupted_download_resumes_at_its_offset(supports_range, monkeypatch):
    contents = bytes(range(256)) * 2048
    requested_offsets = []

    class InterruptingHandler(http.server.BaseHTTPRequestHandler):
        """Truncates its first two responses."""

        def do_GET(self):
            offset = int(self.headers["Range"].removeprefix("bytes=").removesuffix("-"))
            requested_offsets.append(offset)
            body = contents[offset:] if supports_range else contents
            self.send_response(206 if supports_range else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: 2**17] if len(requested_offsets) < 3 else body)

    monkeypatch.setattr(downloads, "INITIAL_BACKOFF_SECONDS", 0)
    with run_server(InterruptingHandler) as url:
        path = downloads.download_file(create_download("file", contents, (url,)), Path())
    assert path.read_bytes() == contents
    assert requested_offsets == [0, 2**17, 2**18 if supports_range else 2**17]
