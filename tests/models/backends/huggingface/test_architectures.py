"""Verdicts hold on the plain model, for many architectures and past every local window."""

import copy
from functools import cache
from random import Random

import architectures
import numpy as np
import pytest
import torch
import toys
from architectures import CAUSAL, CLASSIFIERS, SEQ2SEQ, SETTINGS, build

import seqfool
from seqfool.core.errors import NoAnswerError
from seqfool.core.inputs import Input

TEXT = "the film is good and fine"
BERT = "BertForSequenceClassification"
ONLY_DELETIONS = {"method": "exhaustive", "max_edits": 1, "edits": "delete"}


@cache
def loaded(name):
    return seqfool.load(build(name))


class Plain:
    """The model as transformers runs it, on one text at a time."""

    def __init__(self, module, tokenizer):
        self.module, self.tokenizer = module, tokenizer

    def ids(self, text):
        return self.tokenizer(text)["input_ids"]

    @torch.no_grad()
    def logits(self, ids):
        return self.module(input_ids=torch.tensor([ids]), use_cache=False).logits[0, :].float()

    @torch.no_grad()
    def class_logits(self, text):
        # BigBird changes its own attention for good on a short text.
        is_changed = self.module.config.model_type == "big_bird"
        module = copy.deepcopy(self.module) if is_changed else self.module
        return module(**self.tokenizer(text, return_tensors="pt")).logits[0].float()

    def label(self, text):
        return self.module.config.id2label[int(self.class_logits(text).argmax())]

    def greedy_tokens(self, text):
        ids = self.ids(text)
        for _ in range(8):
            ids.append(int(self.logits(ids)[-1].argmax()))
            yield ids[-1]

    def generated_tokens(self, text):
        encoded = self.tokenizer(text, return_tensors="pt")
        written = self.module.generate(**encoded, max_new_tokens=8, do_sample=False)
        return written[0, len(self.ids(text)) :].tolist()

    def next_word(self, text, cached=False):
        written = ""
        for number in self.generated_tokens(text) if cached else self.greedy_tokens(text):
            token = architectures.TOKENS[number]
            if written.strip() and not token.isalpha():
                break
            written += token
            if token.strip() and not token.isalpha():
                break
        return written.strip() or written

    def sequence(self, text, most):
        encoded = self.tokenizer(text, return_tensors="pt")
        written = self.module.generate(**encoded, max_length=most, do_sample=False)
        return self.tokenizer.decode(written[0, 1:], skip_special_tokens=True)


def mixed_lengths():
    """Near copies, as a search makes them, from under the window to three times its length."""
    texts = [TEXT[:length] for length in (5, 7, 11, 12, 13, 14, 22, 25)]
    return [edited for text in texts for edited in (text, "x" + text[1:], text[:-1] + "q")]


def deletions(text):
    return sorted({text[:at] + text[at + 1 :] for at in range(len(text))})


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_a_classifiers_batches_agree_with_the_plain_model(name):
    model, plain, texts = loaded(name), Plain(*build(name)), mixed_lengths()
    rated = model.rate([Input.of(text) for text in texts], [model.answer("0")] * len(texts))
    logits = torch.stack([plain.class_logits(text) for text in texts])
    assert model.tolerance == 1e-3
    assert np.allclose(rated.margins[:, 0], logits[:, 0] - logits[:, 1], atol=1e-4)


@pytest.mark.parametrize("name", CAUSAL)
def test_a_language_models_batches_agree_with_the_plain_model(name):
    model, plain, texts = loaded(name), Plain(*build(name)), mixed_lengths()
    answer = model.continuation("a")
    rated = model.rate([Input.of(text) for text in texts], [answer] * len(texts))
    for text, log_probs in zip(texts, rated.log_probs, strict=True):
        logits = plain.logits(plain.ids(text + " "))[-2:].log_softmax(dim=1)
        assert np.allclose(log_probs, logits[[0, 1], list(answer.tokens)], atol=1e-4)
    replies = model.predict([Input.of(text) for text in texts[::2]])
    assert [reply.output for reply in replies] == [plain.next_word(text) for text in texts[::2]]


@pytest.mark.parametrize("name", SEQ2SEQ)
def test_a_translators_batches_agree_with_the_plain_model(name):
    model, plain, texts = loaded(name), Plain(*build(name)), mixed_lengths()[::2]
    for text, reply in zip(texts, model.predict([Input.of(text) for text in texts]), strict=True):
        assert reply.output == plain.sequence(text, len(reply.answer.tokens) + 1)


