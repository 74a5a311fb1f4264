"""The Hugging Face backends agree with the library's own plain calls."""

import copy
import json
import math
import re
from random import Random

import numpy as np
import pytest
import sacrebleu
import torch
import toys
import transformers

import seqfool
from seqfool.core.inputs import Input

TEXT = "the film is good"
SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def variants(text, count=20):
    return [Input.of(each) for each in Random(0).sample(sorted(toys.one_edit_away(text)), count)]


def plain_label(module, tokenizer, *texts):
    logits = module.eval()(**tokenizer(*texts, return_tensors="pt", truncation=True)).logits[0]
    return module.config.id2label[int(logits.argmax())]


def plain_generation(module, tokenizer, text, count):
    ids = tokenizer(text, return_tensors="pt")["input_ids"]
    written = module.eval().generate(ids, max_new_tokens=count, do_sample=False, pad_token_id=0)[0]
    new = written if module.config.is_encoder_decoder else written[ids.shape[1] :]
    return tokenizer.decode(new, skip_special_tokens=True)


def plain_next_word(module, tokenizer, text):
    return re.search(r"\w+(?:'\w+)?|[^\w\s]+", plain_generation(module, tokenizer, text, 8))[0]


def test_padding_does_not_change_a_classifiers_scores():
    model = toys.model("bert")
    inputs = [
        Input.of(TEXT),
        Input.of("the film"),
        Input.of("a cat", "is good"),
        Input.of("the fxlm is"),
    ]
    assert model.pads
    assert not model.shortcuts.refuted
    for strings, reply in zip(inputs, model.predict(inputs), strict=True):
        encoded = model.tokenizer(*strings.values, return_tensors="pt")
        plain = copy.deepcopy(model.module).eval()(**encoded).logits.softmax(dim=1)
        assert reply.top[0]["probability"] == pytest.approx(plain.max().item(), abs=1e-5)


def test_a_classifier_without_a_padding_token():
    module, tokenizer = toys.tiny_gpt(transformers.GPT2ForSequenceClassification)
    (result,) = seqfool.attack((module, tokenizer), TEXT)
    assert plain_label(module, tokenizer, result.adversarial) == result.adversarial_output
    assert tokenizer.pad_token is None


@pytest.mark.parametrize("branch_tokens", [384, 6])
def test_shared_prefixes_agree_with_the_plain_model(branch_tokens, monkeypatch):
    monkeypatch.setattr("seqfool.models.speed.prefix_cache.BRANCH_TOKENS", branch_tokens)
    model = toys.model("gpt")
    inputs = [Input.of(each.text, prefix="he sa") for each in variants("id the theme")]
    answer = model.continuation("of the film")
    module = copy.deepcopy(model.module).eval()
    for strings, rated in zip(inputs, model.rate(inputs, [answer] * 20).log_probs, strict=True):
        ids = model.tokenizer(strings.seen())["input_ids"] + list(answer.tokens)
        plain = module(torch.tensor([ids])).logits[0, -len(answer.tokens) - 1 : -1].log_softmax(1)
        assert np.allclose(rated, plain.detach()[range(len(plain)), list(answer.tokens)], atol=1e-4)
    assert not model.shortcuts.refuted


def test_a_model_that_the_shortcut_does_not_fit_takes_the_plain_path():
    tokenizer = toys.byte_pair_tokenizer()
    torch.manual_seed(0)
    config = transformers.BloomConfig(
        vocab_size=len(tokenizer), hidden_size=16, n_layer=1, n_head=2
    )
    model = seqfool.load((transformers.BloomForCausalLM(config), tokenizer))
    inputs, answer = variants(TEXT, 5), model.continuation("and")
    together = model.rate(inputs, [answer] * 5).log_probs
    assert model.shortcuts.refuted == {"trees"}
    assert np.allclose(
        together, np.concatenate([model.rate([i], [answer]).log_probs for i in inputs]), atol=1e-4
    )


