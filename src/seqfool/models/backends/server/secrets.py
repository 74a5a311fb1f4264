"""A key, headers and a query come from the environment, and are taken out of all that returns."""

import html
import json
import os
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote, quote_plus, unquote_plus

from seqfool.core.errors import JobError

KEY_VARIABLE, HEADERS_VARIABLE, QUERY_VARIABLE = (
    "OPENAI_API_KEY",
    "SEQFOOL_HEADERS",
    "SEQFOOL_QUERY",
)
HIDDEN = "[hidden]"
SHORTEST_SECRET, SHORTEST_IN_AN_ERROR = 8, 3
"""A shorter value, such as a version, is hidden only after its name. It may be an answer too."""
_BETWEEN = r"""[\\'"\s]*[:=][\\'"\s\[]*"""
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)


class Secrets:
    def __init__(self, key_variable: str | None, has_others: bool) -> None:
        """Read the key in `key_variable` and, if it `has_others`, the headers and the query."""
        key = _key(key_variable) if key_variable else ""
        self.headers = {"authorization": f"Bearer {key}"} if key else {}
        self.headers |= _headers() if has_others else {}
        self.query = _query() if has_others else ""
        parameters = [each.partition("=")[::2] for each in self.query.split("&") if each]
        pairs = [*self.headers.items(), *parameters]
        pairs += [(unquote_plus(name), unquote_plus(value)) for name, value in parameters]
        self._pairs = {(name.lower(), value) for name, value in pairs if value}
        values = {form for name, value in pairs for form in _forms(value or name)}
        longest_first = sorted(values, key=lambda each: (-len(each), each))
        self._values = {each: f"[hidden {n}]" for n, each in enumerate(longest_first, 1)}
        """Each has a mask of its own, or two answers that are in a header would look the same."""
        self._after_names = [
            re.compile(rf"((?:\b|\\n)(?i:{re.escape(n)}){_BETWEEN}){re.escape(v)}(?!\w)")
            for n, v in sorted(self._pairs)
        ]

    def hidden(self, value: Any, shortest: int = SHORTEST_SECRET) -> Any:
        """Return a string, or any value of JSON, without the secrets."""
        if isinstance(value, list):
            return [self.hidden(each, shortest) for each in value]
        if isinstance(value, dict):
            return {
                self.hidden(name, shortest): HIDDEN
                if self._is_sent(name, each)
                else self.hidden(each, shortest)
                for name, each in value.items()
            }
        if not isinstance(value, str):
            is_echo = self._values and len(str(value)) >= shortest and str(value) in self._values
            return self._values[str(value)] if is_echo else value
        for secret, mask in self._values.items():
            if len(secret) >= shortest:
                value = value.replace(secret, mask)
        for pattern in self._after_names:
            value = pattern.sub(rf"\1{HIDDEN}", value)
        return value.encode(errors="replace").decode()  # Half a surrogate pair could not be saved.

    def _is_sent(self, name: str, value: Any) -> bool:
        values = value if isinstance(value, list) else [value]
        return bool(self._pairs) and any((name.lower(), str(v)) in self._pairs for v in values)


def _forms(value: str) -> Iterator[str]:
    """Yield a value and its parts, as in `Bearer TOKEN` or cookies, in the usual encodings."""
    for part in {value, *(each for each in re.split(r"[\s;,=]+", value) if each)} - {"Bearer"}:
        yield from (part, quote(part, safe=""), quote_plus(part), html.escape(part))
        yield json.dumps(part)[1:-1]


def _is_plain(text: str) -> bool:
    return text.isascii() and text.isprintable()


def _key(variable: str) -> str:
    if not _is_plain(key := os.environ.get(variable, "").strip()):
        raise JobError(f"{variable} holds a character that no key can. Set it again.")
    return key


def _headers() -> dict[str, str]:
    written = os.environ.get(HEADERS_VARIABLE, "").strip()
    pairs: list[Any] = [line.split(":", 1) for line in written.splitlines() if line.strip()]
    try:
        found = json.loads(written) if written.startswith("{") else dict(pairs)
        headers = {name.strip().lower(): value.strip() for name, value in found.items()}
    except (ValueError, AttributeError):
        headers = {"": ""}  # The error is raised outside, since this one may quote the text.
    if not all(_HEADER_NAME.fullmatch(n) and _is_plain(value) for n, value in headers.items()):
        raise JobError(
            f'{HEADERS_VARIABLE} cannot be read. Give each header a line, as in "X-Api-Key: '
            'SECRET", or give a JSON object of strings.'
        )
    return headers


def _query() -> str:
    query = os.environ.get(QUERY_VARIABLE, "").strip().removeprefix("?")
    if not _is_plain(query) or " " in query or "#" in query:
        raise JobError(
            f"{QUERY_VARIABLE} cannot be read. Write it as in an address: name=value&other=value."
        )
    return query
