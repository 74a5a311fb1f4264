"""A served model with its prompt."""

from seqfool.core.errors import InputError
from seqfool.core.inputs import Prompt
from seqfool.core.model import Model
from seqfool.models.options import LoadRequest
from seqfool.models.uses.answer_pattern import with_answer_pattern


def as_served_use(model: Model, request: LoadRequest) -> Model | None:
    if not model.is_remote:
        return None
    # These need the server extra.
    from seqfool.models.backends.server.classifier import ServedClassifier
    from seqfool.models.backends.server.session import ServedModel, ServedReplies

    if not isinstance(model, ServedModel):
        return None
    has_choices = request.choices is not None or "choices" in request.columns
    if has_choices and request.answer_pattern is not None:
        raise InputError("--answer-pattern is for a reply without choices. Leave one out.")
    if request.chat is False and request.system is not None:
        raise InputError("--system is a message of a chat. With --no-chat, put it in --template.")
    request.allow_uses(
        model.name, "template", "chat", "system", "choices", "answer_pattern", "max_new_tokens"
    )
    wanted = model.request._replace(
        chat=request.chat is not False,
        system=request.system,
        max_tokens=request.max_new_tokens or model.request.max_tokens,
        continues=request.chat is False and request.max_new_tokens is not None,
    )
    session = model.session
    offered = session.probed(wanted, wants_log_probs=has_choices)
    used: Model = (
        ServedClassifier(session, offered, request.choices or ())
        if has_choices
        else ServedReplies(session, offered)
    )
    used.prompt = None if request.template is None else Prompt(request.template)
    if request.answer_pattern is not None:
        return with_answer_pattern(used, request.answer_pattern)
    return used