@pytest.mark.parametrize("name", ["gpt", "t5"])
def test_the_screen_agrees_with_decoding(name):
    model = toys.model(name)
    inputs, clean = variants(TEXT, 60), model.predict([Input.of(TEXT)])[0].answer
    same = [reply.answer.tokens == clean.tokens for reply in model.predict(inputs)]
    assert 0 < sum(same) < 60
    assert (model.rate(inputs, [clean] * 60).margins.min(axis=1) > 0).tolist() == same


def test_decoding_rates_its_answer_as_a_forced_pass_does():
    model = toys.model("gpt")
    reply = model.reply(Input.of(TEXT))
    for free, forced in zip(
        reply.ratings, model.rate([Input.of(TEXT)], [reply.answer]), strict=True
    ):
        assert np.allclose(free, forced, atol=1e-4)


@pytest.mark.parametrize("max_edits", [2, 10])
def test_edits_piled_up_without_decoding_still_break_the_plain_model(max_edits):
    model = toys.model("t5")
    texts = [TEXT, "a bad dull story", "the cat sat on", "he said the theme"]
    run = seqfool.attack(model, texts, effort="low", chrf=30, max_edits=max_edits)
    broken = [result for result in run if result.adversarial]
    assert broken
    for result in broken:
        output = plain_generation(
            copy.deepcopy(model.module), model.tokenizer, result.adversarial, 32
        )
        assert sacrebleu.sentence_chrf(output, [result.output]).score < 30
        assert result.distance <= max_edits


def test_beam_search_is_respected_and_never_screened():
    module, tokenizer = toys.tiny_t5()
    module.generation_config.num_beams = 3
    model = seqfool.load((module, tokenizer))
    assert not model.decodes_greedily
    (result,) = seqfool.attack(model, TEXT)
    assert result.adversarial_output == plain_generation(module, tokenizer, result.adversarial, 32)


def test_raising_the_perplexity_of_a_continuation():
    model, following = toys.model("gpt"), " and the cast"
    (result,) = seqfool.attack(model, TEXT, continuation=following, perplexity_ratio=3)

    def perplexity(text):
        ids = torch.tensor([model.tokenizer(text + following)["input_ids"]])
        labels = ids.clone()
        labels[0, : len(model.tokenizer(text)["input_ids"])] = -100
        return math.exp(copy.deepcopy(model.module).eval()(ids, labels=labels).loss.item())

    assert result.measures["adversarial_perplexity"] == pytest.approx(
        perplexity(result.adversarial), rel=1e-3
    )
    assert perplexity(result.adversarial) >= 3 * perplexity(TEXT)


def test_a_word_can_be_made_to_disappear():
    (result,) = seqfool.attack(toys.model("t5"), TEXT, remove="film")
    assert ("film" in result.output, "film" in result.adversarial_output.split()) == (True, False)
    assert seqfool.attack(toys.model("t5"), TEXT, remove="cat")[0].status == "skipped"


@pytest.mark.parametrize(("name", "seen"), [("bert", "start"), ("t5", "start"), ("gpt", "end")])
def test_long_text_is_attacked_where_the_model_sees_it(name, seen):
    text = "the film is good " * 60
    (result,) = seqfool.attack(
        toys.model(name), text, method="random", chrf=100 if name == "t5" else None
    )
    first, last = map(int, re.search(r"characters (\d+) to (\d+)", result.notes[0]).groups())
    assert (first == 0, last == len(text)) == (seen == "start", seen == "end")
    assert result.edits
    assert all(first <= edit.start <= edit.end <= last for edit in result.edits)
    assert last - first < len(text) / 3


def test_the_prefix_is_seen_and_never_edited():
    model = toys.model("gpt")
    (result,) = seqfool.attack(model, " film", prefix="he said the theme of the")
    assert result.text == " film"
    whole = ["he said the theme of the" + text for text in (result.text, result.adversarial)]
    assert toys.outputs(model, whole) == [result.output, result.adversarial_output]


