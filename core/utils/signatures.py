"""Raising `YoloError` instead of `TypeError` for a call that does not match a signature."""

import functools
from annotationlib import Format
from collections.abc import Callable
from inspect import Parameter, signature

from .errors import YoloError, format_value
from .suggestions import check_option_names


def validate_call[**Arguments, Result](
    function: Callable[Arguments, Result],
) -> Callable[Arguments, Result]:
    """Decorate a public function or method, to reject unknown, missing and surplus arguments."""
    function_signature = signature(function, annotation_format=Format.FORWARDREF)
    function_name = function.__qualname__.removesuffix(".__init__")
    parameters = dict(function_signature.parameters)
    self_count = 1 if parameters.pop("self", None) else 0
    has_variable_keywords = any(
        parameter.kind is Parameter.VAR_KEYWORD for parameter in parameters.values()
    )
    positional_names = [
        name
        for name, parameter in parameters.items()
        if parameter.kind in (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
    ]
    max_argument_count = self_count + len(positional_names)

    @functools.lru_cache  # binding is slow, and its outcome does not depend on the values
    def check_binding(argument_count: int, *keyword_names: str) -> None:
        if not has_variable_keywords:
            check_option_names(keyword_names, parameters)
        try:
            function_signature.bind(*range(argument_count), **dict.fromkeys(keyword_names))
        except TypeError as error:
            received = f". Keywords received: {', '.join(keyword_names)}" if keyword_names else ""
            raise YoloError(f"{function_name}(): {error}{received}") from None

    @functools.wraps(function)
    def call_function(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        if len(arguments) > max_argument_count:
            surplus_argument = format_value(arguments[max_argument_count])
            expected = f"only {', '.join(positional_names)}" if positional_names else "no argument"
            raise YoloError(
                f"{function_name}() takes {expected} by position. Pass {surplus_argument} as "
                f"a keyword argument: help({function_name}) lists them."
            )
        check_binding(len(arguments), *keywords.keys())
        return function(*arguments, **keywords)

    return call_function
