"""This process's role in TF_CONFIG, which is needed before TensorFlow is imported."""

import json
import os

from ..utils.errors import YoloError, format_value


def is_multi_worker() -> bool:
    return bool(os.environ.get("TF_CONFIG"))


def is_chief() -> bool:
    """Return whether this is the one process that validates and writes files."""
    if not is_multi_worker():
        return True
    try:
        config = json.loads(os.environ["TF_CONFIG"])
        chief_type = "chief" if "chief" in config["cluster"] else "worker"
        return config["task"]["type"] == chief_type and int(config["task"]["index"]) == 0
    except (ValueError, KeyError, TypeError) as error:
        raise YoloError(
            f"TF_CONFIG must be JSON with the keys `cluster` and `task`, not "
            f"{format_value(os.environ['TF_CONFIG'])} ({error!r})"
        ) from None
