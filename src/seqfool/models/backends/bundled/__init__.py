"""Load the models that seqfool trains and bundles from their checkpoints."""

from pathlib import Path
from typing import TypeVar

import torch
from torch import nn

from seqfool.core.errors import InputError
from seqfool.core.model import Model, trainable_of
from seqfool.models.backends.bundled.corrector import Corrector
from seqfool.models.backends.bundled.networks import BiLSTMClassifier, CharSeq2Seq, WordLSTM
from seqfool.models.backends.bundled.word_models import Classifier, WordModel
from seqfool.models.backends.checkpoint import (
    MODEL_FILE,
    OWN_WEIGHTS,
    Checkpoint,
    load_checkpoint,
    refuse_foreign_file,
    refuse_foreign_folder,
)

Net = TypeVar("Net", bound=nn.Module)


def from_checkpoint(name: str, path: Path, device: torch.device) -> Model:
    file = path / MODEL_FILE if path.is_dir() else path
    if not file.exists():
        refuse_foreign_folder(path)
        raise InputError(
            f"{path} holds no {MODEL_FILE}. Give a folder that `seqfool train` or "
            "transformers' save_pretrained wrote."
        )
    try:
        checkpoint = load_checkpoint(file)
    except InputError:
        refuse_foreign_file(file)
        raise
    config = checkpoint.config
    # Building a network draws initial weights, which must not move the caller's random state.
    with torch.random.fork_rng(devices=[]):
        if checkpoint.kind == "lm":
            lstm = WordLSTM(len(config["words"]), config["width"], config["layers"])
            return WordModel(name, _filled(lstm, checkpoint, device), config["words"])
        if checkpoint.kind == "corrector":
            return Corrector(name, _filled(CharSeq2Seq(**config), checkpoint, device))
        if checkpoint.kind == "classifier":
            words, labels = config["words"], config["labels"]
            network = BiLSTMClassifier(len(words), len(labels), config["width"])
            return Classifier(name, _filled(network, checkpoint, device), words, labels)
    if checkpoint.kind == OWN_WEIGHTS:
        raise InputError(
            f"{path} holds weights for a module of your own. Name it as "
            f"package.module:factory@{path}, or pass it to seqfool.load as `weights`."
        )
    raise InputError(f"{file} holds {checkpoint.kind} state, not a model. Give its folder.")


def with_weights(model: Model, folder: Path) -> Model:
    file = folder.expanduser() / MODEL_FILE
    trainable = trainable_of(model)
    if trainable is None or not file.is_file():
        raise InputError(
            f"Cannot put weights from {folder} into {model.name}. Give a model from "
            "seqfool.from_torch, and the folder that `seqfool harden` wrote for it."
        )
    own = trainable.copied()
    try:
        own.module.load_state_dict(load_checkpoint(file).tensors)
    except RuntimeError as error:
        raise InputError(
            f"The weights in {folder} do not fit {model.name}. Give the module that was hardened."
        ) from error
    own.name = f"{model.name}@{folder}"
    return own


def _filled(network: Net, checkpoint: Checkpoint, device: torch.device) -> Net:
    network.load_state_dict(checkpoint.tensors)
    return network.to(device).eval().requires_grad_(False)
