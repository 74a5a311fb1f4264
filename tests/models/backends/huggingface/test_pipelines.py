"""A pipeline's own settings are followed, as the pipeline's own answers show."""

import copy

import architectures
import pytest
import toys
import transformers
from task_toys import prompted
from task_toys.prompted import CHAT, SYSTEM, TEMPLATE, TEXTS

import seqfool
from seqfool.core.example import Example
from seqfool.core.model import full_fingerprint, input_of

TYPOS = ["the film is god", "thefilm is good", "a bad dul story", "is good a"]
CAUSAL = {
    "length": {"max_new_tokens": 5},
    "total length": {"max_length": 9},
    "prefix": {"max_new_tokens": 5, "prefix": "a bad dull story . "},
    "prefix and total length": {"max_length": 9, "prefix": "a bad "},
    "beams": {"max_new_tokens": 6, "num_beams": 3, "length_penalty": 2.0},
    "penalty": {"max_new_tokens": 6, "repetition_penalty": 30.0},
    "stop": {"max_new_tokens": 12, "stop_sequence": " the"},
}
IS_VERSION_4 = transformers.__version__.startswith("4.")
if not IS_VERSION_4:
    CONFIG = transformers.GenerationConfig(
        max_new_tokens=6, no_repeat_ngram_size=1, do_sample=False
    )
    CAUSAL["config"] = {"generation_config": CONFIG}


class Rewriting(transformers.Pipeline):
    """transformers 5 has no pipeline for encoder-decoders, so its users write one like this."""

    def _sanitize_parameters(self, **settings):
        return {}, settings, {}

    def preprocess(self, text):
        return self.tokenizer(text, return_tensors="pt", return_token_type_ids=False)

    def _forward(self, inputs, **settings):
        return self.model.generate(**inputs, **settings)

    def postprocess(self, written):
        return [{"text": self.tokenizer.decode(written[0], skip_special_tokens=True)}]


@pytest.fixture(scope="module")
def gpt():
    module, tokenizer = toys.tiny_gpt()
    return module.eval(), tokenizer


def generating(pair, **settings):
    module, tokenizer = copy.deepcopy(pair)
    if "generation_config" not in settings:
        settings = {"do_sample": False, **settings}
    return transformers.pipeline(
        "text-generation", module, tokenizer=tokenizer, device="cpu", **settings
    )


def replying(model):
    return seqfool.load(model, task="seq2seq")


def written_by(pipeline, text):
    new_only = {"return_full_text": False} if pipeline.task == "text-generation" else {}
    (output,) = pipeline(text, **new_only)[0].values()
    return output.strip()


def assert_read_as_it_writes(pipeline):
    model, texts = replying(pipeline), [*TEXTS, *TYPOS]
    wanted = [written_by(pipeline, text) for text in texts]
    assert toys.outputs(model, texts) == wanted
    batch = model.predict([input_of(model, Example(0, text)) for text in texts])
    assert [each.output for each in batch] == wanted
    text, options = TEXTS[0], {"method": "exhaustive", "edits": "delete", "any_change": True}
    for at in (1, 3, 10, 14):
        (result,) = seqfool.attack(model, text, position=at, **options)
        edited = written_by(pipeline, text[:at] + text[at + 1 :])
        assert result.status == ("robust" if edited == wanted[0] else "success")


@pytest.mark.parametrize("name", CAUSAL)
def test_a_causal_pipeline_is_read_as_it_writes(gpt, name):
    assert_read_as_it_writes(generating(gpt, **CAUSAL[name]))


@pytest.mark.parametrize(
    "settings",
    [{"max_new_tokens": 12}, {"max_length": 13}, {"num_beams": 3, "min_length": 8}],
    ids=str,
)
def test_a_pipeline_of_ones_own_is_read_as_it_writes(settings):
    module, tokenizer = copy.deepcopy(prompted.t5())
    assert_read_as_it_writes(Rewriting(module, tokenizer, device="cpu", **settings))


@pytest.mark.parametrize("task", ["text2text-generation", "summarization", "translation_en_to_de"])
def test_the_encoder_decoder_pipelines_of_transformers_4(task):
    if not IS_VERSION_4:
        pytest.skip("Only transformers 4 has these pipelines.")
    module, tokenizer = copy.deepcopy(prompted.t5())
    module.config.task_specific_params = {task: {"prefix": "he said ", "min_length": 7}}
    assert_read_as_it_writes(
        transformers.pipeline(task, module, tokenizer=tokenizer, device="cpu", max_new_tokens=9)
    )


def test_a_longer_prompt_shortens_a_reply_under_max_length(gpt):
    """Every step's likeliest token stays the same, so scores alone would call this robust."""
    pipeline = generating(gpt, max_length=12)
    model, text = replying(pipeline), TEXTS[1]
    clean = written_by(pipeline, text)
    outputs = {
        typo: written_by(pipeline, typo) for typo in sorted(toys.one_edit_away(text, "e"))[::3]
    }
    cut = [typo for typo, output in outputs.items() if output != clean and clean.startswith(output)]
    assert cut
    answer = model.reply(input_of(model, Example(0, text))).answer
    ratings = model.rate([input_of(model, Example(0, typo)) for typo in cut], [answer] * len(cut))
    assert (ratings.margins.min(axis=1) <= 0).all()


