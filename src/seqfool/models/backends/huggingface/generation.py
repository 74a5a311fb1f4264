"""Read the settings of a generator's pipeline, and call `generate` without sampling.

Each version of transformers keeps a pipeline's settings in other places, and merges them in its own
way. So a copy of the pipeline is called once, and stopped when it calls `generate`.
"""

import copy
import hashlib
import inspect
import json
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import torch
from torch import Tensor
from transformers import LogitsProcessorList

from seqfool.core.errors import InputError
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.models.backends.huggingface.base import Transformer
from seqfool.models.backends.huggingface.config import LONGEST_UNCUT, stated_window
from seqfool.models.backends.huggingface.hub import quietly
from seqfool.models.backends.tensors import top_margin
from seqfool.models.uses.answers import no_answer

log = logging.getLogger("seqfool")

# Any other generation setting (beams, forced or banned tokens) makes decoding more than greedy.
GREEDY_SETTINGS = frozenset(
    "bos_token_id eos_token_id pad_token_id decoder_start_token_id max_length max_new_tokens "
    "use_cache transformers_version _from_model_config do_sample temperature top_k top_p "
    "output_attentions output_hidden_states output_scores output_logits num_return_sequences "
    "return_dict_in_generate".split()
)


SAVED_GENERATION = "seqfool_generation"
"""In this entry of config.json, a hardened model keeps its pipeline's settings."""
OF_ONE_SEGMENT = ("only_first", "only_second")
"""These strategies truncate a given text of a pair, and not the longer one."""
_PROBE = "the test"
_TOKENS = {"eos_token_id", "decoder_start_token_id"}
_WITHOUT_EFFECT = (GREEDY_SETTINGS - _TOKENS) | {
    *"min_p top_h typical_p epsilon_cutoff eta_cutoff".split(),  # They only shape samples.
    *"cache_implementation cache_config compile_config disable_compile".split(),
}
# An assistant makes greedy decoding quicker, and no different.
_HARMLESS_ARGUMENTS = {
    *"attention_mask tokenizer assistant_model assistant_tokenizer streamer".split(),
    *"output_attentions output_hidden_states".split(),
}
_OF_A_CHAT = ("tools", "documents", "tokenizer_encode_kwargs")


@dataclass(frozen=True)
class PipelineGeneration:
    """Hold a pipeline's generation settings. The defaults are those of a bare model."""

    prefix: str = ""
    decoding: dict[str, Any] = field(default_factory=dict)
    """These arguments of `generate`, such as `num_beams`, differ from the model's own config."""
    beams: int = 1
    new_tokens: int | None = None
    total_tokens: int | None = None
    """The pipeline's `max_length` counts a causal model's prompt too."""
    tidies_spaces: bool | None = None
    """A pipeline may set `clean_up_tokenization_spaces`. With None, the tokeniser decides."""
    samples: bool = False
    chat_extras: list[str] = field(default_factory=list)
    """The pipeline gives its chat template the arguments with these names."""

    def stated(self) -> str:
        """Return the settings as a clause, to end the description of how the output is read."""
        settings = {"prefix": self.prefix or None, **self.decoding, "max_length": self.total_tokens}
        listed = ", ".join(f"{name}={v!r}" for name, v in settings.items() if v is not None)
        own = f", with the pipeline's {listed}" if listed else ""
        return own + (", though the pipeline samples" if self.samples else "")


def with_settings(fingerprint: str, *settings: object) -> str:
    """Mix `settings` into `fingerprint`. Saved runs hold it, so it stays if nothing is set."""
    if not any(settings):
        return fingerprint
    content = json.dumps([fingerprint, *settings], sort_keys=True)
    return hashlib.sha256(content.encode()).hexdigest()


