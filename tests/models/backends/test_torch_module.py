"""Users' own PyTorch modules, and the examples."""

import math
import runpy
import sys
from pathlib import Path

import pytest
import torch
import toys
from torch import nn

import seqfool
from seqfool.core.inputs import Input
from seqfool.core.model import input_of

ROOT = Path(__file__).parents[3]
IN_THE_MANUAL = ("own_parts.py", "assistant.py")  # These are imported by pages that run.
SCRIPTS = sorted(p for p in (ROOT / "examples").glob("*.py") if p.name not in IN_THE_MANUAL)


@pytest.mark.parametrize("example", SCRIPTS, ids=lambda p: p.name)
def test_the_examples_run(example, capsys):
    runpy.run_path(str(example), run_name="__main__")
    assert capsys.readouterr().out.startswith("success")


@pytest.mark.parametrize("name", ["examples.black_box:sentiment", "examples.torch_module:model"])
def test_a_model_is_found_by_module_and_name(name, cli, monkeypatch):
    monkeypatch.chdir(ROOT)
    assert cli("attack", name, "a fine film", "--json").records[0]["status"] == "success"


def test_a_factory_is_called_and_its_printing_stays_out_of_the_json(cli, tmp_path, monkeypatch):
    (tmp_path / "noisy_factory.py").write_text(
        "def make():\n    print('hi')\n    return str.upper\n"
    )
    monkeypatch.chdir(tmp_path)
    assert cli("predict", "noisy_factory:make", "abc", "--json").records[0]["output"] == "ABC"


def test_a_module_comes_back_unchanged_and_runs_without_dropout():
    module = toys.Bag().train()
    model = seqfool.from_torch(module, toys.to_bytes)
    runs = [toys.without_time(seqfool.attack(model, "a film", method="hotflip")) for _ in range(2)]
    assert runs[0] == runs[1]
    assert runs[0][0]["gradients"] > 0
    assert all(part.training and not part._forward_hooks for part in module.modules())
    assert all(weight.grad is None and weight.requires_grad for weight in module.parameters())


def test_a_module_that_reads_backwards_never_sees_padding():
    class Backwards(nn.Module):
        def __init__(self):
            super().__init__()
            self.embedding = nn.Embedding(256, 8)
            self.lstm = nn.LSTM(8, 2, batch_first=True, bidirectional=True)

        def forward(self, ids):
            return self.lstm(self.embedding(ids))[0][:, 0, 2:]

    module, texts = Backwards(), ["a", "ab", "abc"]
    model = seqfool.from_torch(module, toys.to_bytes)
    replies = model.predict([input_of(model, example) for example in seqfool.read(texts)])
    plain = [module(torch.tensor([toys.to_bytes(t)])).softmax(1).max().item() for t in texts]
    assert [reply.top[0]["probability"] for reply in replies] == pytest.approx(plain)


def test_a_module_that_is_a_language_model():
    bundled = toys.model("ptb-lstm")

    def tokenize(text):
        return [0, *(bundled.index.get(word, 1) for word in text.split())]

    model = seqfool.from_torch(bundled.network, tokenize, bundled.labels)
    options = {"method": "hotflip", "unit": "word", "vocabulary": bundled.words[:300]}
    ours, theirs = (seqfool.attack(m, "no it was", **options)[0] for m in (bundled, model))
    assert (theirs.status, theirs.adversarial) == ("success", ours.adversarial)
    assert seqfool.evaluate(model, ["it was the first time"])["perplexity"] < 200


def test_a_bare_module_is_told_what_it_needs():
    with pytest.raises(seqfool.InputError, match="from_torch"):
        seqfool.attack(toys.Bag(), "text")


class Headed(nn.Module):
    def __init__(self, classes, head):
        super().__init__()
        self.bag, self.head = toys.Bag(classes), head

    def forward(self, ids):
        return self.head(self.bag(ids))


@pytest.mark.parametrize(
    ("head", "output_type"),
    [
        (nn.Identity(), "one logit: above 0 is class 1"),
        (lambda x: x * torch.sigmoid(x.abs()), "one logit: above 0 is class 1"),
        (nn.Sigmoid(), "the probability of class 1 (it ends in a sigmoid)"),
        (lambda x: x.sigmoid().squeeze(-1), "the probability of class 1 (it ends in a sigmoid)"),
    ],
)
def test_a_module_with_one_output_states_its_output_type(head, output_type):
    module, texts = Headed(1, head).eval(), sorted(toys.one_edit_away("it"))
    model = seqfool.from_torch(module, toys.to_bytes)
    assert model.output_type == output_type
    plain = [str(int(module.bag(torch.tensor([toys.to_bytes(t)])) > 0)) for t in texts]
    assert toys.outputs(model, texts) == plain
    assert set(plain) == {"0", "1"}
    assert seqfool.attack(model, "it", method="hotflip")[0].status == "success"


