"""Prompted generators and zero-shot classification, against transformers itself."""

import copy
import math
from datetime import datetime
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import toys
import transformers
from task_toys import prompted
from task_toys.prompted import CHAT, REPLIES, SYSTEM, TEMPLATE, TEXTS, TOPICS

import seqfool
from seqfool.core.example import Example
from seqfool.core.model import gradients_of, input_of

TYPOS = sorted(toys.one_edit_away(TEXTS[0], "e"))[::3]


def shares(prediction):
    return {likely["answer"]: likely["probability"] for likely in prediction.top}


def softmax(choices, scores):
    return pytest.approx(
        dict(zip(choices, torch.tensor(scores).softmax(0).tolist(), strict=True)), abs=1e-4
    )


def input_with(model, text, **columns):
    return input_of(model, Example(0, text, columns=columns))


def in_a_batch(model, texts):
    return model.predict([input_with(model, text) for text in texts])


def llama_with(chat_template):
    return prompted.chat_llama()[0], prompted.chat_tokenizer(chat_template)


@pytest.mark.parametrize("system", [None, SYSTEM])
@pytest.mark.parametrize("text", ["the film", "  the film \n", "a {text} {0} {{ 1 + 1 }}"])
def test_a_chat_reads_the_tokens_of_its_template(system, text):
    pair = prompted.chat_llama()
    model = seqfool.load(pair, template="{text}", system=system, max_new_tokens=4)
    tokens = model.tokenise(input_with(model, text))
    assert tokens.ids == prompted.chat_ids(pair[1], text, system)
    assert tokens.ids.count(pair[1].bos_token_id) == 1
    assert "".join(text[p.start : p.end] for p in tokens.places if p) == text.strip()


def test_no_chat_reads_the_template_alone():
    pair = prompted.chat_llama()
    model = seqfool.load(pair, template=TEMPLATE, chat=False)
    assert model.tokenise(input_with(model, "a")).ids == pair[1].encode(TEMPLATE.format(text="a"))


def test_a_chat_keeps_the_date_on_which_it_was_loaded(monkeypatch):
    pair = llama_with("{{ strftime_now('%Y') }}" + prompted.CHAT_TEMPLATE)
    today = seqfool.load(pair, template="{text}")
    clock = SimpleNamespace(now=lambda: datetime(1999, 1, 1))
    monkeypatch.setattr("seqfool.models.backends.huggingface.prompts.datetime", clock)
    past = seqfool.load(pair, template="{text}")
    assert pair[1].decode(past.tokenise(input_with(past, "a")).ids).startswith("1999")
    assert today.tokenise(input_with(today, "a")).ids == prompted.chat_ids(pair[1], "a")
    assert today.fingerprint() != past.fingerprint()


@pytest.mark.parametrize(
    "chat_template",
    [
        "{% if messages | length > 1 %}{{ raise_exception('No system role') }}{% endif %}",
        "{{ messages[-1].content }}",
    ],
)
def test_a_system_message_is_never_dropped(chat_template):
    with pytest.raises(seqfool.InputError, match="Move --system"):
        seqfool.load(llama_with(chat_template), **CHAT)


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"system": "hi"}, "no chat template"),
        ({"system": "hi", "chat": False}, "--no-chat"),
        ({"choices": "a,b", "answer_pattern": "a"}, "--answer-pattern"),
        ({"choices": "1,2"}, "cannot tell"),
        ({"max_new_tokens": 500}, "Lower --max-new-tokens"),
    ],
)
def test_options_that_do_not_fit_are_refused(options, named):
    with pytest.raises(seqfool.InputError, match=named):
        seqfool.load(prompted.t5(), template=TEMPLATE, **options)


@pytest.mark.parametrize("token", ["<|end|>", "<|turn|>"])
def test_a_row_that_spells_a_special_token_is_refused(token):
    rows = [
        {"text": f"a {token} film", "when": "now"},
        {"text": "a film", "when": token},
        {"text": "a film", "when": "now"},
    ]
    found = seqfool.predict(
        prompted.chat_llama(), rows, template="{text} {when}<|end|>", choices=REPLIES
    )
    assert [token in (each.error or "") for each in found] == [True, True, False]


