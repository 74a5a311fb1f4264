"""What loads, from which files, and what is refused with its name and a remedy."""

import copy
import json
import math
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import architectures
import pytest
import safetensors.torch
import torch
import toys
import transformers
from architectures import BART, SIZES, build
from tokenizers import Tokenizer, decoders, models, normalizers, trainers

import seqfool
from seqfool.core.inputs import Input
from seqfool.models.backends.checkpoint import load_checkpoint, save_checkpoint

BERT, LLAMA = "BertForSequenceClassification", "LlamaForCausalLM"
TRANSLATOR = "BartForConditionalGeneration"
TEXT = "a good film"


def save(folder, module, tokenizer):
    module.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


def save_pickled(folder, module, tokenizer, shards=1):
    (save(folder, module, tokenizer) / "model.safetensors").unlink()
    weights = module.state_dict()
    if shards == 1:
        torch.save(weights, folder / "pytorch_model.bin")
        return folder
    places = {key: f"pytorch_model-{n % shards}.bin" for n, key in enumerate(weights)}
    for shard in set(places.values()):
        torch.save({key: weights[key] for key in weights if places[key] == shard}, folder / shard)
    index = {"metadata": {}, "weight_map": places}
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps(index))
    return folder


@torch.no_grad()
def plain_logits(module, tokenizer):
    return module.eval()(**tokenizer(TEXT, return_tensors="pt")).logits[0]


def best_probability(module, tokenizer):
    return pytest.approx(float(plain_logits(module, tokenizer).softmax(dim=0).max()), abs=1e-5)


def top_probability(model):
    return seqfool.predict(model, [TEXT])[0].top[0]["probability"]


@pytest.mark.parametrize("shards", [1, 3])
def test_pickled_weights_load(shards, tmp_path):
    save_pickled(tmp_path, *build(BERT), shards)
    assert top_probability(tmp_path) == best_probability(*build(BERT))
    assert seqfool.load(tmp_path).fingerprint() == seqfool.load(build(BERT)).fingerprint()


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_a_pickle_of_more_than_tensors_is_never_run(tmp_path):
    save_pickled(tmp_path, *build(BERT))
    torch.save({"weight": Touches(tmp_path / "ran")}, tmp_path / "pytorch_model.bin")
    with pytest.raises(seqfool.InputError, match="more than tensors"):
        seqfool.load(tmp_path)
    assert not (tmp_path / "ran").exists()


@pytest.fixture
def hub(tmp_path):
    """A hub on this machine, which serves the folders hub/OWNER/NAME/REVISION."""
    root = tmp_path / "hub"

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            repository, _, rest = self.path.removeprefix("/").partition("/resolve/")
            revision, _, name = rest.partition("/")
            revision = {"1" * 40: "main", "2" * 40: "old"}.get(revision, revision)
            file = root / repository / revision / name
            status, error = 200, None
            if "gated" in self.path:
                status, error = 401, "GatedRepo"
            elif rest and not (root / repository / revision).is_dir():
                status, error = 404, "RevisionNotFound"
            elif not file.is_file():
                status, error = 404, "EntryNotFound"
            body = b"" if error else file.read_bytes()
            self.send_response(status)
            self.send_header("X-Error-Code" if error else "ETag", error or f'"{hash(body):x}"')
            self.send_header("X-Repo-Commit", ("2" if revision == "old" else "1") * 40)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(body)

        do_GET = do_HEAD = do_POST = answer  # noqa: N815

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        yield root, {"HF_ENDPOINT": address, "HF_HOME": str(tmp_path / "home")}
        server.shutdown()


FROM_THE_HUB = """
import json, sys
sys.modules["sentencepiece"] = None
import seqfool, transformers.modeling_utils as library
found = {"conversions": []}
library.auto_conversion = lambda name, **_: found["conversions"].append(name)
for name, revision in json.loads(sys.argv[1]):
    try:
        model = seqfool.load(name, revision=revision)
        found[f"{name} {revision}"] = seqfool.predict(model, [sys.argv[2]])[0].top[0]["probability"]
    except seqfool.InputError as error:
        found[f"{name} {revision}"] = str(error)
print(json.dumps(found))
"""


