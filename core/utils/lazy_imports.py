"""Importing a package's submodules on first attribute access."""

import importlib
import importlib.util
from types import ModuleType

from .ultralytics_names import ATTRIBUTE_EQUIVALENTS, MODEL_CLASS_NAME


def import_submodule(package: str, name: str) -> ModuleType:
    """Return `package.name`, for a module-level `__getattr__`. Raise AttributeError if absent."""
    # Introspection probes underscore names, and importing `__main__` would run the command line.
    is_public = name.isidentifier() and not name.startswith("_")
    if not (is_public and importlib.util.find_spec(f"{package}.{name}")):
        raise _create_attribute_error(package, name)
    return importlib.import_module(f"{package}.{name}")


def _create_attribute_error(package: str, name: str) -> AttributeError | ImportError:
    message = f"module {package!r} has no attribute {name!r}"
    is_top_level = "." not in package
    if not (is_top_level and name in ATTRIBUTE_EQUIVALENTS):
        return AttributeError(message)
    # `from tf_yolo import YOLO` would discard the message of an AttributeError.
    error_class = ImportError if name == MODEL_CLASS_NAME else AttributeError
    return error_class(f"{message}. Use {ATTRIBUTE_EQUIVALENTS[name]}.")