def test_a_module_that_gives_a_rating_is_warned_of(caplog):
    seqfool.predict(seqfool.from_torch(Headed(1, lambda x: 3 + 2 * x.tanh()), toys.to_bytes), "a")
    assert "never crossed 0" in caplog.text


@pytest.mark.parametrize(
    ("head", "returns"), [(nn.Sigmoid(), "probabilities"), (nn.Identity(), "logits")]
)
def test_one_output_gets_a_warning_until_it_is_called_a_class_or_a_number(head, returns):
    module = Headed(1, head)
    model = seqfool.from_torch(module, toys.to_bytes)
    assert 'task="regression"' in model.warning
    assert seqfool.load(model, task="regression").warning is None
    assert seqfool.load(model, returns=returns).warning is None


def test_a_module_whose_logits_look_multilabel_gets_a_warning():
    def warning(head, **options):
        return seqfool.load(seqfool.from_torch(Headed(3, head), toys.to_bytes), **options).warning

    assert 'task="multilabel"' in warning(lambda x: x.tanh() - 4)
    assert warning(lambda x: x.tanh() - 4, task="multilabel") is None
    assert warning(lambda x: x.tanh() - 4, returns="logits") is None
    assert warning(nn.LogSoftmax(dim=1)) is warning(nn.Identity()) is toys.bag().warning is None


def test_a_module_that_gives_embeddings_is_refused():
    with pytest.raises(seqfool.InputError, match="embedding"):
        seqfool.from_torch(Headed(384, nn.Identity()), toys.to_bytes)


def test_a_module_that_exits_is_an_error():
    with pytest.raises(seqfool.SeqfoolError, match=r"sys\.exit"):
        seqfool.from_torch(Headed(2, lambda x: sys.exit(0)), toys.to_bytes)


@pytest.mark.parametrize("method", ["guided", "hotflip"])
def test_a_tokeniser_may_refuse_fragments(method):
    def tokenize(text):
        if len(text) < 7:
            raise ValueError("Too short.")
        return [1, *toys.to_bytes(text), 2]

    model = seqfool.from_torch(toys.Bag(classes=2), tokenize)
    (result,) = seqfool.attack(model, "a finer film", method=method, max_edits=3)
    assert result.status == "success"
    assert toys.outputs(model, [result.adversarial]) != [result.output]


def test_a_module_of_two_arguments_is_asked_for_its_decode():
    class Translator(torch.nn.Embedding):
        def forward(self, source, target):
            return super().forward(target)

    with pytest.raises(seqfool.InputError, match=r"'target'.*give `decode`"):
        seqfool.from_torch(Translator(256, 4), lambda text: list(text.encode()))


class Bigrams(nn.Module):
    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embedding = nn.Embedding(256, 256)

    def forward(self, ids):
        return self.embedding(ids)


def test_a_language_model_of_ones_own_gives_surprisals_and_forces_a_continuation():
    module, vocabulary = Bigrams(), list(map(chr, range(256)))
    model = seqfool.from_torch(module, lambda text: list(text.encode()), vocabulary)
    table = module.embedding.weight.detach()
    (found,) = model.surprisals(["abc"])
    nats = -table.log_softmax(dim=1)[list(b"ab"), list(b"bc")]
    assert [each.bits for each in found] == pytest.approx((nats / math.log(2)).tolist())
    tokens = model.tokenise(Input.of("ab"))
    logits = model.forced_logits(tokens, model.vectors(tokens.ids), model.continuation("cd"))
    assert torch.equal(logits, table[list(b"b c")])


@pytest.mark.parametrize(
    ("module", "labels", "remedy"),
    [
        (nn.Linear(1, 2), None, "`embedding=`"),
        (Bigrams(), None, "vocabulary as `labels`"),
        (toys.Bag(), list("abcdefg"), "one label a score"),
    ],
)
def test_a_module_that_cannot_be_used_gets_the_remedy(module, labels, remedy):
    with pytest.raises(seqfool.InputError, match=remedy):
        seqfool.from_torch(module, toys.to_bytes, labels)
