"""Load Hugging Face models by name, folder or object, and detect their task."""

import copy
import os
from functools import partial
from pathlib import Path
from typing import Any

import transformers

from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.models.backends.huggingface import hub
from seqfool.models.backends.huggingface.base import Transformer
from seqfool.models.backends.huggingface.causal import CausalModel
from seqfool.models.backends.huggingface.classifier import SAVED_PROMPT, SequenceClassifier
from seqfool.models.backends.huggingface.config import (
    LOADERS,
    Kind,
    PipelineSettings,
    kind_of,
    refuse,
)
from seqfool.models.backends.huggingface.generation import (
    OF_ONE_SEGMENT,
    SAVED_GENERATION,
    PipelineGeneration,
    prompt_cut,
    read_pipeline,
    refuse_pipeline,
    require_usual_steps,
    text_cut,
)
from seqfool.models.backends.huggingface.hub import ADAPTER_FILE, load_lora, require_lora
from seqfool.models.backends.huggingface.prompted import CausalGenerator, Seq2SeqGenerator
from seqfool.models.backends.huggingface.question_answering import Reader
from seqfool.models.backends.huggingface.seq2seq import Seq2SeqModel, language_tokens
from seqfool.models.backends.huggingface.tagger import Tagger
from seqfool.models.options import LoadRequest, choose_device
from seqfool.models.probes import probed, warning_about
from seqfool.models.uses.heads import MultiLabelHead, NumberHead

_BY_RETURNS = {"logits": "classification", "multilabel": "multilabel", "number": "regression"}
_BY_PROBLEM = {"multi_label_classification": "multilabel", "regression": "regression"}
_MAY_CUT_A_PROMPT = {"truncation", "tokenizer_encode_kwargs"}
_SENTENCE_SETTINGS = "sentence_bert_config.json"
_FOLLOWED = {
    *"max_seq_length transformer_task modality_config module_output_name unpad_inputs".split()
}


def from_pretrained(name: str, request: LoadRequest) -> Model:
    revision, device = request["revision"], choose_device(request.device)
    if os.path.isdir(folder := Path(name).expanduser()):
        name = str(folder)
        request.refuse("revision", f"the folder {name}")
    request = request.updated(revision=None)
    if _is_adapter(name, revision):
        kind, module, tokenizer = load_lora(name, device, revision)
    elif (kind := _kind_by_files(name, revision)) == "encoder":
        from seqfool.models.backends.sentence_transformers import from_name

        return from_name(name, device, revision, request)
    else:
        module = hub.module_of(name, LOADERS[kind], device, revision)
        tokenizer = hub.tokenizer_of(name, revision)
        if kind == "classifier" and hub.file_of(name, "modules.json", revision):
            _follow_cross_encoder_files(name, revision, module, tokenizer)
    return _with_head(_adapter(name, kind, module, tokenizer, request), request)


def _follow_cross_encoder_files(
    name: str, revision: str | None, module: Any, tokenizer: Any
) -> None:
    """Keep the prompt and length that sentence-transformers saved, and refuse any other setting."""

    saved = partial(hub.json_of, name, revision=revision)
    try:
        config, settings = saved("config_sentence_transformers.json"), saved(_SENTENCE_SETTINGS)
        prompt_name = config.get("default_prompt_name")
        prompt = "" if prompt_name is None else str(config["prompts"][prompt_name] or "")
        others = [key for key, value in settings.items() if value and key not in _FOLLOWED]
        others += [
            f"{each} inputs" for each in settings.get("modality_config", ()) if each != "text"
        ]
        others += [each["type"] for each in saved("modules.json")[1:]]
    except (TypeError, LookupError, AttributeError, ValueError) as error:
        raise InputError(
            f"The settings of {name} are damaged. Save it again with sentence-transformers."
        ) from error
    if others:
        raise InputError(
            f"{name} was saved with {others[0]}, which seqfool does not follow from its files. "
            "Load it with sentence_transformers.CrossEncoder, and pass the object."
        )
    if prompt:
        setattr(module.config, SAVED_PROMPT, prompt)
    tokenizer.model_max_length = settings.get("max_seq_length") or tokenizer.model_max_length


def _is_adapter(name: str, revision: str | None) -> bool:
    """Say whether `name` holds a PEFT adapter and no whole model."""
    if hub.file_of(name, ADAPTER_FILE, revision) is None:
        return False
    return not any(hub.file_of(name, weights, revision) for weights in hub.SAFE_WEIGHTS)


def _kind_by_files(name: str, revision: str | None) -> Kind:
    is_sentence_model = hub.file_of(name, "modules.json", revision) is not None
    if is_sentence_model and hub.file_of(name, "config.json", revision) is None:
        return "encoder"
    config = hub.config_of(name, revision)
    architectures = list(config.architectures or [])
    # That library's cross-encoders are ordinary classifiers. Its other models give embeddings.
    if is_sentence_model and not any("SequenceClassification" in each for each in architectures):
        return "encoder"
    # Some checkpoints name only the bare encoder-decoder, though they generate.
    if config.is_encoder_decoder and not any("EncoderModel" in each for each in architectures):
        architectures.append("ForConditionalGeneration")
    return kind_of(name, architectures, config)