@pytest.mark.parametrize("settings", [{"max_new_tokens": 2}, {"max_length": 4}], ids=str)
def test_a_reply_that_a_pipeline_cuts_off_is_no_answer(settings):
    rewriting = Rewriting(*copy.deepcopy(prompted.t5()), device="cpu", **settings)
    chatting = seqfool.load(generating(prompted.chat_llama(), max_new_tokens=2), **CHAT)
    for model in (rewriting, chatting):
        assert "Raise --max-new-tokens" in seqfool.predict(model, TEXTS[:1])[0].error


def test_a_chat_does_not_keep_the_prefix():
    pipeline = generating(prompted.chat_llama(), max_new_tokens=9, prefix="a bad dull story ")
    turns = [
        {"role": "system", "content": SYSTEM},
        {"role": "user", "content": TEMPLATE.format(text=TEXTS[0])},
    ]
    assert toys.outputs(pipeline, TEXTS[:1], **CHAT) == [written_by(pipeline, turns)]


def test_options_take_the_place_of_a_pipelines_settings(gpt):
    pipeline = generating(gpt, max_length=20, prefix="a bad ")
    wanted = written_by(generating(gpt, max_new_tokens=2, prefix="he said "), TEXTS[0])
    assert toys.outputs(pipeline, TEXTS[:1], max_new_tokens=2, prefix="he said ") == [wanted]


def test_the_next_word_is_read_unless_a_reply_is_asked_for(gpt):
    plain = seqfool.load(gpt)
    with_settings = seqfool.load(generating(gpt, max_new_tokens=5, num_beams=2))
    assert "--task seq2seq" in with_settings.output_type
    for model in (seqfool.load(generating(gpt)), with_settings):
        assert toys.outputs(model, TEXTS) == toys.outputs(plain, TEXTS)
        assert full_fingerprint(model) == full_fingerprint(plain)
    whole = written_by(generating(gpt, max_new_tokens=32), TEXTS[0])
    assert toys.outputs(generating(gpt), TEXTS[:1], task="seq2seq") == [whole]


def test_other_settings_make_another_model(gpt):
    identities = {full_fingerprint(replying(generating(gpt, **each))) for each in CAUSAL.values()}
    assert len(identities) == len(CAUSAL)


@pytest.mark.parametrize("name", ["prefix", "beams", "penalty", "stop"])
def test_these_settings_do_change_what_is_written(gpt, name):
    length = CAUSAL[name]["max_new_tokens"]
    own, plain = generating(gpt, **CAUSAL[name]), generating(gpt, max_new_tokens=length)
    assert any(written_by(own, text) != written_by(plain, text) for text in TEXTS + TYPOS)


def test_sampling_is_left_out_and_said_to_be(gpt, caplog):
    model = replying(generating(gpt, max_new_tokens=5, do_sample=True, temperature=9.0))
    assert "holds for do_sample=False" in caplog.text
    assert model.output_type.endswith("though the pipeline samples")
    greedy = generating(gpt, max_new_tokens=5)
    assert toys.outputs(model, TEXTS) == [written_by(greedy, text) for text in TEXTS]


def test_what_cannot_be_followed_is_refused(gpt):
    class Shouting(Rewriting):
        def preprocess(self, text):
            return super().preprocess(f"{text} !")

    with pytest.raises(seqfool.InputError, match="changes a text"):
        seqfool.load(Shouting(*prompted.t5(), device="cpu"))
    with pytest.raises(seqfool.InputError, match="has its own prefix_allowed_tokens_fn"):
        seqfool.load(generating(gpt, prefix_allowed_tokens_fn=lambda _row, _ids: [5]))
    with_tools = generating(prompted.chat_llama(), tokenizer_encode_kwargs={"verbose": False})
    with pytest.raises(seqfool.InputError, match="gives its chat template"):
        seqfool.load(with_tools, **CHAT)


def test_a_hardened_copy_keeps_the_settings(gpt, tmp_path):
    settings = {"max_new_tokens": 4, "num_beams": 2, "prefix": "a bad "}
    rows = [{"text": text, "reference": "the film"} for text in TEXTS]
    pipeline = generating(gpt, **settings)
    seqfool.harden(pipeline, rows, out=tmp_path, task="seq2seq", steps=1, audit_rows=0)
    module = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    hardened = generating((module, gpt[1]), **settings)
    assert toys.outputs(replying(tmp_path), TEXTS) == [written_by(hardened, text) for text in TEXTS]
    assert not hasattr(pipeline.model.config, "seqfool_generation")


LONG = "the cat sat on the mat while we were watching a bad movie with a dull story"
DEBERTA = {**architectures.SIZES, "pooler_hidden_size": 16, "relative_attention": True}


def classifying(pair, kind=None, **settings):
    module, tokenizer = pair
    return transformers.pipeline(
        "text-classification", module.eval(), tokenizer=tokenizer, device="cpu",
        pipeline_class=kind, top_k=None, **settings,
    )  # fmt: skip


