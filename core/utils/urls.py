"""Keeping the credentials of a URL out of messages."""

import os
import re

_SCHEME_PATTERN = re.compile(r"\w*://")
# `Path` collapses the two slashes to one. A single letter is a Windows drive.
_COLLAPSED_SCHEME_PATTERN = re.compile(r"\w{2,}:/")


def is_url(path: str | os.PathLike[str]) -> bool:
    """Return whether `path` contains a URL, also after a conversion to `Path`."""
    text = os.fsdecode(path)
    scheme = _SCHEME_PATTERN.search(text) or _COLLAPSED_SCHEME_PATTERN.match(text)
    return scheme is not None and not os.path.isdir(text[: scheme.end()])


def redact_url(url: str) -> str:
    """Keep only the scheme and the host. The user info, path and query may contain credentials."""
    match = re.fullmatch(r"(\w*://|\w{2,}:/)?(.*@)?([^/?#]*)(.*)", url, re.DOTALL)
    if not match:
        return "The stream"
    scheme, user_info, host, _ = match.groups(default="")
    if re.search(r"[?=]", user_info):  # the @ may be inside a query, so `host` may be a secret
        return f"{scheme}..."
    if scheme or user_info:
        return f"{scheme}{host}/..."
    return url


def remove_user_info(url: str) -> str:
    """Remove only `user:password@`, for a message that needs the path of `url`."""
    return re.sub(r"(?<=://)[^/]*@", "", url)


def redact_argument(argument: str) -> str:
    """Redact the URL that ends `argument`, as in `source=URL`. Other text is unchanged."""
    if not is_url(argument):
        return argument
    scheme = _SCHEME_PATTERN.search(argument)
    url_start = scheme.start() if scheme else 0
    return argument[:url_start] + redact_url(argument[url_start:])


def redact_value(value: object) -> object:
    """Return `value` for a message. URLs are redacted, also in a list or a tuple."""
    if isinstance(value, str | os.PathLike) and is_url(value):
        return redact_argument(os.fsdecode(value))
    if type(value) is list:
        return list(map(redact_value, value))
    if type(value) is tuple:
        return tuple(map(redact_value, value))
    return value
