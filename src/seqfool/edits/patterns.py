"""Matching a user's regular expression as `re` would, but with a limit on time.

Only the `regex` package can stop a match. It reads some patterns differently from `re`, so they
are first rewritten to mean what they mean to `re`.
"""

import re
from functools import lru_cache

import regex

from seqfool.core.errors import JobError

SECONDS_A_TEXT = 2

# To `regex`, combining marks are word characters, and the four ASCII separators are not spaces.
_WORD = r"[\p{L}\p{N}_]"
_CLASSES = {
    r"\w": _WORD,
    r"\W": r"[^\p{L}\p{N}_]",
    r"\s": r"[\s\x1c-\x1f]",
    r"\S": r"[^\s\x1c-\x1f]",
}
_BOUNDARIES = {
    r"\b": f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))",
    r"\B": f"(?:(?<={_WORD})(?={_WORD})|(?<!{_WORD})(?!{_WORD}))",
}
# To `regex`, `x{e}` is a fuzzy match, and the others are nested sets and operations on sets.
_LITERALS = {"{": r"\{"}
_LITERALS_IN_A_SET = {"[": r"\[", "|": r"\|", "&": r"\&", "~": r"\~", "--": r"-\-"}

_PART = r"""
    \[ (?P<negation> \^?+ ) (?P<members> \]?+ (?: \\. | [^\]\\] )* ) \]
  | \\N\{ [^}]* \} | \\.          # an escape
  | \{ (?: \d+ | \d*,\d* ) \}     # a count
  | \(\?\# [^)]* \)               # a comment
  | \{
"""


class RunawayPatternError(JobError):
    """A pattern takes too long. It would on later rows too, so it stops the whole job."""


def find_spans(pattern: str, text: str) -> list[tuple[int, int]]:
    """The span of each match of a `--protect-pattern`."""
    try:
        return [found.span() for found in compiled(pattern).finditer(text, timeout=SECONDS_A_TEXT)]
    except TimeoutError as error:
        raise RunawayPatternError(
            f"--protect-pattern {pattern!r} took more than {SECONDS_A_TEXT} seconds on one text. "
            "Simplify it: a repeat inside a repeat, as in (a+)+, is the usual cause."
        ) from error


@lru_cache
def compiled(pattern: str) -> "regex.Pattern[str]":
    flags = re.compile(pattern).flags
    outside, inside = _LITERALS, _LITERALS_IN_A_SET
    if not flags & re.ASCII:
        outside, inside = outside | _CLASSES | _BOUNDARIES, inside | _CLASSES

    def rewrite(part: re.Match[str]) -> str:
        if part["members"] is None:
            return outside.get(part[0], part[0])
        members = re.sub(r"\\.|--|.", lambda each: inside.get(each[0], each[0]), part["members"])
        return f"[{part['negation']}{members}]"

    comments = r"| \# [^\n]*" if flags & re.VERBOSE else ""
    rewritten = re.sub(_PART + comments, rewrite, pattern, flags=re.VERBOSE | re.DOTALL)
    # Version 1 has nested sets. Without its `f` flag, one letter never matches two.
    return regex.compile(f"(?V1-f){rewritten}")