def test_a_long_text_is_cut_and_the_instruction_is_kept():
    pair, text = prompted.chat_llama(), "the film is good " * 60
    model = seqfool.load(pair, **CHAT, max_new_tokens=8)
    strings = input_with(model, text)
    (_, seen), ids = model.visible(strings)["text"], model.tokenise(strings).ids
    assert ids == prompted.chat_ids(pair[1], TEMPLATE.format(text=text[:seen]), SYSTEM)
    assert len(ids) == 128 - 8
    (prediction,) = seqfool.predict(model, text)
    assert prediction.output == prompted.chat_reply(None, text[:seen])
    assert "longer than the model's window" in prediction.notes[0]
    with pytest.raises(seqfool.InputError, match="Shorten the template"):
        seqfool.predict(pair, "a film", template=text + "{text}")


def test_choices_of_several_tokens_are_scored_whole():
    texts = [*TEXTS, *TYPOS]
    chats = in_a_batch(seqfool.load(prompted.chat_llama(), **CHAT, choices=REPLIES), texts)
    t5 = seqfool.load(prompted.t5(), template="{text} with {choices}", choices=TOPICS)
    t5s = in_a_batch(t5, texts)
    for text, of_chat, of_t5 in zip(texts, chats, t5s, strict=True):
        prompt = f"{text} with film, dull story, cat"
        assert shares(of_chat) == softmax(
            REPLIES, [prompted.chat_log_prob(text, c) for c in REPLIES]
        )
        assert shares(of_t5) == softmax(TOPICS, [prompted.t5_log_prob(prompt, c) for c in TOPICS])


def test_a_longer_choice_takes_its_share_from_a_choice_that_starts_it():
    choices = ["it", "it is", "it is good", "it is bad"]
    (found,) = seqfool.predict(prompted.chat_llama(), TEXTS[0], **CHAT, choices=choices)
    it, it_is, good, bad = (math.exp(prompted.chat_log_prob(TEXTS[0], c)) for c in choices)
    own = [it - it_is, it_is - good - bad, good, bad]
    assert shares(found) == softmax(choices, list(map(math.log, own)))
    assert found.output == "it is good"


@pytest.mark.parametrize(
    ("end", "read", "space"), [("", "", " "), (" ", "", " "), ("\n", "\n", "")]
)
def test_a_choice_starts_with_a_space_except_on_a_new_line(end, read, space):
    model, tokenizer = prompted.chat_llama()
    (found,) = seqfool.predict(
        (model, tokenizer), "a", template=TEMPLATE + end, chat=False, choices=TOPICS
    )
    prompt = tokenizer.encode(TEMPLATE.format(text="a") + read)

    def probability(spelling):
        written = tokenizer.encode(space + spelling, add_special_tokens=False)
        return math.exp(prompted.causal_log_prob(model, prompt, written))

    scores = [math.log(probability(each) + probability(each.capitalize())) for each in TOPICS]
    assert shares(found) == softmax(TOPICS, scores)


@pytest.mark.parametrize(
    "choices", [TEXTS, {"text": TEXTS}, ",".join(TEXTS), str(TEXTS).replace("'", '"')]
)
def test_a_label_is_a_number_a_letter_or_a_text(choices):
    labels = [1, "1", "B", TEXTS[1].upper(), 0, "D"]
    rows = [{"text": TEXTS[1], "choices": choices, "label": label} for label in labels]
    scores = seqfool.evaluate(prompted.t5(), rows, template=prompted.T5_TEMPLATE)
    assert (scores["accuracy"], scores["errors"]) == (4 / 5, 1)


def test_a_choices_column_needs_a_template():
    rows, pair = [{"text": "the film", "choices": REPLIES}], prompted.chat_llama()
    assert toys.outputs(pair, rows) == toys.outputs(pair, ["the film"])
    assert toys.outputs(seqfool.load(pair, **CHAT), rows)[0] in REPLIES


def tokens_read(module):
    counts = []
    hook = module.register_forward_hook(lambda _m, given, _out: counts.append(given[0].numel()))
    return counts, hook


