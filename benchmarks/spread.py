"""A spread of seeded jobs, through the public API alone. `same_results.py` runs it in each tree.

It reads the names of jobs from its input, and answers each with a line of JSON.
"""

import gc
import importlib
import json
import logging
import pkgutil
import string
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch

import seqfool

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import toys  # The tiny models that the tests build from their configs.

Jobs = Iterator[tuple[str, Callable[[], Any]]]

WITHOUT_GRADIENTS = ("guided", "charmer", "random", "exhaustive")
WITH_GRADIENTS = ("fgsm", "fgsm-sign", "deepfool", "deepfool-top5", "hotflip")
TEXTS = ["the film is good", "he said the theme, not a good story"]
ROWS = [
    {"text": f"{opening} {word}", "label": label}
    for opening in ("the film is", "the cast is", "a story so", "he said", "it was", "we were")
    for word, label in (("good", 1), ("dull", 0))
]
MODELS = ("ptb-lstm", "spell-lstm", "bert", "gpt", "t5", "module", "scores", "strings")
FUNCTIONS = ("scores", "strings")
TARGETS = dict(zip(MODELS, ("the", "in", "good", "the", "bad", "1", "0", "CAST"), strict=True))
ALL_EDITS = "substitute,insert,delete,swap"
FEW_WORDS = ["the", "good", "cat", "bad", "dull", "not"]
SPACES = [
    *({"effort": effort} for effort in ("low", "high", "max")),
    *({"alphabet": each} for each in ("keyboard", "homoglyph", "invisible", "ascii")),
    {"unit": "word", "edits": ALL_EDITS, "vocabulary": FEW_WORDS},
    {"protect": ["good"], "protect_pattern": [r"\bth\w+"]},
    {"keep_stop_words": True, "keep_ends": True},
    {"within_words": True, "one_per_word": True},
    {"non_word": True, "keep_negations": True},
    {"prefix": "a bad ", "position": -2},
]
OF_ONE_MODEL = [
    ("ptb-lstm", {"neighbours": 8}),
    ("ptb-lstm", {"continuation": "of the year", "perplexity_ratio": 1.5}),
    ("ptb-lstm", {"method": "fgsm", "epsilon": 10}),
    ("gpt", {"continuation": "and the cast"}),
    ("spell-lstm", {"damage": True}),
    ("spell-lstm", {"chrf": 70}),
    ("spell-lstm", {"remove": "good"}),
    ("t5", {"any_change": True}),
    ("t5", {"remove": "the"}),
    ("t5", {"chrf": 20, "effort": "low"}),
    ("bert", {"max_perplexity_ratio": 50, "judge": "ptb-lstm"}),
    ("bert", {"pool": 2, "batch_size": 3}),
    ("scores", {"target": "0", "max_edits": 12, "max_queries": None, "protect": ["good"]}),
]


def by_length(text: str) -> list[float]:
    """It takes several edits to break, so it shows the later steps of a search."""
    return [(len(text) - text.count("o")) / 4, 3.0]


@cache
def model(name: str) -> Any:
    return seqfool.load(by_length) if name == "length" else toys.model(name)


def attack(name: str, rows: Any = TEXTS, **options: Any) -> Any:
    usual = {"max_queries": 120, "seed": 1, "alphabet": "letters"}
    run = seqfool.attack(model(name), rows, **usual | options)
    return {"results": [result.to_dict() for result in run], "summary": run.summary}


def attack_job(name: str, rows: Any = TEXTS, **options: Any) -> tuple[str, Callable[[], Any]]:
    return f"attack {name} {options}", partial(attack, name, rows, **options)


def attacks() -> Jobs:
    for name in MODELS:
        for method in WITHOUT_GRADIENTS + (() if name in FUNCTIONS else WITH_GRADIENTS):
            # DeepFool takes up to 500 backward passes a token.
            narrowed = {"position": -1, "max_edits": 1} if method.startswith("deepfool") else {}
            yield attack_job(name, method=method, **narrowed)
        yield attack_job(name, target=TARGETS[name], max_edits=4)
    for name in ("spell-lstm", "bert", "scores"):
        for options in SPACES:
            if name != "spell-lstm" or "unit" not in options:
                yield attack_job(name, **options)
    for name, options in OF_ONE_MODEL:
        yield attack_job(name, **options)
    for options in [*SPACES[:3], *({"method": each} for each in WITHOUT_GRADIENTS[:3])]:
        yield attack_job("length", ["a good", "so so"], max_queries=None, **options)
    pairs = [{"text": TEXTS[0], "pair": "a dull story"}]
    for field in (None, "text", "pair"):
        yield attack_job("bert", pairs, field=field, target="bad", max_edits=5)
    for defence in ("unicode", "dictionary", "spell-lstm", "deletion:char:0.3:20"):
        for name in ("bert", "scores"):
            yield attack_job(name, defence=defence, max_queries=40)
    yield attack_job("ptb-lstm", defence="unicode,dictionary", unit="char")


