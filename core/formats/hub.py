"""Downloading pretrained weights from the Hugging Face Hub."""

import logging
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..utils.errors import YoloError
from ..utils.files import get_cache_directory
from ..utils.urls import remove_user_info
from .downloads import HubWeights, format_manual_download, has_expected_checksum

REMOTE_FILENAME = "model.safetensors"
DEFAULT_BRANCH = "main"
# The HTTP client overflows from 25 days on, and HF_HUB_ETAG_TIMEOUT has no value for "never".
MAX_METADATA_TIMEOUT_SECONDS = 24 * 60 * 60

_HUB_CACHE_VARIABLES = ("HF_HOME", "HF_HUB_CACHE")


class _NoResponseError(YoloError):
    """The download failed without an HTTP response, so it would fail for any revision."""


def download_hub_weights(weights: HubWeights) -> Path:
    """Return the verified file of `weights`. The network is used only if no cache has it.

    `huggingface_hub` reads HF_HOME, HF_ENDPOINT, HF_TOKEN and HF_HUB_OFFLINE.
    """
    manual_path = get_cache_directory() / weights.name
    if has_expected_checksum(manual_path, weights):
        return manual_path

    # A mirror or a cache may have only the default branch. The checksum pins the contents anyway.
    revisions = (weights.revision, DEFAULT_BRANCH)
    for revision in revisions:
        cached_path = _find_cached_file(weights, revision)
        if cached_path and has_expected_checksum(cached_path, weights):
            return cached_path

    failures = []
    for revision in revisions:
        try:
            return _download_revision(weights, revision)
        except YoloError as error:
            failures.append(f"\n  revision {revision} ({error})")
            if isinstance(error, _NoResponseError):
                break
    raise YoloError(
        f"Could not download {REMOTE_FILENAME} from {weights.source}:{''.join(failures)}\n"
        + format_manual_download(weights, manual_path)
    )


def _get_hub_cache_directory() -> Path | None:
    """Return a directory in TF_YOLO_CACHE, or None for the cache that `huggingface_hub` selects."""
    is_hub_cache_set = any(map(os.environ.get, _HUB_CACHE_VARIABLES))
    if is_hub_cache_set or not os.environ.get("TF_YOLO_CACHE"):
        return None
    return get_cache_directory() / "huggingface"


def _find_cached_file(weights: HubWeights, revision: str) -> Path | None:
    from huggingface_hub import try_to_load_from_cache  # slow to import, and seldom needed

    cached_path = try_to_load_from_cache(
        weights.repository, REMOTE_FILENAME, _get_hub_cache_directory(), revision
    )
    return Path(cached_path) if isinstance(cached_path, str) else None


def _download_revision(weights: HubWeights, revision: str) -> Path:
    """Return the verified file, or raise `YoloError` with only the reason for the failure."""
    from huggingface_hub import constants, hf_hub_download

    if constants.is_offline_mode():
        raise _NoResponseError("not cached, and HF_HUB_OFFLINE is set")
    is_cache_corrupt = _find_cached_file(weights, revision) is not None
    try:
        with _override_hub_settings():
            path = hf_hub_download(
                weights.repository,
                REMOTE_FILENAME,
                revision=revision,
                cache_dir=_get_hub_cache_directory(),
                force_download=is_cache_corrupt,
            )
    except Exception as error:  # its HTTP, Xet and file errors have no common base class
        cause = error.__cause__ or error
        first_line = str(cause).strip().partition("\n")[0]
        # HF_ENDPOINT can contain a password, and the query of a redirect a signature.
        reason = re.sub(r"(://\S*?)\?[^\s']*", r"\1", remove_user_info(first_line))
        error_class = YoloError if hasattr(cause, "response") else _NoResponseError
        raise error_class(f"{type(cause).__name__}: {reason}") from None
    if not has_expected_checksum(Path(path), weights):
        raise YoloError("checksum mismatch")
    return Path(path)


@contextmanager
def _override_hub_settings() -> Iterator[None]:
    """Disable telemetry and the warnings that show URLs, and bound the metadata timeout.

    Environment variables would have no effect if the application imported the library earlier.
    """
    from huggingface_hub import constants

    was_telemetry_disabled = constants.HF_HUB_DISABLE_TELEMETRY
    previous_timeout = constants.HF_HUB_ETAG_TIMEOUT
    logger = logging.getLogger("huggingface_hub")
    previous_level = logger.level
    logger.setLevel(logging.ERROR)
    constants.HF_HUB_DISABLE_TELEMETRY = True
    constants.HF_HUB_ETAG_TIMEOUT = min(previous_timeout, MAX_METADATA_TIMEOUT_SECONDS)
    try:
        yield
    finally:
        logger.setLevel(previous_level)
        constants.HF_HUB_DISABLE_TELEMETRY = was_telemetry_disabled
        constants.HF_HUB_ETAG_TIMEOUT = previous_timeout
