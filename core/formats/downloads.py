"""The records of pretrained weights and of PASCAL VOC, and their resumable download."""

import hashlib
import logging
import tarfile
import time
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path

import filelock
from tqdm import tqdm

from ..utils.errors import YoloError
from ..utils.system_errors import report_write_errors

MAX_ATTEMPTS = 5  # consecutive ones without progress, once any bytes have arrived
MAX_ATTEMPTS_WITHOUT_DATA = 2  # a mirror that sends nothing is probably offline
INITIAL_BACKOFF_SECONDS = 1.0
TIMEOUT_SECONDS = 30
CHUNK_BYTES = 2**16

_RETRYABLE_CLIENT_ERRORS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)

log = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class Download:
    """A remote file.

    Attributes:
        name: The local filename.
        size: In bytes.
        mirrors: URLs of directories that contain the file, in order of preference.
    """

    name: str
    size: int
    sha256: str
    mirrors: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class PretrainedWeights(Download):
    """The weights of a pretrained model.

    Attributes:
        source: The URL of the project that published them.
        revision: The commit of `source` that contains them, or None if they are not versioned.
        license: The license that `source` states.
    """

    source: str
    revision: str | None
    license: str


@dataclass(frozen=True, kw_only=True)
class HubWeights:
    """The model.safetensors of a repository on the Hugging Face Hub.

    Attributes:
        repository: As owner/name.
        revision: The commit that contains the file.
        size: In bytes.
        license: The license that the model card states.
    """

    repository: str
    revision: str
    size: int
    sha256: str
    license: str

    @property
    def name(self) -> str:
        """The filename of a manually downloaded copy in tf-yolo's cache directory."""
        return f"{self.repository.partition('/')[2]}.safetensors"

    @property
    def source(self) -> str:
        return f"https://huggingface.co/{self.repository}"


_DARKNET_SOURCE = "https://github.com/pjreddie/darknet"
_DARKNET_LICENSE = "Public domain (YOLO License, version 2)"
_HANK_AI_MIRROR = "https://github.com/hank-ai/darknet/releases/download/v2.0/"
_PJREDDIE_MIRRORS = ("https://data.pjreddie.com/files/", "https://pjreddie.com/media/files/")
_VOC_URL = "https://thor.robots.ox.ac.uk/pascal/VOC"

PRETRAINED_WEIGHTS: dict[str, PretrainedWeights | HubWeights] = {
    "yolov3-coco": PretrainedWeights(
        name="yolov3.weights",
        source=_DARKNET_SOURCE,
        revision=None,
        size=248_007_048,
        sha256="523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297",
        license=_DARKNET_LICENSE,
        mirrors=(_HANK_AI_MIRROR, *_PJREDDIE_MIRRORS),
    ),
    "yolov3-tiny-coco": PretrainedWeights(
        name="yolov3-tiny.weights",
        source=_DARKNET_SOURCE,
        revision=None,
        size=35_434_956,
        sha256="dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c",
        license=_DARKNET_LICENSE,
        mirrors=(_HANK_AI_MIRROR, *_PJREDDIE_MIRRORS),
    ),
    "yolov3-spp-coco": PretrainedWeights(
        name="yolov3-spp.weights",
        source=_DARKNET_SOURCE,
        revision=None,
        size=252_209_544,
        sha256="87a1e8c85c763316f34e428f2295e1db9ed4abcec59dd9544f8052f50de327b4",
        license=_DARKNET_LICENSE,
        mirrors=_PJREDDIE_MIRRORS,
    ),
    "darknet53": PretrainedWeights(
        name="darknet53.conv.74",
        source=_DARKNET_SOURCE,
        revision=None,
        size=162_482_580,
        sha256="2495c2690283e4e0bc2050cbd4660b77a8074e14e9c11150c6412fd63db496a7",
        license=_DARKNET_LICENSE,
        mirrors=_PJREDDIE_MIRRORS,
    ),
    "dinov2-small": HubWeights(
        repository="facebook/dinov2-small",
        revision="ed25f3a31f01632728cabb09d1542f84ab7b0056",
        size=88_249_960,
        sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
        license="Apache-2.0",
    ),
    "mobilenetv4-small": HubWeights(
        repository="timm/mobilenetv4_conv_small.e2400_r224_in1k",
        revision="331fb803779522b685cf942e15f914fb6741c1eb",
        size=15_223_016,
        sha256="7a7102ec18f62bbfb555b6fe829bbb5af749516b84174926c29ffdfdfc03aec4",
        license="Apache-2.0",
    ),
    "resnet18": HubWeights(
        repository="timm/resnet18.a1_in1k",
        revision="491b427b45c94c7fb0e78b5474cc919aff584bbf",
        size=46_807_446,
        sha256="80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
        license="Apache-2.0",
    ),
    "resnet50": HubWeights(
        repository="timm/resnet50.a1_in1k",
        revision="767268603ca0cb0bfe326fa87277f19c419566ef",
        size=102_469_840,
        sha256="773525d5821de224f8f30c33377b7a795d7863e08522698200d3217d3f2a41bb",
        license="Apache-2.0",
    ),
}
VOC_ARCHIVES = [
    Download(
        name="VOCtrainval_06-Nov-2007.tar",
        size=460_032_000,
        sha256="7d8cd951101b0957ddfd7a530bdc8a94f06121cfc1e511bb5937e973020c7508",
        mirrors=(f"{_VOC_URL}/voc2007/", _PJREDDIE_MIRRORS[0]),
    ),
    Download(
        name="VOCtest_06-Nov-2007.tar",
        size=451_020_800,
        sha256="6836888e2e01dca84577a849d339fa4f73e1e4f135d312430c4856b5609b4892",
        mirrors=(f"{_VOC_URL}/voc2007/", _PJREDDIE_MIRRORS[0]),
    ),
    Download(
        name="VOCtrainval_11-May-2012.tar",
        size=1_999_639_040,
        sha256="e14f763270cf193d0b5f74b169f44157a4b0c6efa708f4dd0ff78ee691763bcb",
        mirrors=(f"{_VOC_URL}/voc2012/", _PJREDDIE_MIRRORS[0]),
    ),
]


