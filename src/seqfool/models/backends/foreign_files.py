"""Model files that seqfool will not load, each named for what it is, with the way to wrap it."""

import os
from pathlib import Path

from safetensors import SafetensorError, safe_open

from seqfool.core.errors import InputError

_AS_A_FUNCTION = (
    "Load it yourself with {}, write a function from texts to its answers, and give that as "
    "package.module:function or to seqfool.from_function."
)
_AS_A_MODULE = (
    "Load it into its module yourself, and wrap that with seqfool.from_torch(module, tokenize). "
    "For a Hugging Face model, give the folder that also holds its config.json."
)
_AS_AN_OBJECT = (
    "Load it yourself with {}. Give a scikit-learn pipeline as it is, or as package.module:name, "
    "and wrap any other model with seqfool.from_function."
)
_ON_A_SERVER = (
    "Serve it with llama.cpp or Ollama, and give --base-url. Or load it with llama-cpp-python, and "
    "wrap that with seqfool.from_function."
)
_KINDS = (
    (".onnx .ort", "an ONNX model", _AS_A_FUNCTION.format("onnxruntime")),
    (".joblib", "a joblib pickle, which could run code", _AS_AN_OBJECT.format("joblib")),
    (".pkl .pickle", "a Python pickle, which could run code", _AS_AN_OBJECT.format("pickle")),
    (".skops", "a skops model", _AS_AN_OBJECT.format("skops")),
    (".gguf .ggml", "a GGUF or GGML model", _ON_A_SERVER),
    (".h5 .hdf5 .keras", "a Keras model", _AS_A_FUNCTION.format("Keras")),
    (".pb .tflite", "a TensorFlow model", _AS_A_FUNCTION.format("TensorFlow")),
    (".msgpack", "a file of Flax weights", _AS_A_FUNCTION.format("Flax")),
    (".ftz", "a fastText model", _AS_A_FUNCTION.format("fastText")),
    (".pt .pth .pt2 .ckpt", "a PyTorch file", _AS_A_MODULE),
    (".bin", "a file of weights from PyTorch or another library", _AS_A_MODULE),
)


def refuse_foreign_file(file: Path) -> None:
    """Raise if `file` is of a known kind that is not seqfool's."""
    if file.name in ("config.json", "adapter_config.json"):
        raise InputError(f"{file} is one file of a Hugging Face model. Give its folder.")
    if _holds_bare_weights(file):
        raise InputError(f"{file} holds weights, and no model to put them in. {_AS_A_MODULE}")
    for suffixes, kind, remedy in _KINDS:
        if file.suffix.lower() in suffixes.split():
            raise InputError(f"{file} is {kind}, and seqfool does not load it. {remedy}")


def refuse_foreign_folder(folder: Path) -> None:
    """Raise if a folder without weights that seqfool reads holds a model of another kind."""
    if not os.path.isdir(folder):
        return
    files = sorted(each for each in folder.iterdir() if each.name != "training_args.bin")
    for suffixes, _, _ in _KINDS:
        for file in files:
            if file.suffix.lower() in suffixes.split():
                refuse_foreign_file(file)


def _holds_bare_weights(file: Path) -> bool:
    try:
        with safe_open(file, framework="pt") as opened:
            return "seqfool" not in (opened.metadata() or {})
    except (SafetensorError, OSError):
        return False
