"""Pick the answer from a reply: by a path into its JSON, by a pattern, or as ranked ids."""

from collections.abc import Sequence
from dataclasses import replace

from seqfool.core.errors import InputError, NoAnswerError, OutputTypeError
from seqfool.core.example import CHOICES, WORKED_SOLUTION
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.replies import Answer, Reply
from seqfool.data.qrels import read_qrels
from seqfool.models.options import LoadRequest
from seqfool.models.uses.answer_pattern import PickedAnswer, Picking, takes_a_pattern
from seqfool.options.answers import FINAL_NUMBER, WHOLE
from seqfool.tasks.application import PickedValue
from seqfool.tasks.reply import NO_ANSWER, Written
from seqfool.tasks.seq2seq import Seq2Seq
from seqfool.tasks.sources import RankedIds, ranked_ids
from seqfool.tasks.structured import NOTHING_FOUND, Structured, structured

PICKING = ("answer_pattern", "answer_path", "qrels", "top_k")
"""These options pick from what any model writes."""


class PickedByPath(Picking):
    def __init__(self, writer: Model, path: str) -> None:
        super().__init__(writer, path)
        self.task = PickedValue()
        self.output_type = "JSON" if path == WHOLE else f"the part of the JSON that {path} picks"

    def _part_of(self, reply: Reply, strings: Input) -> Reply:
        given = reply.answer.whole if isinstance(reply.answer, Structured) else reply.answer
        whole = given if isinstance(given, Written) else Written(given.text, given.tokens)
        return replace(structured(whole, strings, self.rule), ratings=reply.ratings)


class _IdRanker(PickedByPath):
    def __init__(self, writer: Model, path: str, task: RankedIds) -> None:
        super().__init__(writer, path)
        self.task, self.top_k, self.output_type = task, task.top_k, task.output_type

    def _around(self, writer: Model) -> Picking:
        assert isinstance(self.task, RankedIds)
        return _IdRanker(writer, self.rule, self.task)

    def _part_of(self, reply: Reply, strings: Input) -> Reply:
        read = super()._part_of(reply, strings).answer
        assert isinstance(read, Structured)
        ids = [] if read.fault == NOTHING_FOUND else ranked_ids(None if read.fault else read.value)
        if ids is None:
            raise NoAnswerError(
                f"{self.name} gave {read.text!r:.80}, which is no list of ids. Pick that with "
                "--answer-path. For vectors, give the documents with --corpus."
            )
        shown = ", ".join(ids[: self.top_k]) or NO_ANSWER
        return Reply(Answer(shown, read.tokens), ratings=reply.ratings, value=ids)


def asks_for_ids(model: Model, request: LoadRequest) -> bool:
    is_named = request.task_name == RankedIds.name or request["qrels"] is not None
    return isinstance(model.task, RankedIds) or (is_named and request["corpus"] is None)


def picking_options(model: Model, request: LoadRequest) -> Sequence[str]:
    """Name the options that `with_answer` honours for a model that writes."""
    if isinstance(model.task, RankedIds) and request["corpus"] is not None:
        raise OutputTypeError(
            f"{model.name} gives ranked ids, so it searches its own documents. Give --task "
            "retrieval or --qrels in place of --corpus."
        )
    return ("answer_path", "qrels", "top_k") if asks_for_ids(model, request) else PICKING[:2]


def with_answer(model: Model, request: LoadRequest) -> Model:
    """Apply the path, and then the pattern to what it picks."""
    path, pattern = request["answer_path"], request["answer_pattern"]
    if asks_for_ids(model, request):
        qrels = None if request["qrels"] is None else read_qrels(request["qrels"])
        task = RankedIds(request["top_k"] or 1, qrels)
        return _IdRanker(model, path or WHOLE, task).with_its_bare_model()
    model = model if path is None else PickedByPath(model, path).with_its_bare_model()
    return model if pattern is None else PickedAnswer(model, pattern).with_its_bare_model()


def refuse_beside_choices(request: LoadRequest) -> None:
    for name in filter(request.options.get, PICKING[:2]):
        raise InputError(f"{request.flag(name)} is for a reply without choices. Leave one out.")


def with_final_number(model: Model, request: LoadRequest, can_write: bool) -> LoadRequest:
    """Read a reply's final number where the rows' answers end in one, as GSM8K's do."""
    given = {**model.use.settings, **request.use()}
    is_free = not {"answer_pattern", CHOICES} & given.keys() and CHOICES not in request.columns
    writes = can_write or (takes_a_pattern(model) and not model.task.copies_its_input)
    is_asked = writes and request.task_name in (None, Seq2Seq.name)
    if WORKED_SOLUTION in request.columns and is_free and is_asked:
        return request.updated(answer_pattern=FINAL_NUMBER)
    return request
