"""Put a loaded model to a use: a prompt, a set of choices, or documents to rank."""

import copy
import logging
from dataclasses import replace

from seqfool.core.errors import InputError
from seqfool.core.model import Model, Trainable
from seqfool.models.options import LoadRequest
from seqfool.models.uses.answer_path import with_final_number
from seqfool.models.uses.answers import MultiLabelModel
from seqfool.models.uses.prompts import as_prompted, as_templated, would_reply
from seqfool.models.uses.request import with_request
from seqfool.tasks.ranking import Ranking
from seqfool.tasks.registry import task_from

log = logging.getLogger("seqfool")

COLUMNS_OF_A_USE = frozenset({"choices", "candidates", "messages"})


def _as_ranker(model: Model, request: LoadRequest) -> Model | None:
    if not (isinstance(model, Trainable) or isinstance(model.task, Ranking)):
        return None  # No other model has to wait for these imports.
    from seqfool.models.uses.corpus import as_ranker

    return as_ranker(model, request)


def _as_zero_shot(model: Model, request: LoadRequest) -> Model | None:
    if not (isinstance(model, Trainable) and model.is_transformer):
        return None
    from seqfool.models.backends.huggingface.zero_shot import as_zero_shot

    return as_zero_shot(model, request)


def _with_threshold(model: Model, request: LoadRequest) -> Model | None:
    if request["threshold"] is None or not isinstance(model, MultiLabelModel):
        return None
    own = copy.copy(model)
    own.threshold = request["threshold"]
    return as_templated(own, request.updated(threshold=None))


USES = (as_prompted, _as_ranker, _as_zero_shot, _with_threshold)
"""The first that returns a model is taken. Each returns None for a request that is not for it."""


def put_to_use(model: Model, request: LoadRequest) -> Model:
    """Return the model that the request asks for. One already in use keeps its other options."""
    request = with_final_number(model, request, would_reply(model, request))
    if model.use.base is not None:
        may_change = model.use.prompt or model.use.depends_on_columns
        has_columns = not COLUMNS_OF_A_USE.isdisjoint(request.columns)
        if _has_task(model, request) and not (request.use() or (has_columns and may_change)):
            return model
        model, request = model.use.base, request.updated(**{**model.use.settings, **request.use()})
    if isinstance(model, Trainable):
        from seqfool.models.uses.heads import with_head_for

        model = with_head_for(model, request.task_name)
    template = request["template"] or ""
    if "\\n" in template and "\n" not in template:
        log.warning(r"The template has \n, which is no line break. Use --template-file.")
    asked, rest = with_request(model, request), request.updated(request_file=None)
    used = next(filter(None, (use(asked, rest) for use in USES)), None) or as_templated(asked, rest)
    if used is not model:
        used.use = replace(used.use, base=model, settings={**used.use.settings, **request.use()})
    if not _has_task(used, request):
        raise InputError(
            f"{used.name} cannot be read as a model for {request.task_name}: its task is "
            f"{used.task.name}. Leave out --task."
        )
    return used


def _has_task(model: Model, request: LoadRequest) -> bool:
    return request["task"] is None or model.task.name == task_from(request["task"]).name
