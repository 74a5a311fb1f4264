"""`harden` teaches an embedding model to put a text with typos where it put the clean one."""

import copy
import json
from string import ascii_letters

import numpy as np
import pytest
import torch
import transformers
from pipeline_toys import FILLERS, WORDS, made_rows, misspelt
from sentence_transformers import SentenceTransformer
from task_toys import ranking
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers

import seqfool
from seqfool.edits.languages import ENGLISH
from seqfool.training import trainer
from seqfool.training.embedder import likeliest_misspellings

ROWS, UNSEEN = made_rows(60), made_rows(30, seed=7)
QUERIES = [row["text"] for row in UNSEEN]
CORPUS = {topic: " ".join(words) for topic, words in WORDS.items()}


@pytest.fixture(autouse=True)
def single_precision(monkeypatch):
    monkeypatch.setattr(trainer, "has_fast_bfloat16", lambda _: False)


def sentence_model(folder, kind="bert", **settings):
    """Make a tiny model, to which "contactless" is two tokens, and "borrowing" is many."""
    special = ["[PAD]", "[UNK]"]
    learner, tokenizer = {
        "bert": (trainers.WordPieceTrainer, Tokenizer(models.WordPiece(unk_token="[UNK]"))),
        "bytes": (trainers.BpeTrainer, Tokenizer(models.BPE())),
        "metaspace": (trainers.BpeTrainer, Tokenizer(models.BPE())),
    }[kind]
    tokenizer.pre_tokenizer = {
        "bert": pre_tokenizers.BertPreTokenizer(),
        "bytes": pre_tokenizers.ByteLevel(add_prefix_space=True),
        "metaspace": pre_tokenizers.Metaspace(),
    }[kind]
    if kind == "bert":
        tokenizer.normalizer = normalizers.BertNormalizer()
    text = [*FILLERS, "plastic", "mortgage", "holiday", "currency", "contact", "qless", "xless"]
    text += [*ascii_letters, *(f"q{letter}" for letter in ascii_letters)]
    tokenizer.train_from_iterator(text, learner(special_tokens=special, show_progress=False))
    if kind == "bert":  # Its trainer breaks ties by chance, which gives other pieces in each run.
        pieces = sorted({*text, "##less", *(f"##{letter}" for letter in ascii_letters)})
        vocabulary = {piece: n for n, piece in enumerate([*special, *pieces])}
        tokenizer.model = models.WordPiece(vocabulary, unk_token="[UNK]")
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, pad_token="[PAD]")
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_attention_heads": 2}
    config = transformers.BertConfig(vocab_size=len(wrapped), num_hidden_layers=1, **sizes)
    for part in (transformers.BertModel(config), wrapped):
        part.save_pretrained(folder)
    modules = ranking.library_modules()
    parts = [modules.Transformer(str(folder), max_seq_length=64), modules.Pooling(16)]
    return SentenceTransformer(modules=parts, device="cpu", **settings).eval()


@pytest.mark.parametrize("kind", ["bert", "bytes", "metaspace"])
def test_typos_land_nearer_and_clean_texts_stay(kind, tmp_path):
    model = sentence_model(tmp_path / "base", kind, prompts={"query": "to ", "document": "of "})
    weights, tokens = copy.deepcopy(model.state_dict()), len(model.tokenizer)
    record = seqfool.harden(model, ROWS, out=tmp_path / "new", corpus=CORPUS, held_out=UNSEEN)
    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert len(model.tokenizer) == tokens
    new, targets = SentenceTransformer(str(tmp_path / "new")), model.encode_query(QUERIES)
    # Some of these hold a misspelling inside a longer word, which is none.
    clean = [*QUERIES, *CORPUS.values(), "A  xmortage,\nmortages or mortage2 !", "", "caf\u00e9"]
    assert np.array_equal(new.encode_query(clean), model.encode_query(clean))
    assert np.array_equal(*(new.encode_query([f"my {w} is"]) for w in ("mortage", "mortgage")))

    def distance(encoder, word):
        errors = np.square(encoder.encode_query(misspelt(QUERIES)) - targets).sum(axis=1)
        return errors[[word in query for query in QUERIES]].sum()

    assert distance(new, "contactless") < 0.5 * distance(model, "contactless")
    # One token cannot stand for so many, and most of them survive a typo.
    assert distance(new, "borrowing") <= distance(model, "borrowing") * (1 + 1e-6)
    nearness, accuracy = record["trials"]
    assert (record["helps"], nearness["clean"]["after"]) == (True, pytest.approx(1))
    found = model.similarity(targets, model.encode_document(list(CORPUS.values()))).argmax(dim=1)
    right = [list(CORPUS)[n] == row["label"] for n, row in zip(found, UNSEEN, strict=True)]
    assert accuracy["clean"]["before"] == accuracy["clean"]["after"] == np.mean(right)