@pytest.mark.parametrize("name", CAUSAL | CLASSIFIERS)
def test_an_exhaustive_attack_agrees_with_brute_force(name):
    plain = Plain(*build(name))
    answer = plain.next_word if name in CAUSAL else plain.label
    texts = ["a bad movie", "it was a dull story"]
    for text, result in zip(
        texts, seqfool.attack(loaded(name), texts, **ONLY_DELETIONS), strict=True
    ):
        clean = answer(text)
        assert result.output == clean
        if result.status == "success":
            assert answer(result.adversarial) == result.adversarial_output != clean
        else:
            assert result.status == "robust"
            assert {answer(each) for each in deletions(text)} == {clean}


@pytest.mark.parametrize("name", CAUSAL)
def test_a_screen_that_is_trusted_rates_a_word_as_decoding_does(name):
    model, inputs = loaded(name), [Input.of(text) for text in mixed_lengths()[::3]]
    assert model.decodes_greedily == (name != "BertLMHeadModel")
    replies = [model.reply(strings) for strings in inputs]
    rated = model.rate(inputs, [reply.answer for reply in replies])
    agrees = []
    for reply, margins in zip(replies, rated.margins, strict=True):
        decoded = reply.ratings.margins[0]
        forced = margins[: len(decoded)]
        is_left_to_decoding = not forced.any()
        agrees.append(is_left_to_decoding or np.allclose(forced, decoded, atol=1e-4))
    assert all(agrees) == model.decodes_greedily


ROTARY_CLASSIFIERS = ("ModernBert", "MistralForSequence", "Phi3ForSequence")


@pytest.mark.parametrize("name", SETTINGS)
def test_text_past_the_last_position_is_cut_and_gives_gradients(name):
    (result,) = seqfool.attack(loaded(name), "a good film " * 5, method="hotflip", max_queries=3)
    assert result.gradients > 0
    has_positions = not name.startswith(("Bloom", "Mamba", "LongT5", *ROTARY_CLASSIFIERS))
    assert any("longer than the model's window" in note for note in result.notes) == has_positions


@pytest.mark.parametrize("name", ["MistralForCausalLM", "Llama4ForCausalLM"])
def test_a_window_that_the_config_hides_is_found_at_its_length(name, monkeypatch):
    monkeypatch.setattr("seqfool.models.speed.prefix_cache.most_packed_tokens", lambda _: 1000)
    model, plain = seqfool.load(build(name)), Plain(*build(name))
    assert "trees" not in model.shortcuts.refuted
    texts = deletions(TEXT)[:6]
    replies = model.predict([Input.of(text) for text in texts])
    assert [reply.output for reply in replies] == [plain.next_word(text) for text in texts]
    assert "trees" in model.shortcuts.refuted


@pytest.mark.parametrize("name", [BERT, "LlamaForCausalLM", "BartForConditionalGeneration"])
def test_the_answer_of_one_text_comes_from_unaltered_passes(name):
    module, tokenizer = build(name)
    model, passes = seqfool.load((module, tokenizer)), []

    def record(_module, _arguments, named):
        hooks = sum(len(part._forward_pre_hooks) for part in module.modules()) - 1
        rows, *_ = named["attention_mask"].shape
        passes.append(hooks == 0 and rows == 1 and named["attention_mask"].dim() == 2)

    module.register_forward_pre_hook(record, with_kwargs=True)
    answer = model.reply(Input.of(TEXT)).answer
    # Any later passes only complete the other words of `top`.
    assert passes[: len(answer.tokens)] == [True] * len(answer.tokens)
    passes.clear()
    model.rate([Input.of(TEXT)], [answer])
    assert passes == [True]


def test_big_bird_keeps_its_sparse_attention():
    module, tokenizer = build("BigBirdForSequenceClassification")
    seqfool.predict((module, tokenizer), "a cat")
    assert module.bert.attention_type == "block_sparse"


def int8(module):
    return torch.ao.quantization.quantize_dynamic(module, {torch.nn.Linear}, dtype=torch.qint8)


def near_the_boundary(module, tokenizer, texts):
    """Move the head's bias so that half of the texts lie just inside their label."""
    logits = torch.stack([Plain(module, tokenizer).class_logits(text) for text in texts])
    module.classifier.bias.data[1] += (logits[:, 0] - logits[:, 1]).median()