def assert_scored_as_by(pipeline, model, text, pair=None):
    (own,) = pipeline([{"text": text, "text_pair": pair}])
    (found,) = seqfool.predict(model, text, pair=pair)
    assert {each["answer"]: each["probability"] for each in found.top} == pytest.approx(
        {each["label"]: each["score"] for each in own}, abs=1e-5
    )
    return found


@pytest.mark.parametrize(
    "settings",
    [
        {"truncation": True, "max_length": 4},
        {"truncation": True, "max_length": 12, "padding": "max_length"},
        {"truncation": "only_first", "max_length": 12},
        {"truncation": True},
        {},
    ],
    ids=str,
)
def test_a_classifier_reads_as_much_as_its_pipeline(settings):
    module, tokenizer = toys.tiny_bert()
    tokenizer.model_max_length = 8
    pipeline = classifying((module, tokenizer), **settings)
    found = assert_scored_as_by(pipeline, pipeline, LONG)
    assert bool(found.notes) == bool(settings)
    assert_scored_as_by(pipeline, pipeline, LONG, pair="he said the theme of the film")
    assert tokenizer.model_max_length == 8


def test_a_hardened_classifier_keeps_its_pipelines_length(tmp_path):
    pipeline = classifying(toys.tiny_bert(), truncation=True, max_length=4)
    assert full_fingerprint(seqfool.load(pipeline)) != full_fingerprint(
        seqfool.load(toys.tiny_bert())
    )
    rows = [{"text": text, "label": "good"} for text in TEXTS]
    seqfool.harden(pipeline, rows, out=tmp_path, steps=1, audit_rows=0)
    assert "characters 0 to 7 " in seqfool.predict(tmp_path, LONG)[0].notes[0]


def test_a_classifiers_pipeline_that_cannot_be_followed_is_refused():
    class Strict(transformers.TextClassificationPipeline):
        def postprocess(self, outputs, **settings):
            return {"label": "bad"}

    with pytest.raises(seqfool.InputError, match="its own `postprocess`"):
        seqfool.load(classifying(toys.tiny_bert(), Strict))
    with pytest.raises(seqfool.InputError, match="changes a text or its tokens"):
        seqfool.load(classifying(toys.tiny_bert(), add_special_tokens=False))


def test_a_generators_pipeline_that_cuts_its_prompt_is_followed_or_refused(gpt):
    class Cutting(Rewriting):
        def preprocess(self, text):
            cut = {"truncation": True, "max_length": 6, "return_token_type_ids": False}
            return self.tokenizer(text, return_tensors="pt", **cut)

    pipeline, text = Cutting(*prompted.t5(), device="cpu"), f"{TEXTS[0]} {TEXTS[1] * 3}"
    (found,) = seqfool.predict(pipeline, text)
    assert found.output == written_by(pipeline, text)
    assert f"characters 0 to {len(TEXTS[0]) + 2} " in found.notes[0]
    with pytest.raises(seqfool.InputError, match="cuts the end off"):
        seqfool.load(generating(gpt, tokenizer_encode_kwargs={"truncation": True, "max_length": 9}))


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("DebertaV2ForSequenceClassification", DEBERTA | {"position_biased_input": False}),
        ("ModernBertForSequenceClassification", None),
    ],
)
def test_relative_positions_put_no_end_to_a_text(name, settings):
    pair = architectures.build(name, settings)
    assert len(LONG) > architectures.POSITIONS
    for model in (classifying(pair), pair):
        assert not assert_scored_as_by(classifying(pair), model, LONG).notes
    with pytest.raises(seqfool.InputError, match="over 4,096 tokens"):
        seqfool.predict(pair, "a " * 3000)


def test_a_cross_encoders_folder_is_read_with_its_prompt(tmp_path):
    from sentence_transformers import CrossEncoder

    module, tokenizer = toys.tiny_bert()
    module.config.id2label = {0: "relevant"}
    plain, saved = str(tmp_path / "plain"), tmp_path / "saved"
    for part in (type(module)(module.config), tokenizer):
        part.save_pretrained(plain)
    own = CrossEncoder(plain, prompts={"q": "he said "}, default_prompt_name="q", max_length=12)
    own.save(str(saved))
    pairs = [(TEXTS[0], document) for document in (TEXTS[1], LONG)]
    logits = own.predict(pairs, activation_fn=lambda logit: logit).tolist()
    rows = [{"text": query, "pair": document} for query, document in pairs]
    found = seqfool.predict(saved, rows, returns="number")
    assert [each.value for each in found] == pytest.approx(logits, abs=1e-4)
    model = seqfool.load(saved)
    tokens = model.tokenise(input_of(model, Example(0, TEXTS[0])))
    assert [TEXTS[0][at.start : at.end] for at in tokens.places if at] == TEXTS[0].split()
    assert full_fingerprint(model) != full_fingerprint(seqfool.load(plain))
    (saved / "sentence_bert_config.json").write_text('{"do_lower_case": true}')
    with pytest.raises(seqfool.InputError, match="saved with do_lower_case"):
        seqfool.load(saved)
