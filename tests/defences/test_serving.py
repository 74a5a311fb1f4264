"""Defended models and cleaners in an application: predictions, threads, blank text and memory."""

import gc
import pickle
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import islice, product
from random import Random

import mock_server
import pandas as pd
import pytest
import torch
import toys
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from task_toys import TOYS

import seqfool
from seqfool.core.inputs import Input
from seqfool.core.utils import in_batches
from seqfool.defences import cleaners, protected, wrapper

BLANKS = ["", " ", "\n\t\u00a0"]
CLEANERS = ["unicode", "dictionary", "spell-lstm", "masked", ["unicode", "dictionary"]]
SMOOTHING = "deletion:word:0.1:40"
DEFENCES = [*CLEANERS, SMOOTHING, "guard", ["guard", "dictionary"]]


@pytest.fixture(scope="module")
def named(tmp_path_factory):
    """Turn the name `masked` into the context defence with a tiny masked model."""
    masked = f"context:model={toys.save_masked_model(tmp_path_factory.mktemp('masked'))}"
    return lambda defence: masked if defence == "masked" else defence


def router():
    pipeline = make_pipeline(TfidfVectorizer(), LogisticRegression())
    return pipeline.fit(toys.CORPUS, [int("good" in text) for text in toys.CORPUS])


def with_typos(count, seed=0):
    random, texts = Random(seed), []
    for _ in range(count):
        text = " ".join(random.sample(toys.CORPUS, random.randint(1, 2)))
        at = random.randrange(len(text))
        texts.append(text[:at] + random.choice("aeinrst") + text[at + 1 :])
    return texts


def in_threads(function, items):
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(6) as pool:
            return list(pool.map(function, items))
    finally:
        sys.setswitchinterval(before)


def test_a_prediction_has_the_answer_and_the_scores_of_the_corrected_text():
    pipeline = router()
    model = seqfool.defend(pipeline, "unicode")
    found = model.predict(["a g\u043eod film", "a dull film"])
    expected = pipeline.predict_proba(["a good film", "a dull film"])
    for number, (prediction, scores) in enumerate(zip(found, expected, strict=True)):
        assert isinstance(prediction, seqfool.Prediction)
        assert (prediction.id, prediction.output) == (number, str(scores.argmax()))
        assert [each["probability"] for each in prediction.top] == pytest.approx(
            sorted(scores, reverse=True)
        )
        assert (prediction.flagged, prediction.suspect) == (False, None)
    assert found[0].text == "a g\u043eod film"
    texts = [each.text for each in found]
    assert model.predict(texts[0]) == found[:1]
    assert model.predict(iter(texts)) == model.predict(pd.DataFrame({"text": texts})) == found
    assert model.predict([]) == model([]) == []
    assert pickle.loads(pickle.dumps(model)).predict(texts) == found


def mood(text):
    return [0.1, 0.9] if "wonderful" in text else [0.8, 0.2]


def test_a_flagged_prediction_has_the_suspect_word_and_its_correction():
    model = seqfool.defend(mood, "guard")
    flagged, harmless = model.predict(["a wonderfl film", "a wonderful flim"])
    assert (flagged.output, flagged.top[0]["probability"]) == ("0", pytest.approx(0.8))
    assert flagged.flagged
    assert flagged.suspect == {
        "field": "text",
        "start": 2,
        "end": 10,
        "word": "wonderfl",
        "correction": "wonderful",
    }
    assert (harmless.output, harmless.flagged) == ("1", False)
    assert seqfool.predict(mood, "a wonderfl film", defence="guard")[0].suspect == flagged.suspect
    assert "Did you mean" in flagged._repr_html_()


def test_a_plain_call_raises_an_error_that_carries_the_predictions():
    model, texts = seqfool.defend(mood, "guard"), ["a wonderful flim", "a wonderfl film"]
    assert model(texts[0]) == "1"
    with pytest.raises(seqfool.SeqfoolError, match='Did you mean "wonderful"'):
        model(texts[1])
    with pytest.raises(seqfool.FlaggedError) as raised:
        model(texts)
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value))):
        assert error.predictions == model.predict(texts)
        assert error.prediction == error.predictions[1]


def test_the_command_shows_a_flag(cli):
    command = ("predict", f"{__name__}:mood", "a wonderfl film", "--defence", "guard")
    assert 'flagged The answer may rest on a typo, "wonderfl". Did' in cli(*command).out
    assert '"flagged": true' in cli(*command, "--json").out
    assert "flagged" not in cli(*command[:3]).out


