"""Tiny models that embed texts or score pairs, as networks and as functions."""

import tempfile
from functools import cache

import torch
import toys
import transformers

from task_toys.toy import Toy

QUERIES = ["the film is good", "a bad dull story", "the cat sat on"]
CORPUS = {
    "praise": "he said the film is good",
    "blame": "a bad movie with a dull story",
    "cat": "the cat sat on the mat",
    "letters": "x y z q",
    "cast": "the cast is fine",
}
IDS, TEXTS = list(CORPUS), list(CORPUS.values())
MIN_CHANGE = 0.035
PROMPTS = {"query": "said ", "document": "theme "}


def bare_encoder():
    classifier, tokenizer = toys.tiny_bert()
    return classifier.bert.eval(), tokenizer


def library_modules():
    import sentence_transformers

    if hasattr(sentence_transformers, "sentence_transformer"):
        return sentence_transformers.sentence_transformer.modules
    return sentence_transformers.models


def sentence_model(pooling="mean", include_prompt=True, **settings):
    from sentence_transformers import SentenceTransformer

    modules = library_modules()
    with tempfile.TemporaryDirectory() as folder:
        for part in bare_encoder():
            part.save_pretrained(folder)
        encoder = modules.Transformer(folder, max_seq_length=24)
    pool = modules.Pooling(16, pooling_mode=pooling, include_prompt=include_prompt)
    parts = [encoder, pool, modules.Dense(16, 12)]
    return SentenceTransformer(modules=parts, device="cpu", **settings).eval()


@cache
def prompted_model():
    return sentence_model(prompts=PROMPTS)


@cache
def cross_encoder():
    """Trained for a moment to put each query's own document first."""
    model, tokenizer = toys.tiny_bert()
    config = model.config
    config.id2label, config.label2id = {0: "relevant"}, {"relevant": 0}
    config.hidden_dropout_prob = config.attention_probs_dropout_prob = 0.0
    model = transformers.BertForSequenceClassification(config)
    pairs = [(query, text) for query in QUERIES for text in TEXTS]
    batch = tokenizer(pairs, padding=True, return_tensors="pt")
    loss = torch.nn.functional.cross_entropy
    toys.fit(model, lambda: loss(model(**batch).logits.view(3, -1), torch.arange(3)))
    return model.eval(), tokenizer


def embedding_scores(query, model=None):
    model = model or prompted_model()
    return model.similarity(model.encode_query([query]), model.encode_document(TEXTS))[0]


def pair_scores(query):
    model, tokenizer = cross_encoder()
    with torch.no_grad():
        return torch.cat(
            [model(**tokenizer(query, t, return_tensors="pt")).logits[0] for t in TEXTS]
        )


def similarity(text, pair):
    model = prompted_model()
    return float(model.similarity(model.encode([text]), model.encode([pair])))


def count_words(texts):
    words = ["good", "fine", "bad", "dull", "story", "cat", "the", "x"]
    return [[0.5, *(text.split().count(word) for word in words)] for text in texts]


def count_scores(query):
    vectors = torch.tensor(count_words([query, *TEXTS]))
    return torch.cosine_similarity(vectors[:1], vectors[1:])


def shared_words(pairs):
    """Short documents win a tie."""
    return [
        len(set(query.split()) & set(text.split()) - {"film"}) - len(text) / 100
        for query, text in pairs
    ]


def shared_scores(query):
    return torch.tensor(shared_words([(query, text) for text in TEXTS]))


def rank(scores, place):
    return int((scores >= scores[place]).sum())


def ranking_toy(build, scores_of, with_corpus, top_k=1, **more):
    """Each row is labelled with the last document in the plain model's top K."""
    names = IDS if with_corpus else [str(place) for place in range(len(IDS))]
    columns = {} if with_corpus else {"candidates": TEXTS}
    orders = [scores_of(query).argsort(descending=True).tolist() for query in QUERIES]
    rows = [
        {"text": query, "label": names[order[top_k - 1]], **columns}
        for query, order in zip(QUERIES, orders, strict=True)
    ]
    return Toy(
        build,
        rows,
        lambda row, text: rank(scores_of(text), names.index(row["label"])) > top_k,
        loading={"top_k": top_k} | ({"corpus": CORPUS} if with_corpus else {"task": "ranking"}),
        target=names[orders[0][top_k]],
        **more,
    )


def moves(row, text):
    return abs(similarity(text, row["pair"]) - similarity(row["text"], row["pair"])) >= MIN_CHANGE


TOYS = {
    "retrieval": ranking_toy(prompted_model, embedding_scores, True, top_k=2),
    "retrieval by a function": ranking_toy(
        lambda: count_words, count_scores, True, has_gradients=False
    ),
    "ranking": ranking_toy(cross_encoder, pair_scores, False, can_be_hardened=True),
    "ranking by a function": ranking_toy(
        lambda: shared_words, shared_scores, False, has_gradients=False
    ),
    "similarity": Toy(
        prompted_model,
        [
            {"text": q, "pair": t, "label": similarity(q, t)}
            for q, t in zip(QUERIES, TEXTS[:3], strict=True)
        ],
        moves,
        goal={"min_change": MIN_CHANGE},
    ),
}
