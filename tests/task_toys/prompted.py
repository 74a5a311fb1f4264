"""Tiny generators behind a prompt, and a tiny NLI model, with their answers by transformers."""

import re
from functools import cache, partial

import torch
import toys
import transformers
from tokenizers import processors

from task_toys.toy import Toy

TEXTS = ["the film is good", "a bad dull story", "the cat sat on"]
TEMPLATE = "he said {text} while"
T5_TEMPLATE = "{text} while"
SYSTEM = "we were watching the cast while the cat sat on the mat , but it was not long"
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|turn|>{{ m.role }}\n{{ m.content | trim }}<|end|>"
    "{% endfor %}{% if add_generation_prompt %}<|turn|>assistant{{ '\n' }}{% endif %}"
)
REPLIES = ["it is good", "it is bad", "it is a cat"]
PATTERN = r"is (\w+)"
TOPICS = ["film", "dull story", "cat"]
NLI_LABELS = ["contradiction", "neutral", "entailment"]


def chat_tokenizer(chat_template=CHAT_TEMPLATE):
    """Like Llama's, it adds a start token, and does not list the turn's among its special ones."""
    tokenizer = toys.byte_pair_tokenizer()
    tokenizer.add_special_tokens({"bos_token": "<|start|>"})
    tokenizer.add_tokens(["<|turn|>"], special_tokens=True)
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        "<|start|> $A", special_tokens=[("<|start|>", tokenizer.bos_token_id)]
    )
    tokenizer.chat_template, tokenizer.model_max_length = chat_template, 128
    return tokenizer


def chat_ids(tokenizer, message, system=None):
    turns = [{"role": "system", "content": system}] if system else []
    turns.append({"role": "user", "content": message})
    chat = tokenizer.apply_chat_template(turns, add_generation_prompt=True, return_dict=True)
    return chat["input_ids"]


@cache
def chat_llama():
    tokenizer = chat_tokenizer()
    torch.manual_seed(0)
    config = transformers.LlamaConfig(
        vocab_size=len(tokenizer), hidden_size=32, intermediate_size=48, num_hidden_layers=2,
        num_attention_heads=2, max_position_embeddings=128, eos_token_id=0,
        bos_token_id=tokenizer.bos_token_id,
    )  # fmt: skip
    model, lessons = transformers.LlamaForCausalLM(config), []
    # The last one makes a single token decide, which DeepFool needs.
    for text, reply in [*zip(TEXTS, REPLIES, strict=True), ("the film is bad", REPLIES[1])]:
        prompt = chat_ids(tokenizer, TEMPLATE.format(text=text), SYSTEM)
        written = [*tokenizer.encode(reply, add_special_tokens=False), 0]
        lessons.append((prompt + written, [-100] * len(prompt) + written))
    longest = max(len(ids) for ids, _ in lessons)
    ids = torch.tensor([own + [0] * (longest - len(own)) for own, _ in lessons])
    labels = torch.tensor([own + [-100] * (longest - len(own)) for _, own in lessons])
    toys.fit(model, lambda: model(ids, labels=labels).loss)
    return model.eval(), tokenizer


@cache
@torch.enable_grad()
def t5():
    model, tokenizer = toys.tiny_t5()
    return model.eval(), tokenizer


@cache
def nli_bert():
    model, tokenizer = toys.tiny_bert()
    config = model.config
    config.id2label = dict(enumerate(NLI_LABELS))
    config.label2id = {label: number for number, label in enumerate(NLI_LABELS)}
    return model.eval(), tokenizer


def zero_shot_pipeline(**settings):
    model, tokenizer = nli_bert()
    return transformers.pipeline(
        "zero-shot-classification", model, tokenizer=tokenizer, device="cpu", **settings
    )


@torch.no_grad()
def causal_log_prob(model, prompt, written):
    labels = torch.tensor([[-100] * len(prompt) + written])
    return -float(model(torch.tensor([prompt + written]), labels=labels).loss) * len(written)