def adapt(given: Any, request: LoadRequest) -> Model:
    """Wrap a model, pipeline or PEFT model that the user has already loaded."""
    module, tokenizer = getattr(given, "_orig_mod", given), request.tokenizer
    pipeline = peft_model = piped = None
    if isinstance(module, transformers.Pipeline):
        pipeline = PipelineSettings.of(module)
        module, tokenizer = module.model, tokenizer or module.tokenizer
        module = getattr(module, "_orig_mod", module)  # Inside what torch.compile gives.
    if hasattr(module, "active_peft_config"):
        require_lora("This", module.active_peft_config.peft_type)
        peft_model, module = module, module.get_base_model()
    if not isinstance(module, transformers.PreTrainedModel):
        raise InputError(f"A {type(module).__name__} is not a model. Pass (model, tokenizer).")
    name = module.config.name_or_path or type(module).__name__
    kind = kind_of(name, [each.__name__ for each in type(module).__mro__], module.config)
    if tokenizer is None and not module.config.name_or_path:
        raise InputError(f"This {name} names no tokeniser. Pass (model, tokenizer).")
    # A copy, since calling a fast tokeniser changes its truncation settings.
    own = hub.tokenizer_of(name) if tokenizer is None else copy.deepcopy(tokenizer)
    if kind == "encoder" or (pipeline and "FeatureExtractionPipeline" in pipeline.kinds):
        from seqfool.models.backends.sentence_transformers import from_encoder

        if pipeline:
            own.model_max_length = text_cut(name, given, module, own) or own.model_max_length
        return from_encoder(name, module.base_model, own, request)
    if pipeline and kind in ("causal", "seq2seq"):
        request = _with_the_languages_of(pipeline, own, request)
        piped = read_pipeline(name, given, module, own, **_languages(given, request))
    model = _adapter(name, kind, module, own, request, piped)
    model.peft_model, model.pipeline = peft_model, pipeline
    if pipeline:
        _cut_as(given, pipeline, model, request)
    return _with_head(model, request)


def _with_the_languages_of(
    pipeline: PipelineSettings, tokenizer: Any, request: LoadRequest
) -> LoadRequest:
    if not language_tokens(tokenizer):
        return request
    return request.updated(
        source_language=request["source_language"] or pipeline.parameters.get("src_lang"),
        target_language=request["target_language"] or pipeline.parameters.get("tgt_lang"),
    )


def _languages(pipeline: Any, request: LoadRequest) -> dict[str, Any]:
    if any(kind.__name__ == "TranslationPipeline" for kind in type(pipeline).__mro__):
        return {"src_lang": request["source_language"], "tgt_lang": request["target_language"]}
    return {}


def _cut_as(
    pipeline: Any, settings: PipelineSettings, model: Transformer, request: LoadRequest
) -> None:
    """Make `model` read just as much of a long text as `pipeline` does."""
    parts = (model.name, pipeline, model.module, model.tokenizer)
    if isinstance(model, SequenceClassifier):
        require_usual_steps(model.name, pipeline)
        if "TextClassificationPipeline" in settings.kinds:
            model.cut_at(text_cut(*parts))
        if (strategy := settings.parameters.get("truncation")) in OF_ONE_SEGMENT:
            model.truncation = strategy
    elif isinstance(model, Seq2SeqModel):
        model.cut_at(prompt_cut(*parts, **_languages(pipeline, request)))
    elif isinstance(model, CausalModel) and settings.parameters.keys() & _MAY_CUT_A_PROMPT:
        # Under a total length alone, a prompt that is cut leaves no room to write anyway.
        is_short = (prompt_cut(*parts) or model.positions) < model.positions
        if is_short and model.piped.total_tokens is None:
            refuse_pipeline(model.name, "cuts the end off a long prompt")


def _adapter(
    name: str,
    kind: Kind,
    module: Any,
    tokenizer: Any,
    request: LoadRequest,
    piped: PipelineGeneration | None = None,
) -> Transformer:
    if module.main_input_name != "input_ids":
        refuse(name, "a model of sound or images")
    if kind == "classifier":
        request.allow_only(name, "returns")
        return SequenceClassifier(name, module, tokenizer)
    piped = piped or PipelineGeneration(**getattr(module.config, SAVED_GENERATION, {}))
    if kind == "seq2seq":
        languages = ("source_language", "target_language") if language_tokens(tokenizer) else ()
        request.allow_only(name, *languages)
        return Seq2SeqGenerator(
            name, module, tokenizer, request["source_language"], request["target_language"], piped
        )
    request.allow_only(name)
    if kind == "tagger":
        return Tagger(name, module, tokenizer)
    if kind == "reader":
        return Reader(name, module, tokenizer)
    return CausalGenerator(name, module, tokenizer, piped)


def _with_head(model: Transformer, request: LoadRequest) -> Model:
    """Read a classifier as the options say or, without any, as its pipeline and config do."""
    if not isinstance(model, SequenceClassifier):
        return model
    if request["returns"] not in (None, *_BY_RETURNS):
        raise InputError(
            f"{model.name} does not return {request['returns']}. Give --returns logits, multilabel "
            "or number, or leave it out."
        )
    asked = _BY_RETURNS.get(request["returns"] or "") or request.task_name
    task = asked or _stated_task(model)
    if task == "multilabel":
        return MultiLabelHead(model)
    if task == "regression" and model.has_one_output:
        return NumberHead(model)
    if task == "regression":
        refuse(model.name, f"a model that gives {len(model.labels)} numbers and not one")
    if model.has_one_output and asked is None:
        logits = probed(lambda text: float(model.class_logits([Input.of(text)])[0, 1]))
        remedy = "give --returns number. For a re-ranker, give --corpus or a candidates column"
        model.warning = warning_about(model.name, logits, remedy)
    return model


def _stated_task(model: SequenceClassifier) -> str | None:
    function = model.pipeline and model.pipeline.parameters.get("function_to_apply")
    is_sigmoid = getattr(function, "value", function) == "sigmoid"
    task = "multilabel" if is_sigmoid else _BY_PROBLEM.get(model.module.config.problem_type)
    # With one label, a sigmoid above a half is a logit above zero.
    return None if task == "multilabel" and model.has_one_output else task