def test_names_on_the_hub_and_a_missing_sentencepiece(hub, tmp_path):
    """Use one new process, since both are read when transformers is imported."""
    root, settings = hub
    save(root / "us/safe/main", *build(BERT))
    save(root / "us/safe/old", *build(BERT, seed=1))
    save_pickled(root / "us/pickled/main", *build(BERT, seed=2))
    save_pickled(root / "us/pickled/old", *build(BERT, seed=3), shards=2)
    asked = [(name, revision) for name in ("us/safe", "us/pickled") for revision in (None, "old")]
    build("MarianMTModel", BART)[0].save_pretrained(marian := str(tmp_path / "marian"))
    refused = [("us/safe", "missing"), ("us/gated", None), (marian, None)]
    environment = {key: value for key, value in os.environ.items() if not key.startswith("HF_")}
    command = [sys.executable, "-c", FROM_THE_HUB, json.dumps(asked + refused), TEXT]
    done = subprocess.run(
        command, env=environment | settings, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    found = json.loads(done.stdout)
    for seed, (name, revision) in enumerate(asked):
        assert found[f"{name} {revision}"] == best_probability(*build(BERT, seed=seed))
    assert found["conversions"] == []
    assert "no such revision" in found["us/safe missing"]
    assert "hf auth login" in found["us/gated None"]
    assert "pip install sentencepiece" in found[f"{marian} None"]


def test_a_checkpoint_without_its_head_is_refused(tmp_path):
    weights = safetensors.torch.load_file(save(tmp_path, *build(BERT)) / "model.safetensors")
    body = {key: value.clone() for key, value in weights.items() if "classifier" not in key}
    safetensors.torch.save_file(body, tmp_path / "model.safetensors", {"format": "pt"})
    with pytest.raises(seqfool.InputError, match=r"lacks 2 of its weights, such as classifier"):
        seqfool.load(tmp_path)


def test_a_head_of_another_size_is_refused(tmp_path):
    save(tmp_path, *build(BERT))
    transformers.BertConfig.from_pretrained(tmp_path, num_labels=3).save_pretrained(tmp_path)
    with pytest.raises(seqfool.InputError, match="other shapes"):
        seqfool.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "settings", "named"),
    [
        ("BertForMaskedLM", SIZES, "masked language model"),
        ("BertForMultipleChoice", SIZES, "multiple-choice"),
        (BERT, {**SIZES, "problem_type": "regression"}, "gives 2 numbers"),
    ],
)
def test_a_model_for_another_task_is_named(name, settings, named, tmp_path):
    pair = build(name, settings)
    for given in (pair, save(tmp_path, *pair)):
        with pytest.raises(seqfool.InputError, match=named):
            seqfool.load(given)


@pytest.mark.parametrize(
    ("name", "settings", "task"),
    [
        ("BartForQuestionAnswering", BART, "qa"),
        ("BertForQuestionAnswering", SIZES, "qa"),
        ("BertForTokenClassification", SIZES, "tagging"),
        (BERT, {**SIZES, "problem_type": "multi_label_classification"}, "multilabel"),
        (BERT, {**SIZES, "problem_type": "regression", "num_labels": 1}, "regression"),
    ],
)
def test_the_task_is_found_from_the_class_and_the_config(name, settings, task, tmp_path):
    pair = build(name, settings)
    for given in (pair, save(tmp_path, *pair)):
        assert seqfool.load(given).task.name == task


@pytest.mark.parametrize("task", ["zero-shot-classification", "feature-extraction"])
def test_a_pipeline_is_never_read_as_the_classifier_inside_it(task):
    module, tokenizer = build(BERT)
    pipeline = transformers.pipeline(task, module, tokenizer=tokenizer, device="cpu")
    with pytest.raises(seqfool.InputError, match=r"--choices|--corpus"):
        seqfool.attack(pipeline, TEXT)


