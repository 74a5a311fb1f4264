import hashlib
import re
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path
from random import Random

import pytest
import torch
import toys

import seqfool
from seqfool.models.backends.checkpoint import load_checkpoint
from seqfool.training import language_model, trainer
from seqfool.training.corrector import orthogonalise

PROSE = "The cat sat on the mat.\nA dog ran in the park.\n" * 60
FIXTURES = Path(__file__).parents[1] / "fixtures"


def reviews(count=120):
    random, filler = Random(0), ["the", "film", "was", "so", "very"]
    return [
        {"text": " ".join([*random.sample(filler, 3), word]), "label": label}
        for word, label in [("good", "up"), ("bad", "down")] * (count // 2)
    ]


@pytest.fixture
def prose(tmp_path):
    (tmp_path / "prose.txt").write_text(PROSE)
    return tmp_path / "prose.txt"


def test_a_language_model_learns_the_users_text(prose, tmp_path, cli):
    outcome = cli("train", "lm", "--data", prose, "--out", tmp_path / "lm", "--steps", 40, "--json")
    assert outcome.records[0]["validation"]["perplexity"] < 2
    assert "validation perplexity" in outcome.err
    assert toys.outputs(tmp_path / "lm", ["The cat sat on the"]) == ["mat"]


def test_a_person_reads_the_validation_metrics_as_plain_words(prose, tmp_path, cli):
    outcome = cli("train", "lm", "--data", prose, "--out", tmp_path / "lm", "--steps", 1)
    assert re.search(r"^validation +perplexity [\d.]+ *$", outcome.out, re.MULTILINE)


def test_a_classifier_learns_and_can_be_attacked(tmp_path):
    assert (
        seqfool.train("classifier", reviews(), out=tmp_path, steps=40)["validation"]["accuracy"]
        == 1
    )
    assert seqfool.evaluate(tmp_path, reviews())["accuracy"] == 1
    for method in ("guided", "fgsm", "deepfool"):
        (result,) = seqfool.attack(tmp_path, "the film was good", unit="word", method=method)
        assert (result.output, result.adversarial_output) == ("up", "down")


def test_a_corrector_carries_on_from_another(prose, tmp_path):
    seqfool.train("corrector", prose, out=tmp_path / "new", start_from="spell-lstm", steps=1)
    assert toys.outputs(tmp_path / "new", ["whch one"]) == ["which one"]


@pytest.mark.parametrize("kind", ["lm", "corrector", "classifier"])
def test_resuming_gives_the_same_weights(kind, prose, tmp_path, monkeypatch):
    monkeypatch.setattr("seqfool.training.corrector.CHARACTERS_A_STEP", 160)
    monkeypatch.setattr(trainer.Job, "validations", 2)
    train = partial(seqfool.train, kind, reviews() if kind == "classifier" else prose, steps=4)
    train(out=tmp_path / "whole")
    take_step, taken = trainer._take_step, []

    def interrupted(job, optimizers, step):
        taken.append(step)
        if taken == [0, 1, 2, 3]:
            raise KeyboardInterrupt
        return take_step(job, optimizers, step)

    monkeypatch.setattr(trainer, "_take_step", interrupted)
    with pytest.raises(KeyboardInterrupt):
        train(out=tmp_path / "resumed")
    train(out=tmp_path / "resumed")
    assert taken == [0, 1, 2, 3, 2, 3]
    whole, resumed = (
        load_checkpoint(tmp_path / n / "training.safetensors") for n in ("whole", "resumed")
    )
    assert whole.checksum == resumed.checksum
    with pytest.raises(seqfool.InputError, match=r"differs in: .*seed"):
        train(out=tmp_path / "whole", seed=1)


def test_muon_keeps_directions_and_evens_out_their_sizes():
    torch.manual_seed(0)
    matrix = torch.randn(40, 12) * torch.logspace(-1, 0, 12)
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalise(matrix) @ right.T
    assert torch.allclose(core, torch.eye(12), atol=0.35)


@pytest.mark.parametrize("intact", [True, False])
def test_the_download_is_checksummed(intact, tmp_path, monkeypatch):
    names = ["ptb.train.txt", "ptb.valid.txt"]
    for name in names:
        (tmp_path / name).write_text(PROSE if intact else PROSE + "!")
    digest = hashlib.sha256(PROSE.encode()).hexdigest()
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)
    ) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(
            language_model, "TREEBANK_URL", f"http://127.0.0.1:{server.server_port}/"
        )
        monkeypatch.setattr(
            language_model, "TREEBANK_FILES", dict.fromkeys(names, f"sha256:{digest}")
        )
        monkeypatch.setattr(language_model.pooch, "os_cache", lambda _: tmp_path / "cache")
        try:
            if intact:
                assert seqfool.train("lm", out=tmp_path / "lm", steps=1)["steps"] == 1
            else:
                with pytest.raises(seqfool.SeqfoolError, match="--data"):
                    seqfool.train("lm", out=tmp_path / "lm")
        finally:
            server.shutdown()


def test_a_test_split_is_never_trained_on(tmp_path):
    for split in ("train", "valid", "test"):
        (tmp_path / f"ptb.{split}.txt").write_text(f" {split} <unk> N \n")
    training, validation = language_model.word_streams(language_model.text_files([tmp_path]), None)
    assert (training, validation[0]) == (["train", "<unk>", "N", "<eos>"], "valid")


def test_a_checkpoint_of_format_1_opens():
    assert toys.outputs(FIXTURES / "classifier-format-1", ["so good", "so bad"]) == ["up", "down"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda data: data[: len(data) // 2], "damaged"),
        (lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], "checksum"),
        (lambda data: data.replace(b"good", b"gold"), "checksum"),
        (lambda data: b"", "damaged"),
        (lambda data: data.replace(b'version\\": 1', b'version\\": 9'), "Upgrade seqfool"),
    ],
)
def test_a_damaged_checkpoint(damage, message, tmp_path, cli):
    path = Path(shutil.copy(FIXTURES / "classifier-format-1" / "model.safetensors", tmp_path))
    path.write_bytes(damage(path.read_bytes()))
    outcome = cli("predict", tmp_path, "text")
    assert (outcome.status, message in outcome.err) == (2, True)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_a_folder_that_holds_a_model_is_not_trained_into(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(seqfool.InputError, match="Choose another --out"):
        seqfool.train("classifier", reviews(), out=tmp_path, steps=1)
    assert (tmp_path / name).read_text() == "mine"


def test_a_loss_that_is_no_number_stops_training_before_a_model_is_saved(tmp_path, monkeypatch):
    loss = "seqfool.training.classifier.ClassifierJob.loss"
    monkeypatch.setattr(loss, lambda job, step: torch.tensor(torch.nan))
    with pytest.raises(seqfool.SeqfoolError, match="diverged at step 0"):
        seqfool.train("classifier", reviews(), out=tmp_path, steps=1)
    assert not (tmp_path / "model.safetensors").exists()
