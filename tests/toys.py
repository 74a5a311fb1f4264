"""Small models of every kind, built on the spot, and checks that need none of seqfool's code."""

import string
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from torch import nn

import seqfool

CORPUS = [
    "he said the theme of the film is good and the cast is fine",
    "a bad movie with a dull story , but it was not long",
    "the cat sat on the mat while we were watching",
    string.ascii_lowercase,
]


def _wrap(tokenizer, **special):
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, model_max_length=64, **special
    )


def _wordpiece():
    words = sorted({word for line in CORPUS for word in line.split()})
    pieces = [*string.ascii_lowercase, *(f"##{c}" for c in string.ascii_lowercase), *words]
    vocabulary = dict.fromkeys(["[PAD]", "[UNK]", "[CLS]", "[SEP]", *pieces])
    tokenizer = Tokenizer(models.WordPiece({p: n for n, p in enumerate(vocabulary)}))
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def tiny_bert():
    tokenizer = _wordpiece()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    wrapped = _wrap(
        tokenizer,
        pad_token="[PAD]",
        unk_token="[UNK]",
        cls_token="[CLS]",
        sep_token="[SEP]",
        model_input_names=["input_ids", "token_type_ids", "attention_mask"],
    )
    torch.manual_seed(0)
    config = transformers.BertConfig(
        vocab_size=len(wrapped),
        hidden_size=16,
        num_hidden_layers=2,
        num_attention_heads=2,
        intermediate_size=32,
        max_position_embeddings=64,
        initializer_range=0.4,
        id2label={0: "bad", 1: "good", 2: "mixed"},
    )
    return transformers.BertForSequenceClassification(config), wrapped


def save_masked_model(folder):
    classifier, tokenizer = tiny_bert()
    tokenizer.add_special_tokens({"mask_token": "[MASK]"})
    classifier.config.vocab_size = len(tokenizer)
    for part in (transformers.BertForMaskedLM(classifier.config), tokenizer):
        part.save_pretrained(folder)
    return str(folder)


def byte_pair_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=330, initial_alphabet=alphabet, special_tokens=["<|end|>"], show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    return _wrap(tokenizer, eos_token="<|end|>")


def tiny_gpt(kind=transformers.GPT2LMHeadModel):
    """Trained for a moment, so that it writes words. Like GPT-2, it has no padding token."""
    tokenizer = byte_pair_tokenizer()
    torch.manual_seed(0)
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), n_embd=32, n_layer=2, n_head=2, n_positions=64,
        bos_token_id=0, eos_token_id=0,
    )  # fmt: skip
    model = kind(config)
    if kind is transformers.GPT2LMHeadModel:
        ids = torch.tensor([tokenizer(" ".join(CORPUS[:3]))["input_ids"]])
        fit(model, lambda: model(ids, labels=ids).loss)
    return model, tokenizer


def tiny_t5():
    """Trained for a moment to copy a few phrases."""
    tokenizer = _wordpiece()
    tokenizer.post_processor = processors.TemplateProcessing(
        "$A [SEP]", special_tokens=[("[SEP]", 3)]
    )
    wrapped = _wrap(tokenizer, pad_token="[PAD]", unk_token="[UNK]", eos_token="[SEP]")
    torch.manual_seed(0)
    config = transformers.T5Config(
        vocab_size=len(wrapped), d_model=32, d_kv=8, d_ff=32, num_layers=1, num_heads=2,
        eos_token_id=3, decoder_start_token_id=0,
    )  # fmt: skip
    model = transformers.T5ForConditionalGeneration(config)
    phrases = ["the film is good", "a bad dull story", "the cat sat on", "he said the theme"]
    ids = torch.tensor(wrapped(phrases)["input_ids"])
    fit(model, lambda: model(ids, labels=ids).loss)
    return model, wrapped


def fit(model, loss):
    optimizer = torch.optim.Adam(model.parameters(), 1e-2)
    for _ in range(50):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()


class Bag(nn.Module):
    """Affine in its embeddings, so that closed forms exist."""

    def __init__(self, classes=3, width=8):
        super().__init__()
        torch.manual_seed(1)
        self.embedding, self.dropout = nn.Embedding(256, width), nn.Dropout(0.5)
        self.out = nn.Linear(width, classes)

    def forward(self, ids):
        return self.out(self.dropout(self.embedding(ids)).sum(dim=1))


def to_bytes(text):
    return list(text.encode())


def bag():
    return seqfool.from_torch(Bag(classes=2), to_bytes)


def count_good(texts):
    """Two classes: positive while any `good` is left."""
    return [[0.5, float(text.split().count("good"))] for text in texts]


def shout(text):
    return " ".join(word.upper() if word in CORPUS[0].split() else "?" for word in text.split())


_BUILDERS = {
    "ptb-lstm": lambda: "ptb-lstm",
    "spell-lstm": lambda: "spell-lstm",
    "bert": tiny_bert,
    "gpt": tiny_gpt,
    "t5": tiny_t5,
    "module": bag,
    "scores": lambda: count_good,
    "strings": lambda: shout,
}
NAMES = list(_BUILDERS)
BLACK_BOXES = ["scores", "strings"]
DIFFERENTIABLE = [name for name in NAMES if name not in BLACK_BOXES]


@cache
def model(name):
    return seqfool.load(_BUILDERS[name](), device="cpu")


def plan(model, **options):
    # Imported here, since benchmarks/spread.py also runs these models on older versions.
    from seqfool.options.declaring import picked
    from seqfool.options.shared import SearchOptions
    from seqfool.search.plan import make_plan

    given = picked(SearchOptions, options)
    assert options.keys() <= given.keys(), "An option is misspelt."
    return make_plan(given, model)


def applied(text, edits, field="text"):
    for edit in reversed([edit for edit in edits if edit.field == field]):
        text = text[: edit.start] + edit.replacement + text[edit.end :]
    return text


def one_edit_away(text, letters=string.ascii_lowercase):
    cuts = [(text[:at], text[at:]) for at in range(len(text) + 1)]
    return (
        {a + b[1:] for a, b in cuts if b}
        | {a + b[1] + b[0] + b[2:] for a, b in cuts if len(b) > 1}
        | {a + c + b[1:] for a, b in cuts if b for c in letters}
        | {a + c + b for a, b in cuts for c in letters}
    ) - {text}


def outputs(model, texts, **options):
    return [prediction.output for prediction in seqfool.predict(model, list(texts), **options)]


def without_time(results):
    return [{**result.to_dict(), "seconds": 0} for result in results]


@cache
def pretrained(name):
    return seqfool.load(name, device="cpu")