def test_one_output_is_a_logit_and_says_so():
    pair = build(BERT, id2label={0: "spam"})
    logit = float(plain_logits(*pair))
    for model in (seqfool.load(pair), seqfool.load(pair, returns="logits")):
        top = {each["answer"]: each["probability"] for each in model.reply(Input.of(TEXT)).top}
        assert model.output_type == "one logit: above 0 is spam"
        assert top["spam"] == pytest.approx(1 / (1 + math.exp(-logit)))


@pytest.mark.parametrize("problem_type", [None, "regression"])
def test_one_output_is_a_number_on_request(problem_type):
    pair = build(BERT, num_labels=1, problem_type=problem_type)
    model = seqfool.load(pair, returns="number")
    assert model.task.name == "regression"
    assert float(toys.outputs(model, [TEXT])[0]) == float(plain_logits(*pair))
    assert model.fingerprint() != seqfool.load(pair, returns="logits").fingerprint()


@pytest.mark.parametrize(
    ("given", "options", "message"),
    [
        (lambda: "ptb-lstm", {"revision": "v1"}, "--revision is for"),
        (lambda: "spell-lstm", {"returns": "text"}, "--returns is for"),
        (lambda: toys.shout, {"target_language": "fr"}, "--target-language is for"),
        (lambda: toys.model("bert"), {"returns": "number"}, "already loaded"),
        (lambda: build(BERT), {"revision": "v1"}, "--revision is for"),
        (lambda: build(LLAMA), {"returns": "logits"}, "--returns is for"),
        (lambda: build(BERT, num_labels=1), {"returns": "label"}, "does not return label"),
        (lambda: build(LLAMA), {"source_language": "en"}, "--source-language is for"),
        (lambda: build(TRANSLATOR), {"target_language": "fr"}, "--target-language is for"),
    ],
)
def test_an_option_that_does_not_fit_is_refused(given, options, message):
    with pytest.raises(seqfool.InputError, match=message):
        seqfool.load(given(), **options)


@pytest.mark.parametrize(
    ("name", "named"),
    [
        ("m.onnx", "an ONNX model"),
        ("m.joblib", "joblib"),
        ("m.pkl", "pickle"),
        ("m.GGUF", "GGUF"),
        ("m.h5", "Keras"),
        ("m.pt", "PyTorch"),
    ],
)
def test_a_foreign_file_is_named_with_the_way_to_wrap_it(name, named, tmp_path):
    (tmp_path / name).write_bytes(b"some model")
    for given in (tmp_path / name, tmp_path):
        with pytest.raises(seqfool.InputError, match=rf"{named}.*seqfool\.from_"):
            seqfool.load(given)
    transformers.BertConfig(architectures=[BERT]).save_pretrained(tmp_path)
    with pytest.raises(seqfool.InputError, match=named):
        seqfool.load(tmp_path)