@pytest.mark.parametrize("build", [toys.tiny_bert, toys.tiny_gpt, toys.tiny_t5])
def test_the_users_model_comes_back_unchanged(build):
    module, tokenizer = build()
    module.zero_grad()
    module.train()
    next(module.children()).eval()
    next(module.parameters()).requires_grad_(False)
    tokenizer.padding_side = "left"

    def state():
        parts = [
            (p.training, len(p._forward_hooks), len(p._forward_pre_hooks)) for p in module.modules()
        ]
        weights = [(p.requires_grad, p.grad, p.sum().item()) for p in module.parameters()]
        return (
            parts,
            weights,
            tokenizer.padding_side,
            tokenizer.backend_tokenizer.to_str(),
            module.config.to_dict(),
        )

    before = state()
    with torch.inference_mode():
        first = seqfool.attack((module, tokenizer), TEXT)
    assert state() == before
    assert first[0].gradients > 0
    assert toys.without_time(first) == toys.without_time(seqfool.attack((module, tokenizer), TEXT))


@pytest.fixture
def saved(tmp_path):
    for part in toys.tiny_bert():
        part.save_pretrained(tmp_path)
    return tmp_path


def test_a_folder_and_a_pipeline_load(saved):
    pipeline = transformers.pipeline("text-classification", model=str(saved), device="cpu")
    label = pipeline(TEXT)[0]["label"]
    assert [toys.outputs(each, [TEXT]) for each in (saved, pipeline, pipeline.model)] == [
        [label]
    ] * 3


def test_a_models_own_code_is_never_run(saved):
    marker = saved / "ran"
    (saved / "custom.py").write_text(f"open({str(marker)!r}, 'w')")
    config = {"model_type": "custom", "auto_map": {"AutoConfig": "custom.Config"}}
    (saved / "config.json").write_text(json.dumps(config))
    with pytest.raises(seqfool.InputError, match="no code of its own"):
        seqfool.load(saved)
    assert not marker.exists()


def test_a_model_without_a_task_is_refused():
    module, tokenizer = toys.tiny_bert()
    with pytest.raises(seqfool.InputError, match="BertModel is an embedding model"):
        seqfool.predict((module.bert, tokenizer), "the film")


@pytest.mark.hub
@pytest.mark.parametrize("method", ["guided", "hotflip", "fgsm", "deepfool"])
def test_distilbert(method):
    model = toys.pretrained(SST2)
    (result,) = seqfool.attack(model, "a charming journey", method=method, max_queries=120)
    assert result.output == "POSITIVE"
    assert plain_label(model.module, model.tokenizer, result.adversarial) == "NEGATIVE"


@pytest.mark.hub
def test_distilgpt2():
    model = toys.pretrained("distilbert/distilgpt2")
    texts = ["The president of the United", "He lives in Rio de", "Arnold Schwar"]
    assert toys.outputs(model, texts) == [
        plain_next_word(model.module, model.tokenizer, t) for t in texts
    ]
    (result,) = seqfool.attack(model, texts[0], target="Kingdom", effort="low")
    assert result.output == "States"
    assert plain_next_word(model.module, model.tokenizer, result.adversarial) == "Kingdom"
    assert not model.shortcuts.refuted


@pytest.mark.hub
def test_t5_small():
    model, prefix = toys.pretrained("google-t5/t5-small"), "translate English to German: "
    (result,) = seqfool.attack(model, "The house is small.", prefix=prefix, effort="low")
    assert result.output == "Das Haus ist klein."
    assert result.measures["chrf"] < 50
    assert result.adversarial_output == plain_generation(
        model.module, model.tokenizer, prefix + result.adversarial, 64
    )


def test_perplexity_is_that_of_the_models_own_loss():
    module, tokenizer = toys.tiny_gpt()
    ids = tokenizer(TEXT, return_tensors="pt")["input_ids"]
    found = seqfool.load((module, tokenizer)).perplexity([Input.of(TEXT)])
    assert found["tokens"] == ids.shape[1] - 1
    plain = module.eval()(ids, labels=ids).loss.exp().item()
    assert found["perplexity"] == pytest.approx(plain, rel=1e-4)


def test_the_next_word_is_read_inside_a_template_by_a_decoder_of_its_own():
    bare = toys.model("gpt")
    model = seqfool.load(bare, task="next_word", template="he said {text}")
    assert toys.outputs(model, [TEXT]) == toys.outputs(bare, [f"he said {TEXT}"])
    assert (model.decoder.model, bare.decoder.model) == (model, bare)