def test_the_start_of_a_prompt_is_read_once_but_not_in_the_final_check():
    model = seqfool.load(prompted.chat_llama(), **CHAT, choices=REPLIES)
    inputs, answer = [input_with(model, text) for text in TEXTS[:2]], model.answer(REPLIES[0])
    first, length = model.rate(inputs, [answer] * 2), len(model.tokenise(inputs[0]).ids)
    counts, hook = tokens_read(model.embedding)
    with hook:
        again = model.rate(inputs, [answer] * 2)
        assert sum(counts) < length
        counts.clear()
        model.reply(inputs[0])
        assert min(counts) >= length
    assert np.allclose(first.margins, again.margins, atol=1e-4)


def test_a_cache_that_disagrees_with_the_plain_model_is_dropped():
    module, tokenizer = copy.deepcopy(prompted.chat_llama())

    def misplace_after_a_cache(_module, given, named):
        if named.get("use_cache"):
            named["position_ids"] = named["position_ids"] + 20
        return given, named

    module.register_forward_pre_hook(misplace_after_a_cache, with_kwargs=True)
    model = seqfool.load((module, tokenizer), **CHAT, choices=REPLIES)
    for text, found in zip(TYPOS, in_a_batch(model, TYPOS), strict=True):
        assert shares(found) == softmax(REPLIES, [prompted.chat_log_prob(text, c) for c in REPLIES])
    assert model.network.shortcuts.refuted == {"choices by cached start"}


def test_the_encoder_reads_a_prompt_once_for_all_choices():
    model = seqfool.load(prompted.t5(), template=TEMPLATE, choices=TOPICS)
    inputs = [input_with(model, text) for text in TEXTS]
    model.predict(inputs)
    counts, hook = tokens_read(model.module.get_encoder().final_layer_norm)
    with hook:
        model.predict(inputs)
    assert sum(counts) == sum(len(model.tokenise(each).ids) for each in inputs) * 32


@pytest.mark.parametrize("name", [n for n, toy in prompted.TOYS.items() if toy.has_gradients])
def test_gradients_are_of_the_scores_that_decide(name):
    model, row = prompted.TOYS[name].model, prompted.TOYS[name].rows[1]
    strings = input_with(model, row["text"], choices=row.get("choices"))
    answer, tokens = model.reply(strings).answer, gradients_of(model).tokenise(strings)
    logits = gradients_of(model).forced_logits(
        tokens, gradients_of(model).vectors(tokens.ids), answer
    )
    forced = logits.log_softmax(1)[range(len(answer.tokens)), list(answer.tokens)]
    assert np.allclose(forced.detach(), model.rate([strings], [answer]).log_probs[0], atol=1e-4)


def test_typos_in_the_instruction():
    pair = prompted.chat_llama()
    (result,) = seqfool.attack(pair, TEXTS[0], **CHAT, choices=REPLIES, field="template")
    prompt = prompted.chat_ids(
        pair[1], result.adversarial_columns["template"].format(text=TEXTS[0]), SYSTEM
    )
    written = (pair[1].encode(each, add_special_tokens=False) for each in REPLIES)
    scores = [prompted.causal_log_prob(pair[0], prompt, each) for each in written]
    assert REPLIES[scores.index(max(scores))] == result.adversarial_output != result.output


def test_deletion_smoothing_takes_each_rows_choices():
    toy = prompted.TOYS["prompted with a row's choices"]
    options = {"defence": "deletion:word:0.2:5", "max_queries": 60, "target": "B"}
    (result,) = seqfool.attack(toy.model, toy.rows[:1], **options)
    assert (result.output, result.adversarial_output) == tuple(toy.rows[0]["choices"])
    (certificate,) = seqfool.certify(toy.model, toy.rows[:1], method="deletion", samples=20)
    assert certificate["output"] in toy.rows[0]["choices"]


@pytest.mark.parametrize("penalty", [None, 30.0])
def test_a_proof_of_a_free_reply_holds_for_the_models_own_settings(penalty):
    module, tokenizer = copy.deepcopy(prompted.chat_llama())
    module.generation_config.repetition_penalty = penalty
    pipeline = transformers.pipeline("text-generation", module, tokenizer=tokenizer, device="cpu")
    model = seqfool.load(pipeline, **CHAT, max_new_tokens=5)

    def reply(text):
        ids = torch.tensor([prompted.chat_ids(tokenizer, TEMPLATE.format(text=text), SYSTEM)])
        written = module.generate(ids, do_sample=False, max_new_tokens=5, pad_token_id=0)
        return tokenizer.decode(written[0, ids.shape[1] :], skip_special_tokens=True).strip()

    text = TEXTS[0]
    assert [each.output for each in in_a_batch(model, TYPOS)] == list(map(reply, TYPOS))
    for at in range(0, len(text), 2):
        (result,) = seqfool.attack(model, text, method="exhaustive", edits="delete", position=at)
        assert (result.status == "robust") == (reply(text[:at] + text[at + 1 :]) == reply(text))