@pytest.mark.parametrize(
    ("name", "remedy"),
    [
        ("router.py", r"as in router:NAME\."),
        ("router.py:pipeline", r"as in router:pipeline\."),
        ("./router.py:pipeline", r"as in router:pipeline\."),
        ("app/router.py::pipeline", "as in router:pipeline, and put app on PYTHONPATH"),
        ("rows.CSV", "give rows as --input"),
    ],
)
def test_a_script_or_rows_are_not_called_a_damaged_model(name, remedy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for file in ("router.py", "rows.CSV"):
        Path(file).write_text("pipeline = len")
    with pytest.raises(seqfool.InputError, match=remedy):
        seqfool.load(name)
    sys.modules.pop("router", None)


@pytest.mark.parametrize("goal", ["mine.py", "mine.py:goal", "./mine.py:goal"])
def test_a_script_that_holds_another_part_gets_the_same_remedy(goal):
    with pytest.raises(seqfool.InputError, match="as in mine:"):
        seqfool.attack(lambda text: "good" in text, TEXT, goal=goal)


@pytest.mark.parametrize("name", ["model.safetensors", "config.json"])
def test_one_file_of_a_folder_points_to_the_folder(name, tmp_path):
    with pytest.raises(seqfool.InputError, match="folder"):
        seqfool.load(save(tmp_path, *build(BERT)) / name)


@pytest.mark.parametrize("source", ["sys.exit(0)", "def make(): sys.exit()"])
def test_code_that_exits_while_loading_is_an_error(source, tmp_path, monkeypatch, cli):
    module = f"exits_{len(source)}"
    (tmp_path / f"{module}.py").write_text(f"import sys\n{source}\n")
    monkeypatch.syspath_prepend(tmp_path)
    outcome = cli("predict", f"{module}:make", TEXT)
    assert outcome.status == 2
    assert "sys.exit" in outcome.err


def with_lora(module, task):
    import peft

    config = peft.LoraConfig(task_type=task, r=2, init_lora_weights=False)
    return peft.get_peft_model(module, config).eval()


@pytest.fixture
def lora(tmp_path):
    """An adapter with a head of three labels, over a base that has no head."""
    module, tokenizer = build(BERT, num_labels=3)
    base = copy.deepcopy(module.bert)
    base.config.num_labels = 2
    module.name_or_path = str(save(tmp_path / "base", base, tokenizer))
    adapted = with_lora(module, "SEQ_CLS")
    adapted.save_pretrained(tmp_path / "adapter")
    return tmp_path / "adapter", adapted, tokenizer


def test_a_lora_classifier_loads_as_a_folder_and_as_an_object(lora):
    folder, adapted, tokenizer = lora
    for given in (folder, (adapted, tokenizer)):
        assert top_probability(given) == best_probability(adapted, tokenizer)
        assert seqfool.attack(given, TEXT, max_queries=20)[0].gradients > 0
    assert top_probability(folder) != best_probability(*build(BERT, num_labels=3))


def test_a_lora_language_model_loads(tmp_path):
    module, tokenizer = build(LLAMA)
    module.name_or_path = str(save(tmp_path / "base", module, tokenizer))
    adapted = with_lora(module, "CAUSAL_LM")
    adapted.save_pretrained(tmp_path / "adapter")
    model = seqfool.load(tmp_path / "adapter")
    rated = model.rate([Input.of(TEXT)], [model.continuation(".")]).log_probs
    plain = plain_logits(adapted, tokenizer)[-1].log_softmax(dim=0)[architectures.TOKENS.index(".")]
    assert rated.item() == pytest.approx(float(plain), abs=1e-4)


def test_a_copy_of_a_lora_object_saves_as_a_whole_model(lora, tmp_path):
    _, adapted, tokenizer = lora
    seqfool.load((adapted, tokenizer)).copied().save(tmp_path / "copy")
    assert top_probability(tmp_path / "copy") == best_probability(adapted, tokenizer)


@pytest.mark.parametrize("lost", ["classifier", "lora_B"])
def test_an_adapter_with_missing_weights_is_refused(lost, lora):
    file = lora[0] / "adapter_model.safetensors"
    kept = {k: v.clone() for k, v in safetensors.torch.load_file(file).items() if lost not in k}
    safetensors.torch.save_file(kept, file)
    with pytest.raises(seqfool.InputError, match=f"lacks .*{lost}"):
        seqfool.load(lora[0])


def test_an_adapter_names_the_package_that_it_needs(lora, monkeypatch):
    monkeypatch.setitem(sys.modules, "peft", None)
    with pytest.raises(seqfool.InputError, match="pip install peft"):
        seqfool.load(lora[0])


def test_compiled_models_give_the_same_attack():
    def attacked(model):
        return toys.without_time(seqfool.attack(model, TEXT, max_queries=50))

    module, tokenizer = build(BERT)
    expected = attacked((module, tokenizer))
    assert expected[0]["gradients"] > 0
    assert attacked((torch.compile(module), tokenizer)) == expected
    module.compile()
    assert attacked((module, tokenizer)) == expected
    compiled = torch.compile(toys.Bag(classes=2))
    assert attacked(seqfool.from_torch(compiled, toys.to_bytes)) == attacked(toys.bag())
    assert attacked(toys.bag())[0]["status"] == "success"


def test_an_encoder_decoder_loads_from_its_folder(tmp_path):
    pair = build("EncoderDecoderModel")
    assert toys.outputs(save(tmp_path, *pair), [TEXT]) == toys.outputs(pair, [TEXT])


def test_offloaded_weights_run_and_keep_their_fingerprint(tmp_path):
    import accelerate

    module, tokenizer = build(BERT)
    whole = seqfool.load(build(BERT))
    accelerate.disk_offload(module, tmp_path / "weights", execution_device=torch.device("cpu"))
    assert next(module.parameters()).is_meta
    run = seqfool.attack((module, tokenizer), [TEXT], out=tmp_path / "run", max_queries=50)
    assert run[0].gradients > 0
    assert toys.without_time(run) == toys.without_time(
        seqfool.attack(whole, [TEXT], max_queries=50)
    )
    assert seqfool.load((module, tokenizer)).fingerprint() == whole.fingerprint()


@pytest.mark.parametrize(
    "settings",
    [
        {"do_sample": True, "temperature": 5.0},
        {"do_sample": True, "num_return_sequences": 2},
        {"num_beams": 2, "num_return_sequences": 2},
        {"return_dict_in_generate": True, "output_scores": True},
        {"max_new_tokens": 2},
    ],
)
def test_generation_gives_one_answer_and_never_samples(settings):
    texts = [TEXT, "a dull film", "a good cast"]
    module, tokenizer = build(TRANSLATOR)
    module.generation_config.num_beams = settings.get("num_beams", 1)
    expected = toys.outputs((module, tokenizer), texts)
    module.generation_config.update(**settings)
    model = seqfool.load((module, tokenizer))
    assert toys.outputs(model, texts) == expected
    assert [reply.output for reply in model.predict([Input.of(text) for text in texts])] == expected


def test_a_tokeniser_that_adds_a_space_gives_no_extra_token():
    backend = Tokenizer(models.BPE())
    backend.normalizer = normalizers.Sequence(
        [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
    )
    backend.decoder = decoders.Metaspace()
    words = "a good film , the cast".split()
    trainer = trainers.BpeTrainer(special_tokens=["<s>"], show_progress=False)
    backend.train_from_iterator(words, trainer)
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend, bos_token="<s>")
    model = seqfool.load((build(LLAMA, vocab_size=len(tokenizer))[0], tokenizer))
    good, comma = tokenizer.convert_tokens_to_ids(["▁good", ","])
    assert model.pieces([" good", "good"]) == [[good], [good]]
    assert model.answer("good").tokens[0] == good
    assert model.continuation(", good").tokens == (comma, good)


def test_a_start_token_numbered_zero_opens_the_text():
    module, tokenizer = build(LLAMA)
    ids = torch.tensor([tokenizer(TEXT)["input_ids"]])
    (surprisals,) = seqfool.load((module, tokenizer)).surprisals([TEXT])
    mean_bits = module(ids, labels=ids).loss.item() / math.log(2)
    assert sum(each.bits for each in surprisals) == pytest.approx(mean_bits * len(TEXT), rel=1e-4)


def multilingual(kind, folder):
    """A translator with the real class of tokeniser, over a vocabulary of letters."""
    import sentencepiece

    pieces = folder / "sentencepiece.bpe.model"
    with pieces.open("wb") as file:
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(toys.CORPUS),
            model_writer=file,
            vocab_size=40,
            model_type="bpe" if kind == "Nllb" else "unigram",
            hard_vocab_limit=False,
            minloglevel=2,
        )
    reader = sentencepiece.SentencePieceProcessor(str(pieces))
    tokens = dict.fromkeys(
        [*architectures.TOKENS[:4], *map(reader.id_to_piece, range(len(reader)))]
    )
    (folder / "vocab.json").write_text(json.dumps({token: n for n, token in enumerate(tokens)}))
    codes = {"additional_special_tokens": ["eng_Latn", "deu_Latn", "fra_Latn"]}
    reads = getattr(transformers, f"{kind}Tokenizer").from_pretrained
    tokenizer = reads(folder, **(codes if kind == "Nllb" else {}))
    name = f"{'MBart' if kind.startswith('MBart') else 'M2M100'}ForConditionalGeneration"
    size = max(tokenizer.get_vocab().values()) + 1 + getattr(tokenizer, "num_madeup_words", 0)
    size += len(getattr(tokenizer, "lang_code_to_token", ()))
    return build(name, BART, vocab_size=size, max_position_embeddings=16)[0], tokenizer


