"""Putting a loaded model to a use: a prompt, a set of choices, or documents to rank."""

import copy
import logging
from dataclasses import replace

from seqfool.core.errors import InputError
from seqfool.core.inputs import Prompt
from seqfool.core.model import Model, Trainable
from seqfool.models.backends.server.uses import as_served_use
from seqfool.models.options import LoadRequest, Use
from seqfool.models.uses.answer_pattern import as_picked_answer
from seqfool.models.uses.choices import MultiLabelModel
from seqfool.tasks.ranking import Ranking
from seqfool.tasks.registry import task_from

log = logging.getLogger("seqfool")

COLUMNS_OF_A_USE = frozenset({"choices", "candidates"})


def put_to_use(model: Model, request: LoadRequest) -> Model:
    """The model that the request asks for. One that is already in use keeps its other options."""
    if model.base is not None:
        asks_for_a_task = request.task is not None and not _has_task(model, request)
        has_columns = not COLUMNS_OF_A_USE.isdisjoint(request.columns)
        may_change = has_columns and (model.prompt or model.depends_on_columns)
        if not (request.use() or asks_for_a_task or may_change):
            return model
        model, request = model.base, replace(request, **{**model.settings, **request.use()})
    if isinstance(model, Trainable):
        from seqfool.models.uses.heads import read_as

        model = read_as(model, request.task_name)
    if "\\n" in (request.template or "") and "\n" not in (request.template or ""):
        log.warning(r"The template has \n, which is no line break. Use --template-file.")
    used = next(filter(None, (use(model, request) for use in _uses(model))), None)
    used = used or _in_a_template(model, request)
    if used is not model:
        used.base, used.settings = model, {**used.settings, **request.use()}
    if request.task is not None and not _has_task(used, request):
        raise InputError(
            f"{used.name} cannot be read as a model for {request.task_name}: its task is "
            f"{used.task.name}. Leave out --task."
        )
    return used


def _uses(model: Model) -> list[Use]:
    return [as_served_use, *_uses_with_tensors(model), as_picked_answer, _with_threshold]


def _uses_with_tensors(model: Model) -> list[Use]:
    """Only a network or a ranker has these, so no other model waits for PyTorch."""
    if not (isinstance(model, Trainable) or isinstance(model.task, Ranking)):
        return []
    from seqfool.models.backends.network import Network
    from seqfool.models.uses.corpus import as_ranker
    from seqfool.models.wrapper import Derived

    network = model.network if isinstance(model, Derived) else model
    return [as_ranker, *(network.uses if isinstance(network, Network) else ())]


def _has_task(model: Model, request: LoadRequest) -> bool:
    return model.task.name == task_from(request.task).name


def _with_threshold(model: Model, request: LoadRequest) -> Model | None:
    if request.threshold is None or not isinstance(model, MultiLabelModel):
        return None
    own = copy.copy(model)
    own.threshold = request.threshold
    return _in_a_template(own, replace(request, threshold=None))


def _in_a_template(model: Model, request: LoadRequest) -> Model:
    """Any model that gives no spans or documents can read its text inside a template."""
    request.allow_uses(model.name, *(["template"] if model.takes_templates else []))
    if request.template is None:
        return model
    own = copy.copy(model)
    own.prompt, own.default_field = Prompt(request.template), "text"
    return own