def identify_pretrained_weights(path: Path) -> str | None:
    """Return the key of PRETRAINED_WEIGHTS whose checksum the file has, or None."""
    file_size = path.stat().st_size
    for name, record in PRETRAINED_WEIGHTS.items():
        if record.size == file_size and record.sha256 == _compute_sha256(path):
            return name
    return None


def download_voc(directory: Path) -> None:
    """Download VOC 2007 and 2012 to `directory`, and extract them to `directory`/VOCdevkit."""
    for download in VOC_ARCHIVES:
        archive_path = download_file(download, directory)
        log.info("Extracting %s", archive_path)
        try:
            with tarfile.open(archive_path) as archive, report_write_errors(directory):
                archive.extractall(directory)  # its default filter rejects path traversal
        except tarfile.TarError as error:
            raise YoloError(f"{archive_path}: extraction failed: {error}") from None


def download_file(download: Download, directory: Path) -> Path:
    """Return the verified file in `directory`, and download it first if necessary.

    An interrupted download is kept as a .part file, and is resumed by the next call.
    """
    path = directory / download.name
    if has_expected_checksum(path, download):
        return path
    directory.mkdir(parents=True, exist_ok=True)
    partial_path = directory / f"{download.name}.part"
    failures = []
    with report_write_errors(path), filelock.FileLock(directory / ".downloading"):
        for mirror in download.mirrors:
            if has_expected_checksum(path, download):  # another process has downloaded it
                return path
            url = mirror + download.name
            failure = _download_and_verify(url, partial_path, download)
            if not failure:
                return partial_path.replace(path)
            failures.append(f"\n  {url} ({failure})")
    raise YoloError(
        f"Could not download {download.name} from:{''.join(failures)}\n"
        + format_manual_download(download, path)
    )


def format_manual_download(download: Download | HubWeights, path: Path) -> str:
    """Return the instructions that end the message of a failed download."""
    return (
        f"Download it manually and save it as {path}\n"
        f"Its size is {download.size:,} bytes, and its SHA-256 is {download.sha256}."
    )


def _download_and_verify(url: str, partial_path: Path, download: Download) -> str | None:
    """Complete `partial_path` from one mirror. Return the reason for a failure, or None."""
    # After a resumed download, a mismatch may come from the earlier bytes, so it is repeated.
    attempt_count = 2 if partial_path.exists() else 1
    for _ in range(attempt_count):
        failure = _resume_download(url, partial_path)
        if failure:
            return failure
        if has_expected_checksum(partial_path, download):
            return None
        partial_path.unlink()
    return "checksum mismatch"


def _resume_download(url: str, partial_path: Path) -> str | None:
    """Append the remaining bytes, with retries. Return the reason for a failure, or None."""
    import requests  # slow to import, and seldom needed

    failure_count = 0
    max_offset = 0
    while True:
        offset = partial_path.stat().st_size if partial_path.exists() else 0
        if offset > max_offset:
            max_offset = offset
            failure_count = 0
        try:
            return _request_remaining_bytes(url, partial_path, offset)
        except requests.RequestException as error:
            failure_count += 1
            max_attempts = MAX_ATTEMPTS if max_offset else MAX_ATTEMPTS_WITHOUT_DATA
            if failure_count == max_attempts:
                return type(error).__name__
            time.sleep(INITIAL_BACKOFF_SECONDS * 2 ** (failure_count - 1))


def _request_remaining_bytes(url: str, partial_path: Path, offset: int) -> str | None:
    """Download from `offset` on. Return a permanent failure, and raise a transient one."""
    import requests

    headers = {"Range": f"bytes={offset}-", "Accept-Encoding": "identity"}
    with requests.get(url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as response:
        status = response.status_code
        if status == HTTPStatus.RANGE_NOT_SATISFIABLE and offset:  # the file is already complete
            return None
        if 400 <= status < 500 and status not in _RETRYABLE_CLIENT_ERRORS:
            return f"HTTP {status}"
        response.raise_for_status()
        if status != HTTPStatus.PARTIAL_CONTENT:  # the server has ignored the range
            offset = 0
        total_bytes = offset + int(response.headers.get("Content-Length", 0))
        with (
            partial_path.open("ab" if offset else "wb") as file,
            tqdm(
                desc=partial_path.stem, initial=offset, total=total_bytes, unit="B", unit_scale=True
            ) as progress_bar,
        ):
            for chunk in response.iter_content(CHUNK_BYTES):
                progress_bar.update(file.write(chunk))
    return None


def has_expected_checksum(path: Path, download: Download | HubWeights) -> bool:
    return path.is_file() and _compute_sha256(path) == download.sha256


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