@pytest.mark.parametrize(
    ("kind", "source", "target", "token", "setting"),
    [
        ("Nllb", "deu_Latn", "fra_Latn", "fra_Latn", "forced_bos_token_id"),
        ("M2M100", "de", "fr", "__fr__", "forced_bos_token_id"),
        ("MBart50", "de_DE", "fr_XX", "fr_XX", "forced_bos_token_id"),
        ("MBart", "de_DE", "fr_XX", "fr_XX", "decoder_start_token_id"),
    ],
)
def test_a_translator_is_told_its_languages(kind, source, target, token, setting, tmp_path):
    module, tokenizer = pair = multilingual(kind, tmp_path)
    before = (tokenizer.src_lang, module.generation_config.to_dict())
    model = seqfool.load(pair, source_language=source, target_language=target)
    untold = seqfool.load(pair)
    assert (tokenizer.src_lang, module.generation_config.to_dict()) == before
    assert model.fingerprint() != untold.fingerprint()
    assert any("--target-language" in note for note in untold.warnings(Input.of("a cat")))
    with pytest.raises(seqfool.InputError, match=f"no language .*{target}"):
        seqfool.load(pair, target_language=target + "x")

    tokenizer.src_lang, language = source, tokenizer.convert_tokens_to_ids(token)
    encoded = tokenizer("a cat", return_tensors="pt")
    written = module.generate(**encoded, **{setting: language}, max_length=16)[0, 1:]
    assert model.reply(Input.of("a cat")).answer.tokens == tuple(written.tolist())
    opening = [language] if setting == "forced_bos_token_id" else []
    reference = (*opening, *tokenizer.encode("the mat", add_special_tokens=False), 2)
    assert model.answer("the mat").tokens == reference
    setattr(module.generation_config, setting, language)
    assert seqfool.load(pair).answer("the mat").tokens == reference


