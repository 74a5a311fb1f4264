"""Retrieval, re-ranking and similarity, against sentence-transformers and brute force."""

import itertools
import json

import pytest
import torch
import toys
import transformers
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from task_toys import ranking as toy
from task_toys.ranking import CORPUS, IDS, PROMPTS, QUERIES, TEXTS

import seqfool
from seqfool import InputError
from seqfool.core.example import Example
from seqfool.core.model import full_fingerprint, gradients_of, input_of
from seqfool.models.uses import corpus as corpus_module
from seqfool.models.uses.embedder import cache_folder

QUERY = QUERIES[0]


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


@pytest.fixture
def folder(tmp_path):
    toy.prompted_model().save(str(tmp_path / "model"), create_model_card=False)
    return tmp_path / "model"


def scores_by(model, row=QUERY, ids=IDS, **options):
    (prediction,) = seqfool.predict(model, row, **options)
    scores = {each["answer"]: each["score"] for each in prediction.top}
    assert prediction.value == sorted(scores, key=lambda name: -scores[name])
    return [scores[name] for name in ids]


def close_to(scores):
    return pytest.approx(scores.tolist(), abs=1e-4)


def attack_words(rows, **options):
    options = {"corpus": CORPUS, "method": "exhaustive", "edits": "delete"} | options
    return list(seqfool.attack(toy.count_words, rows, **options))


@pytest.mark.parametrize(
    "settings",
    [
        {"pooling": "cls", "similarity_fn_name": "dot"},
        {"pooling": "max", "similarity_fn_name": "euclidean", "truncate_dim": 6},
        {"include_prompt": False, "similarity_fn_name": "manhattan", "prompts": PROMPTS},
    ],
)
def test_scores_and_gradients_are_those_of_the_models_own_settings(settings):
    plain = toy.sentence_model(**settings)
    expected = toy.embedding_scores(QUERY, plain)
    model = seqfool.load(plain, corpus=CORPUS)
    assert scores_by(model) == close_to(expected)
    strings = input_of(model, Example(0, QUERY))
    tokens = gradients_of(model).tokenise(strings)
    vectors = gradients_of(model).vectors(tokens.ids).requires_grad_()
    logits = gradients_of(model).forced_logits(tokens, vectors, model.reply(strings).answer)
    assert logits[0].tolist() == close_to(expected.sort(descending=True).values)
    assert torch.autograd.grad(logits[0, 0], vectors)[0].any()
    assert [QUERY[p.start : p.end] for p in tokens.places if p] == QUERY.split()


def test_a_folder_an_object_and_its_method_agree(folder):
    expected = close_to(toy.embedding_scores(QUERY))
    for model in (folder, toy.prompted_model(), toy.prompted_model().encode):
        assert scores_by(model, corpus=CORPUS) == expected
    assert "query prompt 'said '" in seqfool.load(folder, corpus=CORPUS).output_type


def test_a_bare_encoder_is_mean_pooled_and_says_so(tmp_path):
    encoder, tokenizer = toy.bare_encoder()
    for part in (encoder, tokenizer):
        part.save_pretrained(tmp_path / "bare")
    pipeline = transformers.pipeline("feature-extraction", encoder, tokenizer=tokenizer)
    vectors = torch.stack([torch.tensor(pipeline(text)[0]).mean(0) for text in [QUERY, *TEXTS]])
    for given in ((encoder, tokenizer), pipeline, tmp_path / "bare"):
        model = seqfool.load(given, corpus=CORPUS)
        assert scores_by(model) == close_to(torch.cosine_similarity(vectors[:1], vectors[1:]))
        assert "assumed" in model.output_type
    assert seqfool.attack(model, QUERY, method="hotflip")[0].status == "success"


def test_the_encoder_of_t5_has_gradients():
    whole, tokenizer = toys.tiny_t5()
    encoder = transformers.T5EncoderModel(whole.config)
    (result,) = seqfool.attack((encoder, tokenizer), QUERY, corpus=CORPUS, method="hotflip")
    assert (result.status, result.gradients > 0) == ("success", True)


