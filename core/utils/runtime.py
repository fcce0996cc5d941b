"""The set-up of the native runtimes. No other module sets an environment variable.

Native libraries read these variables once, when they are imported. `utils.framework` and
`utils.extras` therefore call `configure_runtime` just before the import, and `import tf_yolo` sets
nothing. A value that the user has set is kept, unless the table says "forced".

| Variable                   | Value              | Set before          | Reason                   |
|----------------------------|--------------------|---------------------|--------------------------|
| KERAS_BACKEND              | tensorflow, forced | TensorFlow          | The models use its ops   |
| TF_FORCE_GPU_ALLOW_GROWTH  | true               | TensorFlow          | Or it reserves the GPU   |
| TF_NUM_INTRAOP_THREADS     | the CPU quota      | TensorFlow          | It ignores the quota     |
| TF_CPP_MIN_LOG_LEVEL       | 3                  | TensorFlow, LiteRT  | Hides native logs        |
| OPENVINO_TELEMETRY_OPTOUT  | 1, forced          | any other library   | No network access        |
| ORT_DISABLE_TELEMETRY      | 1, forced          | any other library   | No network access        |
| TF_ENABLE_ONEDNN_OPTS      | 1, on x86-64       | commands, `train`   | See `enable_onednn`      |
"""

import os
import platform

from .hardware import get_core_quota

SILENT_LOG_LEVEL = "3"
_TELEMETRY_OPT_OUTS = {"OPENVINO_TELEMETRY_OPTOUT": "1", "ORT_DISABLE_TELEMETRY": "1"}


def configure_runtime(library: str) -> None:
    """Set the environment variables that the top-level module `library` reads on import."""
    if library in ("tensorflow", "ai_edge_litert"):
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", SILENT_LOG_LEVEL)
    if library != "tensorflow":
        # Both are set for every optional library, since one can import another.
        os.environ.update(_TELEMETRY_OPT_OUTS)
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if core_quota := get_core_quota():
        os.environ.setdefault("TF_NUM_INTRAOP_THREADS", str(core_quota))


def enable_onednn() -> None:
    """Enable the oneDNN kernels, which are off by default on older CPUs but faster there too.

    It has no effect once TensorFlow is imported. It affects every model in the process, so it is
    opt-in: the commands and `train` call it, and `Detector` does not.
    """
    if platform.machine().lower() in ("x86_64", "amd64"):
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def is_native_logging_enabled() -> bool:
    return os.environ.get("TF_CPP_MIN_LOG_LEVEL", SILENT_LOG_LEVEL) != SILENT_LOG_LEVEL