@pytest.mark.parametrize(
    ("kind", "source", "target"), [("M2M100", "de", "fr"), ("MBart", "de_DE", "fr_XX")]
)
def test_a_translation_pipeline_brings_its_languages(kind, source, target, tmp_path):
    if not transformers.__version__.startswith("4."):
        pytest.skip("Only transformers 4 has this pipeline.")
    module, tokenizer = multilingual(kind, tmp_path)
    pipeline = transformers.pipeline(
        "translation", module, tokenizer=tokenizer, src_lang=source, tgt_lang=target, max_length=9
    )
    answer = seqfool.load(pipeline).reply(Input.of("a cat")).answer
    (own,) = pipeline("a cat", return_tensors=True)
    assert list(answer.tokens) == own["translation_token_ids"][1:].tolist()


def test_a_loaded_checkpoint_does_not_keep_its_file_mapped(tmp_path):
    import psutil

    if not hasattr(psutil.Process, "memory_maps"):
        pytest.skip("this system does not list mapped files")
    file = tmp_path / "training.safetensors"
    save_checkpoint(file, "lm-training", {}, {"weight": torch.ones(1000)})
    checkpoint = load_checkpoint(file)
    assert str(file.resolve()) not in {each.path for each in psutil.Process().memory_maps()}
    assert checkpoint.tensors["weight"].sum() == 1000


@pytest.mark.parametrize(
    ("device", "message"), [("tpu", "Unknown device"), ("cuda:99", "finds no")]
)
def test_a_bad_device_is_refused_for_a_function_that_is_named(device, message):
    with pytest.raises(seqfool.InputError, match=message):
        seqfool.load("string:capwords", device=device)


def test_an_adapter_that_is_no_lora_is_refused(tmp_path):
    pytest.importorskip("peft")
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "PROMPT_TUNING"}')
    with pytest.raises(seqfool.InputError, match="only LoRA is loaded"):
        seqfool.load(tmp_path)
