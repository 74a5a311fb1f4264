"""Adversarial training works on every kind of model."""

import copy
import json

import pytest
import safetensors.torch
import torch
import toys
import transformers

import seqfool
from seqfool.commands.harden.aimed import AimedHardeningJob
from seqfool.commands.harden.training import HardeningJob
from seqfool.core.inputs import Input

ROWS = ["the film is good", "a bad dull story", "the cat sat on the mat", "he said the theme"]
QUICK = {"steps": 2, "rows_a_step": 2, "audit_rows": 0}
LABELLED = [
    {"text": f"{start} {word}", "label": label}
    for start in ("the film is", "it was", "a story so", "the cast is", "quite", "all of it is")
    for word, label in (("good", 1), ("bad", 0))
]


def reloaded(name, folder):
    return (
        seqfool.load(toys.model(name), weights=folder) if name == "module" else seqfool.load(folder)
    )


@pytest.mark.parametrize("method", ["aimed", "attack", "typos", "fgsm"])
@pytest.mark.parametrize("name", toys.DIFFERENTIABLE)
def test_every_model_is_trained_saved_and_itself_left_alone(name, method, tmp_path):
    model = toys.model(name)
    before, frozen = model.fingerprint(), [p.requires_grad for p in model.module.parameters()]
    seqfool.harden(model, ROWS, out=tmp_path, method=method, learning_rate=1e-3, **QUICK)
    assert model.fingerprint() == before
    assert [p.requires_grad for p in model.module.parameters()] == frozen
    hardened = reloaded(name, tmp_path)
    assert (hardened.task.name, type(hardened)) == (model.task.name, type(model))
    assert 1e-4 < (hardened.average_vector - model.average_vector).abs().sum() < 1


@pytest.mark.parametrize("name", toys.DIFFERENTIABLE)
def test_the_training_loss_is_the_rated_cross_entropy(name):
    model, inputs = toys.model(name), [Input.of(text) for text in ROWS]
    answers = [reply.answer for reply in model.predict(inputs)]
    if model.task.name == "next_word":
        answers = [model.continuation(text) for text in ("and the", "is", "was not so", "a")]
    rated = -model.rate(inputs, answers).log_probs.sum()
    assert model.losses(inputs, answers).sum().item() == pytest.approx(rated.item(), abs=1e-3)


@pytest.mark.parametrize(
    ("name", "loader"),
    [
        ("bert", transformers.AutoModelForSequenceClassification),
        ("gpt", transformers.AutoModelForCausalLM),
        ("t5", transformers.AutoModelForSeq2SeqLM),
    ],
)
def test_transformers_loads_the_result(name, loader, tmp_path):
    seqfool.harden(toys.model(name), ROWS, out=tmp_path, method="typos", **QUICK)
    weights = loader.from_pretrained(tmp_path).state_dict()
    ours = seqfool.load(tmp_path).module.state_dict()
    assert all(torch.equal(weights[key], value) for key, value in ours.items())
    ids = transformers.AutoTokenizer.from_pretrained(tmp_path)(ROWS[0])["input_ids"]
    assert ids == toys.model(name).tokenizer(ROWS[0])["input_ids"]


def test_own_weights_load_in_torch_and_by_name(tmp_path, cli):
    seqfool.harden("toys:bag", LABELLED, out=tmp_path, learning_rate=0.1, **QUICK)
    module = toys.Bag(classes=2).eval()
    module.load_state_dict(safetensors.torch.load_file(tmp_path / "model.safetensors"))
    plain = module(torch.tensor([toys.to_bytes("good")])).softmax(dim=1).max().item()
    (record,) = cli("predict", f"toys:bag@{tmp_path}", "good", "--json").records
    assert record["top"][0]["probability"] == pytest.approx(plain)
    assert "package.module:factory@" in cli("predict", tmp_path, "good").err


