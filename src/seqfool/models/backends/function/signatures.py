"""Read what a parameter's annotation or name says that it takes, and know the usual libraries."""

import inspect
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import is_dataclass
from types import UnionType
from typing import Annotated, Any, Union, get_args, get_origin, is_typeddict

TEXT, TEXTS, ROW, MESSAGES = TAKES = ("text", "texts", "row", "messages")
ROWS, OBJECT = "rows", "object"

OF_A_ROW = re.compile(r"row|record|example|payload|body|request|state")
OF_A_CHAT = re.compile(r"\w*(messages|msgs|history|conversation)|chat|turns|dialog(ue)?")
_NOUNS = (
    "text|txt|string|sentence|prompt|query|question|review|doc|document|pair|utterance|comment"
    "|tweet|email|passage|headline|ticket|line"
)
_OF_A_TEXT = re.compile(rf"(\w*_)?({_NOUNS}|message|msg|content|str|user_input)")
_OF_A_LIST = re.compile(
    rf"(\w*_)?(({_NOUNS})s|queries|instances|list)|(\w*_)?batch(_\w*)?|list_\w*"
)
_MAY_BE_A_TEXT, _MAY_BE_A_LIST = re.compile(r"[stq]|word"), re.compile(r"\w*[^sui]s|X\w*")

_OF_LIBRARIES = {
    (TEXT,): r"""(re|regex|_regex|unicodedata|html|textwrap|shlex|urllib|textblob|langdetect)\..*
        | builtins\.(str\.(?!join|format)\w+|hash|int|float) | json\.loads
        | spacy\.Language\.__call__ | nltk\.(word|sent)_tokenize | \w+\.\w+\.polarity_scores
        | (tiktoken|tokenizers)\.\w+\.encode | transformers\.\w+\.(encode|tokenize)
        | transformers\.TokenClassificationPipeline\.__call__ | langchain\w*\.\w+\.embed_query""",
    (TEXTS,): r"""sklearn\.\w+\.(predict\w*|decision_function|transform) | spacy\.Language\.pipe
        | sentence_transformers\.CrossEncoder\.predict | (tiktoken|tokenizers)\.\w+\.encode_batch
        | (keras|tensorflow)\.\w+\.predict | langchain\w*\.\w+\.embed_documents""",
    (TEXT, TEXTS): r"""transformers\.(Pipeline|PreTrainedTokenizerBase)\.__call__
        | sentence_transformers\.\w+\.encode\w* | (fasttext|setfit|detoxify)\.\w+\.predict\w*""",
}
"""These callees take a text, a list, or either. Each is `package.function` or has its class too."""
_NEVER_READ = {"numpy", "torch", "pandas", "scipy", "sklearn", "transformers", "seqfool"}


def named_as(name: str) -> set[str]:
    """Return what a name plainly says, as `text` and `texts` do."""
    return (
        {TEXT} if _OF_A_TEXT.fullmatch(name) else {TEXTS} if _OF_A_LIST.fullmatch(name) else set()
    )


def hinted_by(name: str) -> set[str]:
    """Return what a name suggests, as `s` and `items` do."""
    if _MAY_BE_A_TEXT.fullmatch(name):
        return {TEXT}
    return {TEXTS} if _MAY_BE_A_LIST.fullmatch(name) else set()


def taken_by_a_library(titles: Iterable[str]) -> set[str]:
    for title in titles:
        for kinds, pattern in _OF_LIBRARIES.items():
            if re.fullmatch(pattern, title, re.VERBOSE):
                return set(kinds)
    return set()


def package_of(value: Any) -> str:
    return str(getattr(value, "__module__", None)).partition(".")[0]


def is_general_code(function: Any) -> bool:
    """Tell whether it is of a library whose code handles any type, and so says nothing."""
    package = str(function.__globals__.get("__name__")).partition(".")[0]
    is_standard = package in sys.stdlib_module_names and package != "__main__"
    return is_standard or package in _NEVER_READ


def annotated_as(function: Callable[..., Any], name: str, pairs: bool) -> set[str]:
    """Return the kinds of argument that a parameter's annotation allows."""
    annotation = None
    with suppress(Exception):  # An annotation may name what only a type checker imports.
        annotation = inspect.signature(function).parameters[name].annotation
        annotation = inspect.signature(function, eval_str=True).parameters[name].annotation
    plain = {"str": str, "list[str]": list[str], "dict": dict, "list[dict]": list[dict[str, Any]]}
    kinds = set(_kinds_in(plain.get(str(annotation), annotation), pairs))
    return {ROWS} if MESSAGES in kinds and name in ("rows", "records") else kinds


def _kinds_in(annotation: Any, pairs: bool) -> Iterator[str]:
    origin, items = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, UnionType, Annotated):
        for each in items[:1] if origin is Annotated else items:
            yield from _kinds_in(each, pairs)
    elif not isinstance(origin, type):
        return
    elif issubclass(origin, str) or (pairs and origin is tuple):
        yield TEXT
    elif is_typeddict(origin) or issubclass(origin, Mapping):
        yield from [] if pairs else [ROW]
    elif is_dataclass(origin) or hasattr(origin, "model_validate"):
        yield OBJECT
    elif issubclass(origin, Iterable) and items:
        inner = set(_kinds_in(items[0], pairs))
        yield from [TEXTS] if TEXT in inner or pairs else [MESSAGES] if ROW in inner else []
