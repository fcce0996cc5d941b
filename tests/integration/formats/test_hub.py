"""Downloads from a mock of the Hugging Face Hub on loopback."""

import hashlib
import http.server
import re
from pathlib import Path
from types import SimpleNamespace

import pytest
from helpers.servers import run_server
from huggingface_hub import constants
from tf_yolo.formats.downloads import HubWeights
from tf_yolo.formats.hub import download_hub_weights
from tf_yolo.utils.files import get_cache_directory

from tf_yolo import YoloError

CONTENTS = b"weights"
WEIGHTS = HubWeights(
    repository="owner/model",
    revision="a" * 40,
    size=len(CONTENTS),
    sha256=hashlib.sha256(CONTENTS).hexdigest(),
    license="MIT",
)


@pytest.fixture
def hub(monkeypatch):
    """Serve `hub.files`, the contents by revision, and record `hub.requests`."""
    hub = SimpleNamespace(files={WEIGHTS.revision: CONTENTS}, requests=[])

    class HubHandler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            hub.requests.append(self)
            revision = Path(self.path).parent.name
            contents = hub.files.get(revision, b"")
            self.send_response(200 if contents else 404)
            self.send_header("X-Repo-Commit", "b" * 40 if revision == "main" else revision)
            self.send_header("ETag", hashlib.sha256(contents).hexdigest())
            self.send_header("Content-Length", str(len(contents)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(contents)

        do_HEAD = do_GET

    with run_server(HubHandler) as hub.url:
        url_template = hub.url + "{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", url_template)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setenv("HF_TOKEN", "test_token")
        monkeypatch.delenv("HF_HOME", raising=False)
        monkeypatch.delenv("HF_HUB_CACHE", raising=False)
        yield hub


def test_environment_selects_the_endpoint_token_and_cache(hub, spawn_python, tmp_path):
    code = (
        "from tf_yolo.formats.hub import HubWeights, download_hub_weights;"
        f"print(download_hub_weights({WEIGHTS!r}))"
    )
    process = spawn_python("-c", code, HF_ENDPOINT=hub.url, HF_HOME=str(tmp_path / "home"))
    output, errors = process.communicate()
    assert Path(output.strip()).is_relative_to(tmp_path / "home"), errors
    expected_path = f"/owner/model/resolve/{WEIGHTS.revision}/model.safetensors"
    assert {request.path for request in hub.requests} == {expected_path}
    for request in hub.requests:
        assert request.headers["Authorization"] == "Bearer test_token"
        # Telemetry would add fields.
        assert re.fullmatch(r"\S+; hf_hub/\S+; python/[^;]+", request.headers["User-Agent"])


@pytest.mark.parametrize("served_revision", [WEIGHTS.revision, "main"])
def test_cached_file_makes_no_request(hub, served_revision):
    hub.files = {served_revision: CONTENTS}
    path = download_hub_weights(WEIGHTS)
    assert path.read_bytes() == CONTENTS
    assert path.is_relative_to(get_cache_directory())
    hub.requests.clear()
    assert download_hub_weights(WEIGHTS) == path
    assert not hub.requests


def test_corrupt_cached_file_is_replaced(hub):
    download_hub_weights(WEIGHTS).write_bytes(b"corrupt")
    assert download_hub_weights(WEIGHTS).read_bytes() == CONTENTS


def test_checksum_mismatch_is_rejected(hub):
    hub.files = {"main": b"changed"}
    with pytest.raises(YoloError, match=f"(?s)404.*checksum mismatch.*{WEIGHTS.sha256}"):
        download_hub_weights(WEIGHTS)


def test_offline_error_names_the_path_of_a_manual_download(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    manual_path = get_cache_directory() / "model.safetensors"
    with pytest.raises(YoloError, match=f"(?s)HF_HUB_OFFLINE.*{re.escape(str(manual_path))}"):
        download_hub_weights(WEIGHTS)
    manual_path.write_bytes(CONTENTS)
    assert download_hub_weights(WEIGHTS) == manual_path
    assert not hub.requests


def test_connection_error_is_not_repeated_and_hides_credentials(hub, monkeypatch):
    revisions = []

    def fail_download(*_, revision, **__):
        revisions.append(revision)
        raise ConnectionError("for url 'https://user:hunter2@mirror/file?signature=secret'")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail_download)
    with pytest.raises(YoloError, match="'https://mirror/file'"):
        download_hub_weights(WEIGHTS)
    assert revisions == [WEIGHTS.revision]


def test_library_settings_are_restored_and_a_huge_timeout_is_accepted(hub, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", False)
    monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", 10**9)
    assert download_hub_weights(WEIGHTS).read_bytes() == CONTENTS
    assert (constants.HF_HUB_DISABLE_TELEMETRY, constants.HF_HUB_ETAG_TIMEOUT) == (False, 10**9)
