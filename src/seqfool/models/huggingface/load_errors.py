"""Loading with transformers quietly, and explaining its errors."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import transformers
from huggingface_hub.errors import GatedRepoError, RevisionNotFoundError
from safetensors import SafetensorError

from seqfool.core.errors import InputError

LONGEST_CAUSE = 400
_LOAD_ERRORS = (
    OSError,
    ValueError,
    KeyError,
    ImportError,
    RuntimeError,
    EOFError,
    SafetensorError,
    pickle.UnpicklingError,
)


@contextmanager
def quietly() -> Iterator[None]:
    logging: Any = transformers.utils.logging
    had_bar = logging.is_progress_bar_enabled()
    verbosity = logging.get_verbosity()
    logging.disable_progress_bar()
    logging.set_verbosity_error()  # Its report of unused weights; missing ones are our error.
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if had_bar:
            logging.enable_progress_bar()


@contextmanager
def loading(name: str) -> Iterator[None]:
    """Turn the library's load errors into a short message with a remedy."""
    try:
        with quietly():
            yield
    except InputError:
        raise
    except _LOAD_ERRORS as error:
        raise InputError(_explained(name, error)) from error


def _explained(name: str, error: BaseException) -> str:
    message = " ".join(str(error).split())
    causes = (error, error.__cause__)
    if any(isinstance(each, GatedRepoError) for each in causes):
        return (
            f"{name} is a gated model. Ask for access at https://huggingface.co/{name}, then run "
            "`hf auth login` or set HF_TOKEN."
        )
    if any(isinstance(each, RevisionNotFoundError) for each in causes):
        return f"{name} has no such revision. Give --revision one of its branches, tags or commits."
    is_bad_pickle = any(isinstance(each, pickle.UnpicklingError) for each in causes)
    if is_bad_pickle or "Unable to load weights from pytorch checkpoint" in message:
        return (
            f"The weights of {name} are damaged, or are a pickle of more than tensors, which could "
            "run code. If you trust them, load the model yourself and pass (model, tokenizer)."
        )
    # Without them, transformers may blame tiktoken, or say that it knows no such tokeniser.
    signs = ("sentencepiece", "protobuf", "tiktoken", "to build an autotokenizer")
    if any(sign in message.lower() for sign in signs) and not _reads_sentencepiece():
        return (
            f"The tokeniser of {name} seems to need packages that are missing: "
            "pip install sentencepiece protobuf"
        )
    if "trust_remote_code" in message:
        return (
            f"seqfool loads only a model that needs no code of its own, and {name} does. If you "
            "trust that code, load the model yourself and pass (model, tokenizer)."
        )
    if "ignore_mismatched_sizes" in message or "size mismatch" in message:
        return (
            f"The weights of {name} have other shapes than its config.json gives, as when the "
            "number of labels was changed. Save the model again with save_pretrained."
        )
    return (
        f"Unknown or unreadable model {name!r}: {message[:LONGEST_CAUSE]}\nMODEL is ptb-lstm, "
        "spell-lstm, a folder, package.module:factory, or a Hugging Face model."
    )


def _reads_sentencepiece() -> bool:
    utils = transformers.utils
    return bool(utils.is_sentencepiece_available() and utils.is_protobuf_available())
