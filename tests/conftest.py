import gc
import json
import os
import socket
from functools import cache
from pathlib import Path
from typing import NamedTuple

# The workers fill the cores. NumPy reads this on import, and subprocesses inherit it.
os.environ["OMP_NUM_THREADS"] = os.environ["RAYON_NUM_THREADS"] = "1"

import httpcore2
import numpy as np
import pytest
import torch
from hypothesis import HealthCheck, settings

from seqfool.cli import main
from seqfool.core.capabilities import ModelVocabulary
from seqfool.metrics.reply_rules import words_of
from seqfool.models import judges
from seqfool.reporting.figures import Drawing, Figure, canvas
from seqfool.tasks import judge

torch.set_num_threads(1)
# At Python's default of 700, a tenth of the time goes on walking the libraries and word lists.
gc.set_threshold(50_000)
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def _certificates_read_once():
    """Every HTTP client would read them again, which takes longer than a mock's whole job."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(httpcore2, "default_ssl_context", cache(httpcore2.default_ssl_context))
        yield


@pytest.fixture(scope="session", autouse=True)
def _blank_pictures():
    """Build every figure, but save a blank one, unless a test asks for `real_pictures`."""
    render = Figure.render

    @cache
    def blank(formats):
        return render(Figure("blank", lambda: Drawing(canvas(1)[0], "", "")), formats)[1]

    def saved_blank(figure, formats):
        return render(figure, ())[0], blank(tuple(formats))

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Figure, "render", saved_blank)
        yield render


@pytest.fixture
def real_pictures(_blank_pictures, monkeypatch):
    monkeypatch.setattr(Figure, "render", _blank_pictures)


@pytest.fixture(scope="session", autouse=True)
def _temporary_cache(tmp_path_factory):
    """Embedded corpora stay out of the user's cache. Downloaded models stay where they are."""
    usual = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HOME", os.environ.get("HF_HOME", str(usual / "huggingface")))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def _every_letter():
    """Attack with every letter, unless a test asks for `default_alphabet`.

    The toys' words are too short for human typos, so their rows would pass as untested. The jobs
    in `released` were made with every letter too.
    """
    with pytest.MonkeyPatch.context() as patch:
        usual = ModelVocabulary.default_alphabet
        patch.setattr(ModelVocabulary, "default_alphabet", "letters")
        yield usual


@pytest.fixture
def default_alphabet(_every_letter, monkeypatch):
    monkeypatch.setattr(ModelVocabulary, "default_alphabet", _every_letter)


class WordNli:
    """A premise entails a hypothesis if it has all of its words."""

    def probabilities(self, pairs):
        held = [
            set(words_of(hypothesis)) <= set(words_of(premise)) for premise, hypothesis in pairs
        ]
        return np.array([[each, not each, 0] for each in held], dtype=float).reshape(-1, 3)


@pytest.fixture(autouse=True)
def _nli_without_a_download(request, monkeypatch):
    if not request.node.get_closest_marker("hub"):
        monkeypatch.setattr("seqfool.models.judges.load_nli", lambda name, device: WordNli())
    for cached in (judges._nli, judges._client, judge._compared):
        cached.cache_clear()


@pytest.fixture(autouse=True)
def _retries_without_a_pause(monkeypatch):
    monkeypatch.setattr("seqfool.models.session.FIRST_WAIT", 0)


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def records(self):
        return [json.loads(line) for line in self.out.splitlines()]


@pytest.fixture
def cli(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as stopped:
            main([str(each) for each in arguments])
        return Outcome(stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def unused_port():
    """Held but not listening, so that nothing else can answer there."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.fixture
def costly(monkeypatch):
    """No function is quick enough for an audit to sweep it unasked."""
    monkeypatch.setattr("seqfool.commands.audit.job.CHEAP_SECONDS", 0)