def saved_run() -> seqfool.Run:
    texts = [row["text"] for row in ROWS]
    return seqfool.attack(model("bert"), texts, effort="low", alphabet="letters")


def with_figures(name: str) -> Any:
    seqfool.attack(model(name), "a good cat", alphabet="letters", out=f"figures-{name}")
    return json.loads(Path(f"figures-{name}/figures.json").read_text())


def weights(folder: str) -> dict[str, list[float]]:
    """Enough of each tensor to show whether training went the same way."""
    from safetensors.torch import load_file

    tensors = load_file(Path(folder, "model.safetensors"))
    return {
        name: [float(t.double().sum()), float(t.double().norm())] for name, t in tensors.items()
    }


def train(kind: str) -> Any:
    data: Any = ROWS
    if kind != "classifier":
        data = Path("corpus.txt")
        data.write_text("\n".join(toys.CORPUS[:3] * 40))
    return [seqfool.train(kind, data, out=kind, steps=2), weights(kind)]


def harden(name: str, method: str) -> Any:
    out = f"hardened-{name}-{method}"
    options = {"method": method, "steps": 3, "rows_a_step": 4, "audit_rows": 0}
    return [seqfool.harden(model(name), ROWS, out=out, **options), weights(out)]


def of_a_model(function: str, name: str, rows: Any, **options: Any) -> Any:
    return getattr(seqfool, function)(model(name), rows, **options)


def other_commands() -> Jobs:
    clean = [f"{row['text']} {letter}" for row in ROWS for letter in string.ascii_lowercase[:2]]
    translations = [{"text": text, "reference": text} for text in TEXTS]
    calls = [
        *(("predict", name, TEXTS, {}) for name in MODELS),
        *(("continuous", name, TEXTS[0], {}) for name in MODELS if name not in FUNCTIONS),
        # The toy T5 never ends its reply to a text that it was not trained on.
        *(("audit", name, [TEXTS[0] if name == "t5" else "a good cat"], {}) for name in MODELS),
        ("audit", "scores", ROWS, {"defence": "unicode"}),
        ("certify", "scores", ROWS[:4], {}),
        ("certify", "bert", ["good"], {"radius": 2, "alphabet": "keyboard"}),
        ("certify", "spell-lstm", ["window"], {"edits": "delete,swap"}),
        ("certify", "scores", ROWS[:4], {"method": "deletion", "samples": 200}),
        ("certify", "bert", TEXTS, {"method": "deletion", "unit": "char", "samples": 200}),
        ("detect", "ptb-lstm", TEXTS, {"clean": clean}),
        ("detect", "bert", TEXTS, {"clean": clean, "judge": "ptb-lstm"}),
        *(("evaluate", name, TEXTS, {}) for name in ("ptb-lstm", "spell-lstm", "gpt")),
        *(("evaluate", name, ROWS, {}) for name in ("bert", "module", "scores")),
        ("evaluate", "t5", translations, {}),
    ]
    for function, name, rows, options in calls:
        shown = {key: value for key, value in options.items() if key != "clean"}
        yield f"{function} {name} {shown}", partial(of_a_model, function, name, rows, **options)
    yield "transfer", lambda: seqfool.transfer(saved_run(), [model("module"), model("ptb-lstm")])
    yield "quality", lambda: seqfool.quality(saved_run(), judge="ptb-lstm", encoder="none")
    yield "measure_detection", lambda: seqfool.measure_detection("ptb-lstm", clean, saved_run())
    for name in ("spell-lstm", "bert"):
        yield f"figures {name}", partial(with_figures, name)
    for kind in ("lm", "corrector", "classifier"):
        yield f"train {kind}", partial(train, kind)
    for name, method in (("module", "attack"), ("bert", "typos"), ("bert", "fgsm")):
        yield f"harden {name} {method}", partial(harden, name, method)


def answer(job: Callable[[], Any]) -> dict[str, Any]:
    gc.freeze()  # Or one job would pay for a collection of all that earlier ones left.
    started = time.process_time()
    try:
        with redirect_stdout(sys.stderr):
            found = {"record": job()}
    except Exception as error:
        found = {"raised": f"{type(error).__name__}: {error}"}
    return found | {"cpu": time.process_time() - started}


def import_everything() -> None:
    """Do so before any job is timed, or a version that imports late would pay in its first job."""
    own = [module.name for module in pkgutil.walk_packages(seqfool.__path__, "seqfool.")]
    for name in (*own, "sacrebleu", "scipy.stats", "matplotlib.figure"):
        if name != "seqfool.__main__":
            importlib.import_module(name)


def serve() -> None:
    import_everything()
    torch.set_num_threads(1)
    logging.disable(logging.WARNING)
    jobs = dict([*attacks(), *other_commands()])
    for name in MODELS:
        model(name)
    print(json.dumps({"source": seqfool.__file__, "jobs": list(jobs)}), flush=True)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        for line in sys.stdin:
            found = answer(jobs[line.rstrip("\n")])
            print(json.dumps(found, default=lambda record: record.to_dict()), flush=True)


if __name__ == "__main__":
    serve()