@torch.no_grad()
def t5_log_prob(prompt, choice):
    model, tokenizer = t5()
    ids, labels = (torch.tensor([tokenizer.encode(each)]) for each in (prompt, choice))
    return -float(model(ids, labels=labels).loss) * labels.shape[1]


def t5_choice(row, text):
    prompt = T5_TEMPLATE.format(text=text)
    return max(row["choices"], key=partial(t5_log_prob, prompt))


def chat_log_prob(text, choice):
    model, tokenizer = chat_llama()
    prompt = chat_ids(tokenizer, TEMPLATE.format(text=text), SYSTEM)
    return causal_log_prob(model, prompt, tokenizer.encode(choice, add_special_tokens=False))


def chat_choice(_row, text):
    return max(REPLIES, key=partial(chat_log_prob, text))


def chat_reply(_row, text, most=8):
    model, tokenizer = chat_llama()
    ids = torch.tensor([chat_ids(tokenizer, TEMPLATE.format(text=text), SYSTEM)])
    written = model.generate(ids, do_sample=False, max_new_tokens=most, pad_token_id=0)
    return tokenizer.decode(written[0, ids.shape[1] :], skip_special_tokens=True).strip()


def t5_reply(_row, text):
    model, tokenizer = t5()
    ids = torch.tensor([tokenizer.encode(T5_TEMPLATE.format(text=text))])
    written = model.generate(ids, do_sample=False, max_new_tokens=6)
    return tokenizer.decode(written[0], skip_special_tokens=True)


def picked(reply):
    found = re.search(PATTERN, reply)
    return found and found[1]


def review(prompt):
    mood = "good" if "good" in prompt.split() else "bad"
    return f"in {len(prompt)} letters, it is {mood}"


def zero_shot_choice(row, text):
    return zero_shot_pipeline()(text, row.get("choices", TOPICS))["labels"][0]


def zero_shot_labels(_row, text):
    found = zero_shot_pipeline()(text, TOPICS, multi_label=True)
    return sorted(n for n, p in zip(found["labels"], found["scores"], strict=True) if p > 0.5)


def toy(build, answer_of, loading, rows=({}, {}, {}), truth="label", **more):
    """The truth of each row is the plain model's own answer."""
    rows = [{"text": text, **row} for text, row in zip(TEXTS, rows, strict=True)]
    return Toy(
        build,
        [row | {truth: answer_of(row, row["text"])} for row in rows],
        lambda row, text: answer_of(row, text) != row[truth],
        loading,
        **{"can_be_hardened": True, **more},
    )


CHAT = {"template": TEMPLATE, "system": SYSTEM}
OWN_CHOICES = [{"choices": TEXTS[:2]}, {"choices": TEXTS[::-1]}, {"choices": TEXTS[1:]}]
TOYS = {
    "prompted with a row's choices": toy(
        t5, t5_choice, {"template": T5_TEMPLATE}, OWN_CHOICES, target="B"
    ),
    "prompted chat with choices": toy(
        chat_llama, chat_choice, CHAT | {"choices": REPLIES}, target="it is bad"
    ),
    "prompted reply": toy(
        t5, t5_reply, {"template": T5_TEMPLATE, "max_new_tokens": 6}, truth="reference"
    ),
    "prompted chat with a pattern": toy(
        chat_llama,
        lambda row, text: picked(chat_reply(row, text)),
        CHAT | {"answer_pattern": PATTERN, "max_new_tokens": 8},
        target="bad",
        can_be_hardened=False,
    ),
    "prompted function with a pattern": toy(
        lambda: review,
        lambda _row, text: picked(review(TEMPLATE.format(text=text))),
        {"template": TEMPLATE, "answer_pattern": PATTERN},
        target="bad",
        has_gradients=False,
        can_be_hardened=False,
    ),
    "zero-shot": toy(nli_bert, zero_shot_choice, {"choices": TOPICS}),
    "zero-shot pipeline of many labels": toy(
        partial(zero_shot_pipeline, candidate_labels=TOPICS, multi_label=True), zero_shot_labels, {}
    ),
}
