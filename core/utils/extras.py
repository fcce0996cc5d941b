"""Optional dependencies: importing one with telemetry disabled, or naming it if it is missing."""

import importlib
import importlib.util
from types import ModuleType

from .errors import YoloError
from .runtime import configure_runtime

_PACKAGE_NAMES = {"ai_edge_litert": "ai-edge-litert"}  # where it differs from the module name


def is_installed(module_name: str) -> bool:
    return importlib.util.find_spec(module_name) is not None


def require_installed(*module_names: str) -> None:
    """Raise `YoloError` with the pip command if any of these top-level modules is missing."""
    missing_packages = [
        _PACKAGE_NAMES.get(name, name) for name in module_names if not is_installed(name)
    ]
    if missing_packages:
        raise YoloError(
            f"Missing optional dependency: {', '.join(missing_packages)}. "
            f"Run: pip install {' '.join(missing_packages)}"
        )


def import_extra(module_name: str) -> ModuleType:
    """Configure the runtime for an optional module, and import it."""
    library = module_name.partition(".")[0]
    require_installed(library)
    configure_runtime(library)
    return importlib.import_module(module_name)
