"""Checking the server's address and key. No message repeats either, since both may be secret."""

import ipaddress
import os
from urllib.parse import urlsplit

from seqfool.core.errors import InputError, JobError

KEY_VARIABLE = "OPENAI_API_KEY"


def checked_url(url: str) -> str:
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or not url.isprintable() or " " in url:
        raise InputError("--base-url needs a whole address, such as http://127.0.0.1:8000/v1.")
    if any(sign in url for sign in "@?#"):
        raise InputError(
            f"--base-url cannot hold a password or a query. Put the server's key in {KEY_VARIABLE}."
        )
    return url.rstrip("/")


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def key_from_environment() -> str:
    """It is empty if none is set."""
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise JobError(f"{KEY_VARIABLE} holds a character that no key can. Set it again.")
    return key