@pytest.mark.parametrize(
    ("pattern", "output"),
    [(r"\d+", "12"), (r"is (\w+)", "Twelve"), (r"(no)|(Tw)", "Tw"), ("no", "(no answer)")],
)
def test_a_pattern_picks_its_group_or_its_match(pattern, output):
    assert toys.outputs(lambda _: "It is Twelve: 12", ["a"], answer_pattern=pattern) == [output]


def test_a_reply_without_an_answer_is_never_robust():
    def echo(text):
        return text

    options = {"answer_pattern": r"\d", "method": "exhaustive", "keep_digits": False}
    found = seqfool.attack(echo, ["no digit", "a 7"], **options)
    assert [(r.status, r.outcome) for r in found] == [("skipped", None), ("success", "no answer")]
    (certificate,) = seqfool.certify(echo, "no digit", answer_pattern=r"\d")
    assert not certificate["certified"]


def test_a_runaway_pattern_stops_the_job(monkeypatch):
    monkeypatch.setattr("seqfool.models.uses.answer_pattern.SECONDS_A_TEXT", 0.05)
    with pytest.raises(seqfool.InputError, match="--answer-pattern"):
        seqfool.attack(lambda _: "a" * 60 + "!", TEXTS, answer_pattern="(a|aa)+$")


@pytest.mark.parametrize("multi_label", [False, True])
def test_zero_shot_gives_the_scores_of_the_pipeline(multi_label):
    texts = [*TEXTS, "a dull film " * 40]
    pipeline = prompted.zero_shot_pipeline(
        candidate_labels=TOPICS, hypothesis_template="it was {}", multi_label=multi_label
    )
    task = "multilabel" if multi_label else None
    by_options = {"choices": TOPICS, "template": "it was {choice}", "task": task}
    for model in (seqfool.load(pipeline), seqfool.load(prompted.nli_bert(), **by_options)):
        for text, found in zip(texts, in_a_batch(model, texts), strict=True):
            own = pipeline(text)
            expected = dict(zip(own["labels"], own["scores"], strict=True))
            assert shares(found) == pytest.approx(expected, abs=1e-4)


def test_a_choices_column_makes_an_nli_model_zero_shot_unless_there_is_a_pair():
    rows = [{"text": TEXTS[0], "choices": TOPICS}, {"text": TEXTS[1], "choices": TOPICS[:2]}]
    expected = [prompted.zero_shot_choice(row, row["text"]) for row in rows]
    assert toys.outputs(prompted.nli_bert(), rows) == expected
    assert toys.outputs(prompted.nli_bert(), [rows[0] | {"pair": "a"}])[0] in prompted.NLI_LABELS


def test_zero_shot_names_what_it_lacks():
    with pytest.raises(seqfool.InputError, match="Give --choices"):
        seqfool.load(prompted.zero_shot_pipeline())
    with pytest.raises(seqfool.InputError, match="its hypothesis"):
        seqfool.load(prompted.nli_bert(), choices=TOPICS, template="{text} is {choice}")
    with pytest.raises(seqfool.InputError, match="an NLI model"):
        seqfool.load(toys.tiny_bert(), choices=TOPICS)


@pytest.mark.hub
def test_flan_t5_is_broken_as_transformers_runs_it():
    name, choices = "google/flan-t5-small", ["negative", "positive"]
    template = "Review: {text}\nIs this review positive or negative?"
    (result,) = seqfool.attack(name, "a good film", template=template, choices=choices)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(name)

    def loss(text, choice):
        batch = tokenizer(template.format(text=text), text_target=choice, return_tensors="pt")
        return model(**batch).loss.item()

    assert loss(result.text, "positive") < loss(result.text, "negative")
    assert loss(result.adversarial, "negative") < loss(result.adversarial, "positive")