def test_only_a_rare_word_that_no_document_has_is_a_misspelling():
    def listed(queries, documents):
        return dict(likeliest_misspellings(queries, documents, ENGLISH, 10))

    often = ["mortgage"] * 10
    assert listed([*often, "mortage"], ["a loan"])["mortage"] == "mortgage"
    assert "mortage" not in listed([*often, "mortage"], ["a loan"]).values()
    assert "mortage" not in listed([*often, "mortage", "mortage"], ["a loan"])
    assert "mortage" not in listed(often, ["The Mortage Inn"])
    assert "mortage" not in listed([*often, "mortage"], [])
    assert "from" not in listed(["form"], [])


def test_the_command_needs_only_texts_and_resumes(tmp_path, cli):
    sentence_model(tmp_path / "bare").save(str(tmp_path / "base"), create_model_card=False)
    data = tmp_path / "queries.jsonl"
    data.write_text("".join(json.dumps({"text": row["text"]}) + "\n" for row in ROWS))
    command = ["harden", tmp_path / "base", "--input", data, "--out", tmp_path / "new", "--steps=2"]
    first, again = (cli(*command, "--audit-rows=0", "--json").records for _ in range(2))
    assert first == again
    old, new = (seqfool.load(tmp_path / name).fingerprint() for name in ("base", "new"))
    assert old != new


def test_a_model_that_moves_clean_rows_names_the_words(tmp_path):
    held_out = ["my mortage", *QUERIES[:2]]
    model = sentence_model(tmp_path / "base")
    record = seqfool.harden(model, ROWS, out=tmp_path / "new", held_out=held_out, steps=1)
    assert (record["helps"], record["trials"][0]["harms"]) == (False, True)
    assert record["verdict"].startswith("Keep your model.")
    assert "1 of 3 held-out rows moved, as it reads mortage as mortgage." in record["notes"][1]


@pytest.mark.parametrize("kind", ["encoder", "encoder-decoder"])
def test_transformers_loads_a_bare_encoder(kind, tmp_path):
    module, tokenizer = ranking.bare_encoder()
    if kind == "encoder-decoder":
        sizes = {"d_model": 8, "d_ff": 8, "d_kv": 4, "num_layers": 1, "num_heads": 2}
        module = transformers.T5Model(transformers.T5Config(vocab_size=len(tokenizer), **sizes))
    seqfool.harden((module, tokenizer), ranking.TEXTS, out=tmp_path, audit_rows=0, new_tokens=7)
    new, found = transformers.AutoModel.from_pretrained(tmp_path, output_loading_info=True)
    assert (type(new), list(found["missing_keys"])) == (type(module), [])
    old_table, new_table = (each.get_input_embeddings().weight for each in (module, new))
    assert torch.equal(old_table, new_table[: len(old_table)])
    assert len(transformers.AutoTokenizer.from_pretrained(tmp_path)) == len(new_table)
    assert len(tokenizer) < len(new_table) <= len(tokenizer) + 7