def test_two_defences_learn_from_rows_that_can_be_read_only_once():
    model = seqfool.defend(mood, "guard,context:model=none", learn=iter(["the kubelet"]))
    assert model.name.count("own words: 2") == 2


@pytest.mark.parametrize("name", toys.NAMES)
def test_a_prediction_is_that_of_the_command(name):
    model, texts = seqfool.defend(toys.model(name), "unicode"), toys.CORPUS[:2]
    for own, other in zip(model.predict(texts), seqfool.predict(model, texts), strict=True):
        assert own.output == other.output
        assert [each["answer"] for each in own.top or ()] == [
            each["answer"] for each in other.top or ()
        ]


@pytest.mark.parametrize("given", [5, b"a film", ["a film", None], ["a" * 100_001], ["\ud800"]])
def test_what_is_no_text_is_refused(given):
    with pytest.raises(seqfool.InputError):
        seqfool.defend(toys.count_good, "unicode").predict(given)


@pytest.mark.parametrize("defence", DEFENCES, ids=str)
def test_blank_text_gets_an_answer_behind_every_defence(defence, named):
    for bare in (toys.model("bert"), toys.model("module"), toys.count_good, router()):
        model = seqfool.defend(bare, named(defence))
        found = model.predict([*BLANKS, "a good film", ""])
        assert [each.text for each in found] == [*BLANKS, "a good film", ""]
        assert all(each.output and not each.flagged for each in found)
        assert found[3].output == model("a good film")
    if defence in CLEANERS:
        assert seqfool.cleaner(named(defence))(BLANKS) == BLANKS


@pytest.mark.parametrize("name", [*toys.NAMES, *TOYS])
def test_every_kind_of_model_answers_blank_text(name):
    bare, row = (TOYS[name].model, TOYS[name].rows[0]) if name in TOYS else (toys.model(name), {})
    row = {key: value for key, value in row.items() if key != "label"}
    found = seqfool.defend(bare, "unicode").predict([row | {"text": each} for each in BLANKS])
    assert [(each.text, each.output is None) for each in found] == [(b, False) for b in BLANKS]


def test_blank_text_reaches_the_model_unless_the_model_refuses_it():
    def echo(text):
        return f"<{text}>"

    def refusing(text):
        return f"<{text.strip()[0]}>"

    def down(text):
        if not text:
            raise ConnectionError("down")
        return text.upper()

    def defended(function):
        return seqfool.defend(seqfool.load(function, returns="text"), "unicode")

    assert defended(echo)(["", " ", "\u200b"]) == ["<>", "< >", "<.>"]
    assert defended(refusing)(["", " ", "a"]) == ["<.>", "<.>", "<a>"]
    with pytest.raises(ConnectionError):
        defended(down)("")


def test_a_blank_column_of_a_template_gets_an_answer():
    echo = seqfool.load(lambda text: text, returns="text", template="Q: {question}?")
    assert seqfool.defend(echo, "unicode")({"question": ""}) == "Q: ?"


@pytest.mark.parametrize("defence", DEFENCES, ids=str)
def test_threads_get_the_answers_of_one_thread(defence, named):
    module, tokenizer = toys.tiny_bert()
    module.train()  # Dropout would show if a thread ran while another had restored this mode.
    batches = [with_typos(size % 3 + 1, f"{defence}{size}") for size in range(12)]
    for bare in ((module, tokenizer), toys.model("module"), router()):
        # Two defended models share one module, and each call meets its texts for the first time.
        models = [seqfool.defend(bare, named(defence)) for _ in range(2)]
        found = in_threads(lambda at, m=models: m[at % 2].predict(batches[at]), range(12))
        assert found == [models[0].predict(texts) for texts in batches]
    assert all(part.training and "forward" not in vars(part) for part in module.modules())


@pytest.mark.parametrize("defence", CLEANERS, ids=str)
def test_threads_get_the_corrections_of_one_thread(defence, named):
    texts = with_typos(60, str(defence))
    found = in_threads(seqfool.cleaner(named(defence)), texts)
    assert found == seqfool.cleaner(named(defence))(texts)


def test_a_function_is_called_by_one_thread_at_a_time():
    busy = threading.Lock()

    def fragile(text):
        assert busy.acquire(blocking=False)
        time.sleep(0.001)
        busy.release()
        return "good" in text

    models = [seqfool.defend(fragile, each) for each in ("unicode", "dictionary")]
    assert in_threads(lambda at: models[at % 2]("a good film"), range(30)) == ["1"] * 30