@pytest.mark.parametrize(("method", "job"), [(None, AimedHardeningJob), ("attack", HardeningJob)])
def test_an_interrupted_run_resumes_to_the_same_weights(method, job, tmp_path, monkeypatch):
    """No method is named on resuming, so the stored one must be found."""
    model, options = toys.model("bert"), QUICK | {"steps": 4, "learning_rate": 1e-3}
    seqfool.harden(model, LABELLED, out=tmp_path / "whole", method=method, **options)
    monkeypatch.setattr(job, "validations", 4)
    loss, steps = job.loss, []

    def stopping(job, step):
        steps.append(step)
        if steps == [0, 1, 2]:
            raise KeyboardInterrupt
        return loss(job, step)

    monkeypatch.setattr(job, "loss", stopping)
    with pytest.raises(KeyboardInterrupt):
        seqfool.harden(model, LABELLED, out=tmp_path / "parts", method=method, **options)
    record = seqfool.harden(model, LABELLED, out=tmp_path / "parts", **options)
    assert record["method"] == (method or "aimed")
    assert steps == [0, 1, 2, 2, 3]
    whole, parts = (seqfool.load(tmp_path / name).fingerprint() for name in ("whole", "parts"))
    assert whole == parts
    with pytest.raises(seqfool.InputError, match="another training run"):
        seqfool.harden(model, LABELLED, out=tmp_path / "parts", method="fgsm", **options)


def test_training_on_found_edits_beats_its_control(tmp_path):
    rows = [
        {"text": "go", "label": 1},
        {"text": "go go go", "label": 1},
        {"text": "xx", "label": 0},
    ]
    rows += [{"text": "oxxx", "label": 0}]

    def loss_of_the_worst_deletion(method):
        options = {"steps": 25, "rows_a_step": 4, "learning_rate": 0.03, "audit_rows": 0}
        seqfool.harden(
            "toys:bag", rows, out=tmp_path / method, method=method, edits="delete", **options
        )
        model = seqfool.load(f"toys:bag@{tmp_path / method}")
        near = [
            (Input.of(row["text"][:at] + row["text"][at + 1 :]), model.answer(str(row["label"])))
            for row in rows
            for at in range(len(row["text"]))
        ]
        return -model.rate(*zip(*near, strict=True)).log_probs.min()

    aimed, attack, control = map(loss_of_the_worst_deletion, ["aimed", "attack", "none"])
    assert max(aimed, attack) < control


def test_fgsm_steps_uphill(tmp_path, monkeypatch):
    module = copy.deepcopy(toys.Bag(classes=2))
    module.dropout.p = 0
    losses, mean_loss = [], HardeningJob._mean_loss
    monkeypatch.setattr(
        HardeningJob, "_mean_loss", lambda *given: losses.append(mean_loss(*given)) or losses[-1]
    )
    model = seqfool.from_torch(module, toys.to_bytes)
    seqfool.harden(model, LABELLED, out=tmp_path, method="fgsm", **QUICK | {"steps": 1})
    assert losses[-1] > losses[0]


def test_deletion_noise_reaches_the_network(tmp_path):
    read = []
    model = seqfool.from_torch(toys.Bag(classes=2), lambda t: read.append(t) or toys.to_bytes(t))
    seqfool.load(model)  # This measures its noise, on sentences of its own.
    read.clear()
    rows = [{"text": "a b c d e f g h i j", "label": 1}]
    record = seqfool.harden(model, rows, out=tmp_path, defence="deletion:word:0.6", **QUICK)
    assert record["method"] == "none"
    assert len(set(read)) == 2
    assert all(set(text.split()) < set(rows[0]["text"].split()) for text in read)


def test_the_command_ends_with_audits_of_unseen_rows(tmp_path, cli):
    data = tmp_path / "rows.jsonl"
    data.write_text("".join(json.dumps(row) + "\n" for row in LABELLED))
    seqfool.train("classifier", data, out=tmp_path / "base", steps=20)
    command = ["harden", tmp_path / "base", "--input", data, "--out", tmp_path / "new", "--steps=2"]
    (record,) = cli(*command, "--json").records
    assert (record["rows"], record["before"]["rows"], record["after"]["rows"]) == (9, 3, 3)
    before, after = (seqfool.load_run(tmp_path / "new" / name) for name in ("before", "after"))
    assert [r.text for r in before] == [r.text for r in after]
    assert after.description["model"]["fingerprint"] == seqfool.load(tmp_path / "new").fingerprint()
    assert "<td>after</td>" in (tmp_path / "new/report.html").read_text()
    assert "(after): within the noise" in " ".join(cli(*command).out.split())


