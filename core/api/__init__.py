"""The commands as functions. Each module has one, with its config and its result type.

They import NumPy, OpenCV and TensorFlow only when they run, so that `--help` is fast.
"""

import functools
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from inspect import signature
from typing import Any

from ..utils.errors import YoloError
from ..utils.files import protect_input_paths
from ..utils.signatures import validate_call


@contextmanager
def enter_command_context() -> Iterator[None]:
    """Protect input files from being overwritten, and raise an `OSError` as a `YoloError`."""
    try:
        with protect_input_paths():
            yield
    except BrokenPipeError:
        raise
    except OSError as error:
        message = f"{error.filename}: {error.strerror}" if error.filename else str(error)
        raise YoloError(message) from error


def define_command[**Arguments, Result](
    config_class: type,
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Return a decorator that validates a call, and runs the function in `enter_command_context`.

    Args:
        config_class: `help` shows its fields instead of the function's final `**options`.
    """

    def decorate_function(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        wrapper: Any = functools.wraps(function)(enter_command_context()(function))
        function_signature = signature(function, annotation_format=Format.FORWARDREF)
        *named_parameters, _ = function_signature.parameters.values()
        config_parameters = [
            parameter
            for parameter in signature(config_class).parameters.values()
            if parameter.name not in function_signature.parameters
        ]
        parameters = named_parameters + config_parameters
        wrapper.__signature__ = function_signature.replace(parameters=parameters)
        return validate_call(wrapper)

    return decorate_function