def test_a_model_may_wait_for_other_defended_models_in_threads():
    members = [seqfool.defend(toys.model(name), "unicode") for name in ("bert", "scores")]

    def ensemble(text):
        with ThreadPoolExecutor(2) as pool:
            calls = [pool.submit(member, text) for member in members]
            return " ".join(call.result(timeout=60) for call in calls)

    model = seqfool.defend(seqfool.load(ensemble, returns="text"), "unicode")
    assert model("a good film") == " ".join(member("a good film") for member in members)


def test_networks_in_threads_leave_pytorch_s_settings_as_they_were():
    frames = pytest.importorskip("torch._dynamo.eval_frame")
    models = [seqfool.defend(toys.model(name), "unicode") for name in ("bert", "module", "gpt")]
    in_threads(lambda at: models[at % 3]("a good film"), range(60))
    assert frames._stance.stance == "default"
    assert torch.is_grad_enabled()


def test_a_server_takes_calls_at_once_and_none_of_its_replies_is_kept():
    with mock_server.running() as server:
        options = {"base_url": server.url, "template": "{text}", "choices": "Positive,Negative"}
        served = seqfool.load("mock", **options)
        model, both = seqfool.defend(served, "dictionary"), threading.Barrier(2, timeout=60)

        def meeting(prompt, _body):
            if prompt in ("good", "dull"):
                both.wait()

        server.fault = meeting
        assert in_threads(model, ["good", "dull"]) == ["Positive", "Negative"]
        server.fault, server.model = lambda *_: None, lambda _: "Positive"
        assert model("dull dull") == "Positive"
        server.model = lambda _: "Negative"
        assert model("dull dull") == "Negative"


def test_the_cache_of_answers_is_bounded_and_ends_with_its_block(monkeypatch):
    monkeypatch.setattr(wrapper, "MOST_CHARACTERS", 10 * wrapper.CHARACTERS_OF_AN_ENTRY)
    cache = wrapper.AnswerCache(toys.model("scores"))
    with cache.kept():
        for count in range(100):
            inputs = [Input.of("good " * count + "film"), Input.of("a film")]
            expected = [each.top for each in toys.model("scores").replies(inputs)]
            assert [each.top for each in cache.replies(inputs)] == expected
            assert len(cache._known) <= 12
    assert cache._known is None


@pytest.mark.parametrize(
    "defence",
    ["unicode", "guard", "dictionary", SMOOTHING, "spell-lstm", "{}", "{}:real=doubt"],
)
def test_memory_stays_flat_over_new_words(defence, named, monkeypatch):
    """Every text has a new typo, and puts a doubtful one in a new context."""
    monkeypatch.setattr("seqfool.defences.context.candidates.WORDS_KEPT", 10)
    monkeypatch.setattr("seqfool.models.backends.huggingface.masked.MOST_NUMBERS_KEPT", 1)
    few = lru_cache(min(protected._cached.cache_info().maxsize, 10))(protected._in_chunk)
    monkeypatch.setattr(protected, "_cached", few)
    monkeypatch.setattr(cleaners, "_english_rules", cache(cleaners._english_rules.__wrapped__))
    model = seqfool.defend(toys.count_good, defence.format(named("masked")).split(","))
    words = ("w" + "".join(letters) + "derful" for letters in product("aeinorstu", repeat=3))
    contexts = product(["cat", "film", "story", "mat", "theme", "cast", "movie", "dull"], repeat=3)
    texts = (
        f"good good good good good good \u2116 {word} {' '.join(context)} themr"
        for word, context in zip(words, contexts, strict=False)
    )

    def blocks_after(count):
        for batch in in_batches(islice(texts, count), 50 if defence == "spell-lstm" else 1):
            model.predict(batch)
        gc.collect()
        sys._clear_type_cache()  # Python keeps the names of up to 4,096 attributes that were read.
        return sys.getallocatedblocks()

    before = blocks_after(100)
    assert blocks_after(300) - before < 200


def test_only_the_users_own_cap_stops_a_deployed_function(monkeypatch):
    async def router(text):
        return "cards" if "card" in text else "other"

    monkeypatch.setattr("seqfool.models.session.MAX_REQUESTS", 20)
    texts = [f"card {number}" for number in range(30)]
    defended = seqfool.defend(seqfool.load(router, returns="label"), "unicode")
    assert defended(texts) == ["cards"] * 30
    with pytest.raises(seqfool.InputError, match="Stopped at the cap of 20"):
        seqfool.predict(defended, texts)
    capped = seqfool.defend(seqfool.load(router, returns="label", max_requests=25), "unicode")
    with pytest.raises(seqfool.InputError, match="Stopped at the cap of 25"):
        capped(texts)