def test_static_embeddings_are_searched_without_gradients(tmp_path):
    torch.manual_seed(0)
    static = toy.library_modules().StaticEmbedding(toy.bare_encoder()[1], embedding_dim=8)
    plain = SentenceTransformer(modules=[static], device="cpu")
    plain.save(str(tmp_path / "static"), create_model_card=False)
    model = seqfool.load(tmp_path / "static", corpus=CORPUS)
    assert scores_by(model) == close_to(toy.embedding_scores(QUERY, plain))
    assert seqfool.attack(model, QUERY)[0].status == "success"


def test_the_users_object_is_left_as_it_was():
    plain = toy.sentence_model().train()
    settings = plain.tokenizer.backend_tokenizer.to_str()
    assert seqfool.attack(plain, QUERY, corpus=CORPUS, max_queries=20)[0].gradients
    assert all(part.training for part in plain.modules())
    assert all(weight.requires_grad and weight.grad is None for weight in plain.parameters())
    assert plain.tokenizer.backend_tokenizer.to_str() == settings


def test_the_window_counts_the_prompt():
    (prediction,) = seqfool.predict(toy.prompted_model(), "cat " * 30, corpus=CORPUS)
    # Of 24 tokens, two are special and one is the prompt.
    assert f"characters 0 to {21 * 4 - 1} " in prediction.notes[0]


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("modules.json", lambda found: found[1].update(type="own_code.Pooling")),
        ("modules.json", lambda found: found[1].update(type="sentence_transformers.models.Router")),
        ("modules.json", lambda found: found[1].update(path="../elsewhere")),
        ("2_Dense/config.json", lambda found: found.update(activation_function="own_code.Act")),
        ("sentence_bert_config.json", lambda f: f.update(model_args={"weights_only": False})),
        ("config_sentence_transformers.json", lambda f: f.update(model_type="SparseEncoder")),
    ],
)
def test_files_that_name_code_are_refused(folder, monkeypatch, file, change):
    (folder / "own_code.py").write_text(f"open({str(folder / 'ran')!r}, 'w').close()")
    monkeypatch.syspath_prepend(folder)
    content = json.loads((folder / file).read_text())
    change(content)
    (folder / file).write_text(json.dumps(content))
    with pytest.raises(InputError, match="does not load"):
        seqfool.load(folder, corpus=CORPUS)
    assert not (folder / "ran").exists()


class MakesAFile:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return open, (self.path, "w")


@pytest.mark.parametrize("part", ["", "2_Dense"])
def test_a_pickle_may_hold_only_tensors(folder, part):
    weights = {k: v.clone() for k, v in load_file(folder / part / "model.safetensors").items()}
    (folder / part / "model.safetensors").unlink()
    torch.save(weights, folder / part / "pytorch_model.bin")
    assert scores_by(folder, corpus=CORPUS) == close_to(toy.embedding_scores(QUERY))
    torch.save(weights | {"more": MakesAFile(folder / "ran")}, folder / part / "pytorch_model.bin")
    with pytest.raises(InputError, match="pickle"):
        seqfool.load(folder, corpus=CORPUS)
    assert not (folder / "ran").exists()


def test_missing_weights_are_an_error(folder):
    weights = load_file(folder / "model.safetensors")
    kept = {name: each.clone() for name, each in weights.items() if "layer.1." not in name}
    save_file(kept, folder / "model.safetensors", {"format": "pt"})
    with pytest.raises(InputError, match="lacks 16 of its weights"):
        seqfool.load(folder, corpus=CORPUS)


def test_an_embedding_model_needs_a_corpus_or_a_pair():
    plain = toy.prompted_model()
    for model in (plain, seqfool.load(plain)):
        for rows in (QUERIES, [{"text": QUERY}]):
            with pytest.raises(InputError, match="Give --corpus"):
                seqfool.attack(model, rows)
        (prediction,) = seqfool.predict(model, QUERY, pair=TEXTS[0])
        assert prediction.value == pytest.approx(toy.similarity(QUERY, TEXTS[0]), abs=1e-6)