def read_pipeline(
    name: str, pipeline: Any, module: Any, tokenizer: Any, **languages: Any
) -> PipelineGeneration:
    """Return the generation settings of `pipeline`, whose unwrapped model is `module`."""
    arguments = _arguments_of_generate(name, pipeline, tokenizer, _PROBE, languages)
    prefix = pipeline._preprocess_params.get("prefix", getattr(pipeline, "prefix", None)) or ""
    ids = arguments.pop("input_ids", None)
    if ids is None or ids.tolist() != [tokenizer(prefix + _PROBE)["input_ids"]]:
        refuse_pipeline(name, "changes a text or its tokens before the model reads them")
    given = arguments.pop("generation_config", None)
    with quietly():
        config, others = module._prepare_generation_config(given, **arguments)
        own, _ = module._prepare_generation_config(None)
    decoding = {
        setting: value
        for setting, value in vars(config).items()
        if not setting.startswith("_")
        and setting not in _WITHOUT_EFFECT
        and value != getattr(own, setting, None)
    }
    unknown = [each for each, value in others.items() if value is not None]
    unknown += [setting for setting, value in decoding.items() if not _can_be_saved(value)]
    if unknown := sorted(set(unknown) - _HARMLESS_ARGUMENTS):
        refuse_pipeline(name, f"has its own {' and '.join(unknown)}")
    if config.do_sample:
        log.warning(
            "This pipeline of %s samples, so its replies vary. seqfool tests it without sampling: "
            "what it finds or proves holds for do_sample=False.",
            name,
        )
    new_tokens, total_tokens = _limits(config, arguments, given, module)
    return PipelineGeneration(
        prefix,
        decoding,
        config.num_beams or 1,
        new_tokens,
        total_tokens,
        tidies_spaces=_tidies_spaces(pipeline),
        samples=bool(config.do_sample),
        chat_extras=[each for each in _OF_A_CHAT if pipeline._preprocess_params.get(each)],
    )


def prompt_cut(
    name: str, pipeline: Any, module: Any, tokenizer: Any, **languages: Any
) -> int | None:
    """Return at how many tokens a generator's pipeline cuts a long text, if it does."""
    text = _long_text(module, tokenizer)
    kept = _arguments_of_generate(name, pipeline, tokenizer, text, languages)["input_ids"].shape[1]
    return int(kept) if kept < len(tokenizer(text, verbose=False)["input_ids"]) else None


def text_cut(name: str, pipeline: Any, module: Any, tokenizer: Any) -> int | None:
    """Return the same for a pipeline that hands its settings to the tokeniser."""
    settings, text = pipeline._preprocess_params, _long_text(module, tokenizer)
    if settings.get("truncation") in OF_ONE_SEGMENT:
        settings = settings | {"truncation": True}  # The probe is no pair.

    def unpadded(text: str, **settings: Any) -> list[int]:
        encoded = tokenizer(text, **settings | {"verbose": False})
        ids: list[int] = encoded["input_ids"]
        return ids[: sum(encoded.get("attention_mask", [1] * len(ids)))]

    with quietly():
        kept = len(unpadded(text, **settings))
        if unpadded(_PROBE, **settings) != unpadded(_PROBE, truncation=True, max_length=kept):
            refuse_pipeline(name, "changes a text or its tokens before the model reads them")
    return kept if kept < len(unpadded(text)) else None


def _long_text(module: Any, tokenizer: Any) -> str:
    return "a " * (max(stated_window(module.config, tokenizer), LONGEST_UNCUT) + 1)


def require_usual_steps(name: str, pipeline: Any) -> None:
    """Refuse a subclass whose own code could change a classifier's input or answer."""
    for step in ("__call__", "preprocess", "_forward", "postprocess"):
        if not getattr(pipeline, step).__module__.startswith("transformers."):
            refuse_pipeline(name, f"has its own `{step}`")


def refuse_pipeline(name: str, what_it_does: str) -> NoReturn:
    raise InputError(
        f"This pipeline of {name} {what_it_does}, which seqfool cannot follow. Give a function "
        "that calls it and returns its answer, or give `pipeline.model` to test the model alone."
    )


def _limits(config: Any, arguments: Any, given: Any, module: Any) -> tuple[int | None, int | None]:
    """Return the most new tokens, or else the most tokens in all."""
    if config.max_new_tokens is not None:
        return config.max_new_tokens, None
    configs = (each.to_diff_dict() for each in (given, module.generation_config) if each)
    if any("max_length" in each for each in (arguments, *configs)):
        return None, config.max_length
    return config.max_length, None  # transformers' default counts new tokens alone.


def _tidies_spaces(pipeline: Any) -> bool | None:
    name = "clean_up_tokenization_spaces"
    declared = inspect.signature(pipeline.postprocess).parameters.get(name)
    given = pipeline._postprocess_params.get(name, declared and declared.default)
    return given if isinstance(given, bool) else None


def _can_be_saved(value: object) -> bool:
    try:
        return bool(json.loads(json.dumps(value)) == value)
    except TypeError:
        return False


class _CalledError(Exception):
    pass


class _Listener:
    """Stand in for a pipeline's model."""

    def __init__(self, module: Any) -> None:
        self._module = module

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)

    def generate(self, inputs: Any = None, **arguments: Any) -> NoReturn:
        raise _CalledError({"input_ids": inputs, **arguments})