def test_rows_that_are_held_out_are_audited_and_never_trained_on(tmp_path):
    options = QUICK | {"audit_rows": 1, "held_out": LABELLED[:3]}
    record = seqfool.harden("toys:bag", LABELLED, out=tmp_path, **options)
    assert record["rows"] == len(LABELLED) - 3
    (audited,) = seqfool.load_run(tmp_path / "after")
    assert audited.text in [row["text"] for row in LABELLED[:3]]
    with pytest.raises(seqfool.InputError, match="Every row is held out"):
        seqfool.harden("toys:bag", LABELLED[:3], out=tmp_path / "none", **options)


def test_what_cannot_be_hardened_is_refused(tmp_path):
    with pytest.raises(seqfool.InputError, match="no weights"):
        seqfool.harden(toys.count_good, ROWS, out=tmp_path)
    with pytest.raises(seqfool.InputError, match="not a label"):
        seqfool.harden(toys.model("bert"), [{"text": "a", "label": "odd"}], out=tmp_path)
    (tmp_path / "model.safetensors").write_text("someone's model")
    with pytest.raises(seqfool.InputError, match="already holds a model"):
        seqfool.harden(toys.model("bert"), ROWS, out=tmp_path)
    assert (tmp_path / "model.safetensors").read_text() == "someone's model"


def test_training_on_a_kind_helps_under_it_and_only_its_line_is_audited(tmp_path):
    def rows(counts):
        return [{"text": w * n, "label": label} for n in counts for label, w in enumerate("xz")]

    quick = {"steps": 30, "rows_a_step": 4, "learning_rate": 0.03, "held_out": rows([3, 5])}
    own = {"edits": "courtesy", "method": None}
    control, trained = (
        seqfool.harden("toys:bag", rows([2, 4]), out=tmp_path / name, **quick, **own | given)
        for name, given in (("control", {"method": "none"}), ("trained", {}))
    )
    assert (trained["method"], list(trained["after"]["lines"])) == ("attack", ["courtesy"])
    before, after = (
        each["after"]["changes"]["courtesy"]["accuracy"] for each in (control, trained)
    )
    assert before < after == 1


def trained_on(monkeypatch, model, rows, folder, **options):
    """Return the text and the answer of each edited sample that one step trains on."""
    seen, losses = [], HardeningJob._losses
    monkeypatch.setattr(HardeningJob, "_losses", lambda j, s: seen.append(s) or losses(j, s))
    seqfool.harden(model, rows, out=folder, **QUICK | {"steps": 1}, **options)
    return [(strings, answer.text) for strings, answer in seen[-1]]


@pytest.mark.parametrize("method", ["attack", "typos"])
def test_the_answer_to_train_on_follows_the_rewrite(method, tmp_path, monkeypatch):
    rows = [{"text": "janet is good", "reference": "so is janet"}]
    given = {"edits": "names", "method": method}
    ((strings, answer),) = trained_on(monkeypatch, toys.model("t5"), rows, tmp_path / "a", **given)
    assert answer == f"so is {strings.text.split()[0]}" != rows[0]["reference"]
    model = seqfool.load(toys.model("gpt"), template="{text}\nAnswer:", choices="A,B")
    rows, given["edits"] = [{"text": "Which?\nA. cat\nB. mat", "label": "A"}], "option_order"
    ((strings, answer),) = trained_on(monkeypatch, model, rows, tmp_path / "b", **given)
    assert (strings.text, answer.strip()) == ("Which?\nA. mat\nB. cat", "B")


def test_own_distractors_are_trained_on_and_a_kind_that_cannot_occur_is_refused(
    tmp_path, monkeypatch
):
    (file := tmp_path / "own.txt").write_text("A bus came.")
    given = {"edits": "distractor", "distractors": file}
    samples = trained_on(monkeypatch, toys.model("bert"), LABELLED, tmp_path / "a", **given)
    assert all("A bus came." in strings.text for strings, _ in samples)
    with pytest.raises(seqfool.InputError, match="other --distractors"):  # It is sure of all.
        seqfool.harden("toys:bag", LABELLED, out=tmp_path / "b", **given, **QUICK)
    with pytest.raises(seqfool.InputError, match="allows an edit of the kind names"):
        seqfool.harden("toys:bag", LABELLED, out=tmp_path / "b", edits="courtesy,names", **QUICK)