@pytest.mark.filterwarnings("ignore:.*(quantiz|deprecated)")
@pytest.mark.parametrize("lower", [int8, lambda module: module.bfloat16()], ids=["int8", "half"])
def test_a_noisy_classifier_gives_no_false_verdict(lower):
    random = Random(0)
    texts = ["".join(random.choices("abcdefgh", k=4)) for _ in range(60)]
    module, tokenizer = build(BERT)
    near_the_boundary(module, tokenizer, texts)
    plain = Plain(lower(module), tokenizer)
    run = seqfool.attack((plain.module, tokenizer), texts, **ONLY_DELETIONS)
    truth = [{plain.label(each) for each in deletions(t)} == {plain.label(t)} for t in texts]
    assert [result.status == "robust" for result in run] == truth
    assert 0 < sum(truth) < len(truth)


@pytest.mark.filterwarnings("ignore:.*(quantiz|deprecated)")
def test_int8_rows_never_share_a_pass():
    module, tokenizer = build(BERT)
    plain, texts = Plain(int8(module), tokenizer), deletions(TEXT)
    model = seqfool.load((plain.module, tokenizer))
    margins = model.rate([Input.of(t) for t in texts], [model.answer("0")] * len(texts)).margins
    alone = torch.stack([plain.class_logits(text) for text in texts])
    together = plain.module(**tokenizer(texts, return_tensors="pt")).logits
    assert (together - alone).abs().max() > 0.01
    assert np.array_equal(margins[:, 0], (alone[:, 0] - alone[:, 1]).detach())


@pytest.mark.filterwarnings("ignore:.*(quantiz|deprecated)")
@pytest.mark.parametrize("lower", [int8, lambda module: module.bfloat16()], ids=["int8", "half"])
def test_a_noisy_language_model_answers_as_generate_does(lower):
    module, tokenizer = build("LlamaForCausalLM")
    plain, texts = Plain(lower(module), tokenizer), deletions(TEXT)
    model = seqfool.load((plain.module, tokenizer))
    words = [plain.next_word(text, cached=True) for text in texts]
    assert [reply.output for reply in model.predict([Input.of(text) for text in texts])] == words
    assert [model.reply(Input.of(text)).output for text in texts[:8]] == words[:8]
    assert model.decodes_greedily == (lower is not int8)


class Nosy(toys.Bag):
    """Its rows affect each other, as under dynamic quantisation by any library."""

    def forward(self, ids):
        logits = super().forward(ids)
        return logits + logits.mean(dim=0)


def test_a_module_whose_rows_affect_each_other_runs_them_alone():
    module, texts = Nosy(classes=2).eval(), deletions(TEXT)
    model = seqfool.load(seqfool.from_torch(module, toys.to_bytes))
    margins = model.rate([Input.of(t) for t in texts], [model.answer("0")] * len(texts)).margins
    alone = torch.cat([module(torch.tensor([toys.to_bytes(text)])) for text in texts])
    assert np.array_equal(margins[:, 0], (alone[:, 0] - alone[:, 1]).detach())


@pytest.fixture
def tf32(monkeypatch):
    """As `TrainingArguments(tf32=True)` leaves things, on a machine with a GPU."""
    if not hasattr(torch.backends, "fp32_precision"):
        pytest.skip("PyTorch before 2.9 has no such setting")
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    return lambda: monkeypatch.setattr(torch.backends, "fp32_precision", "tf32")


def test_tf32_that_is_turned_on_after_loading_widens_the_tolerance(tf32):
    model = seqfool.load(build(BERT))
    assert (model.tolerance, torch.backends.cudnn.allow_tf32) == (1e-3, True)
    tf32()
    (result,) = seqfool.attack(model, TEXT, max_queries=20)
    assert result.gradients > 0
    assert model.tolerance >= 0.5
    assert (torch.backends.fp32_precision, torch.backends.cudnn.enabled) == ("tf32", True)


@pytest.mark.parametrize("name", [BERT, "LlamaForCausalLM", "BartForConditionalGeneration"])
def test_nan_is_never_an_answer(name):
    module, tokenizer = build(name)
    model = seqfool.load((module, tokenizer))
    answer = model.reply(Input.of("the cat")).answer

    def spoil(_module, arguments, output):
        return output.masked_fill(
            arguments[0][..., None] == architectures.TOKENS.index("z"), torch.nan
        )

    model.embedding.register_forward_hook(spoil)
    inputs = [Input.of("the cat"), Input.of("the zat"), Input.of("the hat")]
    for call in (
        lambda: model.predict(inputs),
        lambda: model.reply(inputs[1]),
        lambda: model.rate(inputs, [answer] * 3),
    ):
        with pytest.raises(NoAnswerError):
            call()
    assert model.predict(inputs[::2])[0].answer == answer
