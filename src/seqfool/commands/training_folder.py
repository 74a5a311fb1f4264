"""The folder of a training."""

from collections.abc import Sequence
from pathlib import Path

from seqfool.core.errors import InputError
from seqfool.models.backends.bundled.checkpoint import MODEL_FILE, load_checkpoint
from seqfool.runs.outputs import Claim
from seqfool.training.trainer import STATE_FILE

SAVED_MODEL_FILES = (
    *("config.json", "generation_config.json", "model*.safetensors*", "adapter_*"),
    *("tokenizer*.json", "special_tokens_map.json", "added_tokens.json", "chat_template.*"),
    *("vocab.*", "merges.txt", "*.model", "*.spm", "*.codes"),
)
"""What transformers may write for a model and its tokeniser."""


def training_claim(kind: str, files: Sequence[str] = ()) -> Claim:
    """The checkpoint says which training it is of, and the trainer refuses another."""
    return Claim(
        kind,
        [STATE_FILE, MODEL_FILE, *files],
        unmarked=SAVED_MODEL_FILES,
        recognises=_holds_a_checkpoint,
    )


def stored_method(folder: Path) -> str | None:
    """The method of the hardening that `folder` holds, if it holds one."""
    if not (folder / STATE_FILE).is_file():
        return None
    saved = load_checkpoint(folder / STATE_FILE)
    return saved.config["job"]["model"]["method"] if saved.kind == "hardening-training" else None


def _holds_a_checkpoint(folder: Path) -> bool:
    if not (folder / STATE_FILE).exists():
        if (folder / MODEL_FILE).exists():
            raise InputError(f"{folder} already holds a model. Choose another --out folder.")
        return False
    return load_checkpoint(folder / STATE_FILE).kind.endswith("-training")