def _arguments_of_generate(
    name: str, pipeline: Any, tokenizer: Any, text: str, languages: dict[str, Any]
) -> dict[str, Any]:
    own = copy.copy(pipeline)
    own.model, own.tokenizer = _Listener(pipeline.model), tokenizer
    try:
        with quietly():
            own(text, **languages)
    except _CalledError as called:
        return dict(called.args[0])
    except Exception as error:
        refuse_pipeline(name, f"fails on a plain text ({error})")
    refuse_pipeline(name, "never calls `generate`")


class GeneratingTransformer(Transformer):
    """Follow a pipeline's settings, for a causal model or an encoder-decoder."""

    def __init__(
        self, name: str, module: Any, tokenizer: Any, piped: PipelineGeneration | None = None
    ) -> None:
        super().__init__(name, module, tokenizer)
        self.piped = piped or PipelineGeneration()

    def input_of(self, example: Example, prefix: str = "") -> Input:
        return super().input_of(example, prefix or self.piped.prefix)

    def texts_so_far(self, tokens: Sequence[int]) -> list[str]:
        """Return what has been written after each of `tokens`."""
        if not tokens:
            return []
        texts: list[str] = self.tokenizer.batch_decode(
            [list(tokens[:count]) for count in range(1, len(tokens) + 1)],
            skip_special_tokens=True,
            clean_up_tokenization_spaces=self.piped.tidies_spaces,
        )
        return texts

    def fingerprint(self) -> str:
        return with_settings(super().fingerprint(), self.piped.prefix)

    def save(self, folder: Path) -> None:
        if self.piped != PipelineGeneration():
            setattr(self.module.config, SAVED_GENERATION, asdict(self.piped))
        super().save(folder)


Processor = Callable[[Tensor, Tensor], Tensor]
"""A processor maps the tokens so far, and the scores of the next, to the scores to go by."""


class _Wrapped:
    """transformers reads `__call__`'s signature at each token, which is slow for a function."""

    def __init__(self, processor: Processor) -> None:
        self._processor = processor

    def __call__(self, ids: Tensor, scores: Tensor) -> Tensor:
        return self._processor(ids, scores)


@torch.no_grad()
def generate(
    model: Transformer,
    ids: Tensor,
    max_length: int,
    processors: Sequence[Processor],
    **settings: Any,
) -> Tensor:
    """Write one sequence a row, of at most `max_length` tokens with those that it starts from."""
    arguments = {
        "attention_mask": torch.ones_like(ids),
        # As keywords: in a config, transformers 4 puts the model's own over any default.
        "do_sample": False,
        "num_return_sequences": 1,
        "return_dict_in_generate": False,
        "max_new_tokens": None,
        "max_length": max_length,
        "logits_processor": LogitsProcessorList(map(_Wrapped, processors)),
    }
    if settings.get("stop_strings"):
        arguments["tokenizer"] = model.tokenizer
    with model.running():
        written: Tensor = model.module.generate(input_ids=ids, **arguments | settings)
    return written


def is_cut_off(tokens: Sequence[int], limit: int, stops: Collection[int], config: Any) -> bool:
    """Return whether the limit ended `tokens`. BART and its like must write an end token there."""
    is_forced = config.forced_eos_token_id is not None
    return len(tokens) >= limit and (is_forced or tokens[-1] not in stops)


def decode(
    model: Transformer,
    ids: Tensor,
    limit: int,
    stops: Collection[int],
    **settings: Any,
) -> list[tuple[list[int], float]]:
    """Return up to `limit` new tokens for each row, and the smallest margin of any of them.

    Among the `settings` for `generate` may be `processors`, which change the scores first.
    """
    processors = settings.pop("processors", ())
    start, steps = 1 if model.module.config.is_encoder_decoder else ids.shape[1], []

    def record_margins(_written: Tensor, scores: Tensor) -> Tensor:
        best = scores.amax(dim=1)
        margin = top_margin(scores).masked_fill(~best.isfinite(), torch.nan)
        if len(scores) > len(ids):
            # A beam whose every token is banned has no margin, and is no fault.
            margin = margin.masked_fill(best.isneginf(), torch.inf)
        steps.append(margin.view(len(ids), -1).amin(dim=1))
        return scores

    written = generate(model, ids, start + limit, [*processors, record_margins], **settings)
    rows = []
    for tokens, margins in zip(written[:, start:].tolist(), torch.stack(steps).T, strict=True):
        count = next((n + 1 for n, token in enumerate(tokens) if token in stops), len(tokens))
        if margins[:count].isnan().any():
            raise no_answer(model.name)
        rows.append((tokens[:count], float(margins[:count].min())))
    return rows