def test_a_corpus_may_take_many_forms(tmp_path):
    rows = [{"id": name, "text": text} for name, text in CORPUS.items()]
    (tmp_path / "c.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "c.csv").write_text("_id,text\n" + "\n".join(map(",".join, CORPUS.items())))
    (tmp_path / "c.txt").write_text("\n".join(TEXTS))
    expected = close_to(toy.count_scores(QUERY))
    for corpus in (rows, list(CORPUS.items()), tmp_path / "c.jsonl", str(tmp_path / "c.csv")):
        assert scores_by(toy.count_words, corpus=corpus) == expected
    for corpus in (TEXTS, tmp_path / "c.txt"):
        assert scores_by(toy.count_words, ids="01234", corpus=corpus) == expected


def test_a_squad_file_is_its_own_corpus(folder, tmp_path, cli):
    def asked(text):
        return {"id": text, "question": text, "answers": [{"text": "a", "answer_start": 0}]}

    paragraphs = [{"context": text, "qas": [asked(text), asked(QUERY)]} for text in TEXTS]
    file = tmp_path / "squad.json"
    file.write_text(json.dumps({"data": [{"paragraphs": paragraphs}]}))
    options = ["--corpus", file, "--input", file, "--max-queries", 20, "--out", tmp_path / "run"]
    assert cli("attack", folder, *options).status == 0
    run = seqfool.load_run(tmp_path / "run")
    assert [result.expected for result in run] == [[str(n // 2)] for n in range(10)]
    for result in run:
        assert result.correct == (int(toy.embedding_scores(result.text).argmax()) == result.id // 2)
        assert all(edit.field == "text" for edit in result.edits)
    (cell,) = seqfool.transfer(tmp_path / "run", folder)
    assert cell["transferred"] == cell["successes"] > 0


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"corpus": []}, "is empty"),
        ({"corpus": "no-such-file.csv"}, "Cannot read the corpus"),
        ({"corpus": [("a", "one"), ("a", "two")]}, "Two documents have the id 'a'"),
        ({"corpus": map(str, itertools.count())}, "more than 50 documents"),
        ({"top_k": 5}, "nothing could break"),
        ({"target": "nowhere"}, "'nowhere' names none"),
        ({"template": "find {text}"}, "--template is for"),
    ],
)
def test_a_bad_job_is_refused(options, message, monkeypatch):
    monkeypatch.setattr(corpus_module, "MOST_DOCUMENTS", 50)
    with pytest.raises(InputError, match=message):
        attack_words([QUERY], **options)


def test_a_row_that_cannot_be_tested_is_an_error():
    rows = [
        {"text": QUERY, "label": "nowhere"},
        {"text": QUERY, "label": IDS},
        {"text": QUERY, "pair": "not in the corpus"},
        {"text": QUERY, "candidates": ["praise"]},
        {"text": QUERY, "candidates": ["praise", "nowhere"]},
        {"text": QUERY, "candidates": "praise or blame"},
    ]
    errors = ["names none", "no edit could", "pair", "nothing could", "no id", "must be a list"]
    for result, error in zip(attack_words(rows), errors, strict=True):
        assert result.status == "error"
        assert error in result.error


def test_a_copy_is_right_too_but_a_wrong_documents_copy_takes_a_place():
    corpus = {"first": "good", "second": "good", "other": "the", "again": "the", "cat": "cat"}
    (copied,) = attack_words([{"text": "good good good", "label": "second"}], corpus=corpus)
    assert (copied.status, copied.expected) == ("robust", ["first", "second"])
    (pushed,) = attack_words(
        [{"text": "the the cat cat cat", "label": "cat"}], corpus=corpus, top_k=2
    )
    assert pushed.status == "success"
    assert (pushed.adversarial_value[:3], pushed.measures["rank_after"]) == (
        ["other", "again", "cat"],
        3,
    )


def test_a_certificate_is_about_the_labelled_document_and_not_the_best():
    rows = [{"text": "good good good cat", "label": label} for label in ("best", "second")]
    corpus = {"best": "good", "second": "cat", "third": "nothing"}
    certificates = seqfool.certify(toy.count_words, rows, corpus=corpus, top_k=2, edits="delete")
    assert [(c["correct"], c["certified"]) for c in certificates] == [(True, True), (True, False)]


def test_a_tie_is_lost_even_by_the_first_document():
    (result,) = attack_words(["good"], corpus=["good", "bad"])
    assert (result.status, result.measures["rank_after"]) == ("success", 2)


def test_evaluate_gives_accuracy_recall_and_mrr():
    order = [IDS[place] for place in toy.count_scores(QUERY).argsort(descending=True)]
    labels = [order[0], json.dumps([order[1], order[3]]), order[2]]
    rows = [{"text": QUERY, "label": label} for label in labels]
    scores = seqfool.evaluate(toy.count_words, rows, corpus=CORPUS, top_k=2)
    expected = {"accuracy": 2 / 3, "recall": 1.5 / 3, "mrr": (1 + 1 / 2 + 1 / 3) / 3}
    assert scores == pytest.approx(expected | {"rows": 3, "errors": 0})


class Counting:
    def __init__(self, sign=1):
        self.documents, self.sign = 0, sign

    def __call__(self, texts):
        self.documents += sum(text in TEXTS for text in texts)
        signs = [self.sign if text in TEXTS else 1 for text in texts]
        return torch.tensor(toy.count_words(texts)) * torch.tensor(signs)[:, None]


def test_a_corpus_is_embedded_once_and_a_bad_cache_is_made_anew():
    def documents_embedded(sign=1):
        function = Counting(sign)
        assert scores_by(function, corpus=CORPUS) == close_to(sign * toy.count_scores(QUERY))
        return function.documents

    assert [documents_embedded(), documents_embedded()] == [5, 2]
    (file,) = cache_folder().iterdir()
    whole = file.read_bytes()
    middle = len(whole) - 32 - 3 * 9 * 4  # In the third of five vectors.
    for damaged in (b"", whole[:-9], whole[:middle] + b"\1\2\3\4" + whole[middle + 4 :]):
        file.write_bytes(damaged)
        assert [documents_embedded(), documents_embedded()] == [5, 2]
    assert documents_embedded(sign=-1) == 2 + 5


def test_an_unwritable_cache_is_no_error(tmp_path, caplog):
    (tmp_path / "cache").write_text("A file, where the folder would be.")
    assert scores_by(toy.count_words, corpus=CORPUS) == close_to(toy.count_scores(QUERY))
    assert "not cached" in caplog.text


def test_the_fingerprint_follows_the_documents_and_the_prompts():
    def identity(corpus=CORPUS, **settings):
        return full_fingerprint(seqfool.load(toy.sentence_model(**settings), corpus=corpus))

    others = [
        identity(CORPUS | {"cat": "a cat"}),
        identity(prompts=PROMPTS),
        identity(pooling="cls"),
    ]
    assert identity() == identity(list(CORPUS.items()))
    assert len({identity(), *others}) == 4


def test_a_cross_encoder_ranks_texts_ids_or_a_small_corpus(tmp_path):
    for part in toy.cross_encoder():
        part.save_pretrained(tmp_path / "cross")
    expected = close_to(toy.pair_scores(QUERY))
    for model in (tmp_path / "cross", CrossEncoder(str(tmp_path / "cross"))):
        assert scores_by(model, {"text": QUERY, "candidates": TEXTS}, "01234") == expected
        assert scores_by(model, {"text": QUERY, "candidates": IDS[::-1]}, corpus=CORPUS) == expected
        assert scores_by(model, corpus=CORPUS) == expected
        assert seqfool.load(model).output_type == "one logit: above 0 is relevant"
    with pytest.raises(InputError, match="201 are too many"):
        seqfool.attack(model, QUERIES, corpus=[f"text {n}" for n in range(201)])


@pytest.mark.parametrize(
    "settings", [{"max_length": 9}, {"prompts": PROMPTS, "default_prompt_name": "query"}]
)
def test_a_cross_encoder_object_keeps_its_settings(tmp_path, settings):
    for part in toy.cross_encoder():
        part.save_pretrained(tmp_path / "cross")
    plain = CrossEncoder(str(tmp_path / "cross"), activation_fn=torch.nn.Identity(), **settings)
    expected = plain.predict([(QUERY, text) for text in TEXTS])
    assert expected.tolist() != close_to(toy.pair_scores(QUERY))
    assert scores_by(plain, corpus=CORPUS) == close_to(expected)


def test_a_candidate_is_named_by_its_number_its_id_or_its_text():
    rows = [{"text": QUERY, "candidates": IDS, "label": own} for own in (2, "cat", CORPUS["cat"])]
    run = seqfool.attack(toy.shared_words, rows, task="ranking", corpus=CORPUS)
    assert [result.expected for result in run] == [["cat"]] * 3


def test_an_embedding_model_ranks_a_rows_candidates():
    model, row = seqfool.load(toy.prompted_model()), {"text": QUERY, "candidates": TEXTS}
    assert scores_by(model, row, "01234") == close_to(toy.embedding_scores(QUERY))
    assert seqfool.attack(model, row, method="hotflip")[0].status == "success"


def test_a_cross_encoders_gradient_reads_only_the_nearest_negatives():
    model = seqfool.load(toy.cross_encoder(), corpus=CORPUS)
    strings = input_of(model, Example(0, QUERY))
    answer, tokens, rows = model.reply(strings).answer, model.tokenise(strings), []
    with model.module.register_forward_hook(lambda _m, _i, output: rows.extend(output.logits)):
        logits = model.forced_logits(tokens, model.vectors(tokens.ids), answer)
    assert logits[0].tolist() == close_to(toy.pair_scores(QUERY).topk(3).values)
    assert len(rows) == 3


@pytest.mark.parametrize("name", ["retrieval", "ranking"])
def test_ratings_of_a_batch_agree_with_the_plain_model(name):
    own, scores_of = toy.TOYS[name], toy.pair_scores if name == "ranking" else toy.embedding_scores
    model, texts = own.model, sorted(toys.one_edit_away(QUERY))[::30]
    row = next(seqfool.read([own.rows[0]]))
    inputs = [input_of(model, row).with_field("text", text) for text in texts]
    answer = model.reply(input_of(model, row)).answer
    margins = model.rate(inputs, [answer] * len(inputs)).margins[:, 0]
    ranks = [toy.rank(scores_of(text), answer.places[0]) for text in texts]
    assert (margins > 0).tolist() == [rank <= model.task.top_k for rank in ranks]


def test_hardening_teaches_a_cross_encoder_its_labels(tmp_path):
    rows = [{"text": query, "candidates": TEXTS, "label": 3} for query in QUERIES]
    options = {"method": "none", "steps": 30, "learning_rate": 1e-2, "audit_rows": 1}
    assert seqfool.evaluate(toy.cross_encoder(), rows)["accuracy"] == 0
    seqfool.harden(toy.cross_encoder(), rows, out=tmp_path / "hard", **options)
    assert seqfool.evaluate(tmp_path / "hard", rows)["accuracy"] >= 2 / 3


@pytest.mark.parametrize(
    ("function", "task"),
    [
        (lambda texts: ["label"] * len(texts), "retrieval"),
        (lambda ps: [[1, 2]] * len(ps), "ranking"),
    ],
)
def test_a_function_that_gives_something_else_stops_the_job(function, task):
    with pytest.raises(InputError, match="gave"):
        seqfool.attack(function, QUERIES, task=task, corpus=CORPUS)


@pytest.mark.hub
def test_a_real_retriever_is_broken_by_its_own_librarys_account():
    name, corpus = "sentence-transformers/all-MiniLM-L6-v2", ["Bake the bread.", "Brake the car."]
    (result,) = seqfool.attack(name, "how to bake", corpus=corpus, device="cpu")
    plain = SentenceTransformer(name, device="cpu")
    scores = plain.similarity(plain.encode([result.text, result.adversarial]), plain.encode(corpus))
    assert scores.argmax(dim=1).tolist() == [0, 1]
    assert [each["score"] for each in result.top] == close_to(scores[0])


def test_the_line_about_a_corpus_names_its_ids(tmp_path, caplog):
    (tmp_path / "docs.csv").write_text("id,text,year\na,one text,1\nb,another,2\n")
    with caplog.at_level("INFO"):
        seqfool.load(lambda text: [1.0, len(text)], corpus=tmp_path / "docs.csv")
    assert "text from 'text', ids from 'id'; other columns: 'year'." in caplog.text
