"""A model on a server, whose answer is its reply."""

import hashlib
from abc import abstractmethod
from collections.abc import Hashable, Sequence

from seqfool.core.errors import NoAnswerError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Reply
from seqfool.models.server.protocol import Completion, Settings
from seqfool.models.server.session import SAMPLES, VARIES, Session
from seqfool.tasks.reply import FreeReply, Written, answer_start, cut_off

_AT_A_LIMIT = ("length", "max_tokens", "model_length")


class ServedModel(Model):
    is_remote = True
    depends_on_columns = True
    default_field = "text"

    def __init__(self, session: Session, request: Settings) -> None:
        self.session, self.request, self.name = session, request, request.model

    @abstractmethod
    def reply_from(self, completion: Completion, strings: Input) -> Reply: ...

    def written(self, completion: Completion) -> Written:
        """The reply, or a NoAnswerError if its text is not all of the model's answer."""
        if completion.calls_a_tool:
            raise NoAnswerError(
                f"The reply is a tool call, and seqfool compares only the text of {self.name}. "
                "Give a function that returns the call's name and arguments as text."
            )
        if completion.finish_reason == "content_filter":
            raise NoAnswerError(f"The server's content filter stopped the reply of {self.name}.")
        text, limit = completion.text, self.request.max_tokens
        start, is_cut = answer_start(text), completion.finish_reason in _AT_A_LIMIT
        has_thought = start != 0 or bool(completion.thinking)
        if start is None or (is_cut and (has_thought or not self.request.continues)):
            raise cut_off(self.name, limit)
        return Written(
            text[start:].strip(), (), thinking=text[:start], limit_reached=limit if is_cut else None
        )

    def completions(self, inputs: Sequence[Input]) -> list[Completion]:
        return self.session.completions(self.request, [strings.seen() for strings in inputs])

    def predict(self, inputs: Sequence[Input]) -> list[Reply]:
        return list(map(self.reply_from, self.completions(inputs), inputs))

    def reply(self, strings: Input, in_full: bool = False) -> Reply:
        return self.reply_from(self.session.fresh_completion(self.request, strings.seen()), strings)

    def keys(self, inputs: Sequence[Input]) -> list[Hashable]:
        return [(strings.seen(), strings.choices) for strings in inputs]

    def is_repeatable(self, strings: Input) -> bool:
        return self.session.is_repeatable(self.request, strings.seen())

    def measure_noise(self) -> None:
        """Since the last job, the server may have been given another model of the same name."""
        self.session.forget()

    def remarks(self, strings: Input) -> list[str]:
        if not self.request.sets_temperature:
            return [SAMPLES]
        return [VARIES] if self.session.has_varied else []

    def fingerprint(self) -> str:
        """Without the address, so that a job can resume on another port."""
        asked = self.request
        stored = ("server", asked.model, asked.chat, asked.system, asked.max_tokens)
        return hashlib.sha256(repr((*stored, asked.alternatives)).encode()).hexdigest()

    def why_untrainable(self) -> str:
        return (
            f"{self.name} is on a server, where seqfool cannot train it. Give its Hugging Face "
            "name or folder, without --base-url."
        )


class ServedReplies(ServedModel):
    task = FreeReply()

    def __init__(self, session: Session, request: Settings) -> None:
        super().__init__(session, request)
        kind = "continuation" if request.continues else "reply"
        self.reading = f"the server's {kind}, of up to {request.max_tokens:,} tokens"

    def reply_from(self, completion: Completion, strings: Input) -> Reply:
        written = self.written(completion)
        if not written.text:
            # Otherwise a model that never gets to its answer would look robust.
            raise NoAnswerError(
                f"{self.name} gave an empty reply. If it thinks before it answers, raise "
                "--max-new-tokens."
            )
        return Reply(written)
