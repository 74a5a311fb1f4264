"""A generator with a prompt: which options make it a classifier, and which a writer of replies."""

from seqfool.core.choices import CHOICES
from seqfool.core.errors import InputError
from seqfool.core.model import Model
from seqfool.core.prompts import Prompt
from seqfool.models.huggingface.causal import CausalModel
from seqfool.models.huggingface.chat import Chat
from seqfool.models.huggingface.prompted_choices import PromptedChoices
from seqfool.models.huggingface.prompted_model import Generator
from seqfool.models.huggingface.prompted_reply import PromptedReply
from seqfool.models.load_options import LoadRequest
from seqfool.models.picked_answer import with_answer_pattern
from seqfool.tasks.classification import Classification
from seqfool.tasks.next_word import NextWord
from seqfool.tasks.seq2seq import Seq2Seq

_OF_ANY_PROMPT = ("template", "chat", "system")


def as_prompted(model: Model, request: LoadRequest) -> Model | None:
    if not isinstance(model, Generator) or not _asks_for_a_prompt(model, request):
        return None
    template = Prompt().written if request.template is None else request.template
    chat = _chat(model, request)
    if _has_choices(request):
        request.allow_uses(f"{model.name} with choices", *_OF_ANY_PROMPT, "choices")
        if isinstance(model, CausalModel) and chat is None:
            template = template.rstrip(" ")  # The space is part of a choice's first token.
        return PromptedChoices(model, template, chat, request.choices or ())
    request.allow_uses(model.name, *_OF_ANY_PROMPT, "answer_pattern", "max_new_tokens")
    writer = PromptedReply(model, template, chat, request.max_new_tokens)
    if request.answer_pattern is None:
        return writer
    return with_answer_pattern(writer, request.answer_pattern)


def _asks_for_a_prompt(model: Generator, request: LoadRequest) -> bool:
    if request.task_name == NextWord.name:
        return False
    # A translator writes a whole text as it is, and a causal model only one word.
    if isinstance(model, CausalModel) and _asks_for_a_reply(request):
        return True
    given = (request.template, request.system, request.choices, request.max_new_tokens)
    return bool(request.chat) or any(each is not None for each in given)


def _has_choices(request: LoadRequest) -> bool:
    if request.choices is not None or request.task_name == Classification.name:
        return True
    has_a_column = CHOICES in request.columns and request.template is not None
    return has_a_column and not _asks_for_a_reply(request)


def _asks_for_a_reply(request: LoadRequest) -> bool:
    return (
        request.answer_pattern is not None
        or request.max_new_tokens is not None
        or request.task_name == Seq2Seq.name
    )


def _chat(model: Generator, request: LoadRequest) -> Chat | None:
    if request.chat is False:
        if request.system is not None:
            raise InputError("--system is part of a chat. Leave it out, or leave out --no-chat.")
        return None
    by_default = request.template is not None and model.tokenizer.chat_template
    if request.chat or request.system is not None or by_default:
        return Chat(model.name, model.tokenizer, request.system)
    return None
