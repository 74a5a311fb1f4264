"""Have a model read the user's own request, or rows that are conversations."""

import copy
from dataclasses import replace

from seqfool.core.conversation import MESSAGES
from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.core.request import RequestTemplate, samples
from seqfool.models.options import LoadRequest
from seqfool.models.uses.prompts import ScoringGenerator
from seqfool.options.declaring import flag
from seqfool.tasks.next_word import NextWord

_IN_THE_REQUEST = {
    "template": "its messages",
    "system": "its messages",
    "max_new_tokens": "its max_tokens",
}


def with_request(model: Model, request: LoadRequest) -> Model:
    """Return the model with the request that it is to send for each row."""
    given, own = request["request_file"], model.use.request
    if isinstance(model, ScoringGenerator):
        is_asked = given is not None or (MESSAGES in request.columns and model.can_chat)
        own = RequestTemplate() if is_asked and request.task_name != NextWord.name else None
    if own is None:
        request.refuse("request_file", model.name)
        return model
    for name, place in _IN_THE_REQUEST.items():
        if given is not None and request[name] is not None:
            raise InputError(
                f"--request-file is sent as it is. Leave out {flag(name)}, and put that in {place}."
            )
    if given is None and request["chat"] is False:
        own = None
    elif given is not None or request["system"] is not None:
        own = replace(own, given=given, system=request["system"])
    if own is model.use.request:
        return model
    model = copy.copy(model)
    model.use = replace(model.use, request=own)
    return model.sampling() if isinstance(model, ScoringGenerator) and samples(given) else model
