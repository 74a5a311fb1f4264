"""Say, before the first request, how many requests and tokens a job is expected to use."""

import json
import math
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from statistics import fmean
from typing import Any

from seqfool.core.conversation import MESSAGES
from seqfool.core.cost import current_ledger
from seqfool.core.errors import InputError
from seqfool.core.example import CHOICES, Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.core.request import ROW_SETTINGS, RequestTemplate, samples
from seqfool.core.utils import counted
from seqfool.data.spool import Spool
from seqfool.edits.space import EditSpace
from seqfool.models.options import LoadRequest
from seqfool.models.session import estimated_tokens
from seqfool.options.declaring import picked
from seqfool.options.editing import SpaceOptions
from seqfool.options.loading import LoadOptions
from seqfool.options.sampling import SAMPLES
from seqfool.options.shared import SearchOptions
from seqfool.search.methods.baselines import Exhaustive, RandomEdits
from seqfool.search.methods.guided.efforts import LABEL_EFFORTS
from seqfool.search.plan import make_plan
from seqfool.tasks.classification import Classification

ROWS_MEASURED = 100
CHECKS_A_ROW = 4
"""A row's clean text is sent at the start, and again after a break or a proof."""
TOKENS_OF_A_CHAT = 12
"""A chat template adds about this many to each request."""
EDITS_A_CHARACTER = 52
REPLIES_IF_SAMPLED = 3
"""Testing the candidates of a noisy model takes this many replies for each query."""
SINCE_IT_SAMPLES = "The model samples, so this takes the place of any earlier figure. "

RequestsARow = Callable[[Example], float]


def expect(
    model: Any,
    rows: Spool | Sequence[Example],
    options: Mapping[str, Any],
    requests_a_row: RequestsARow,
    bound: str = "about",
    note: str = "",
    is_revised: bool = False,
) -> None:
    """Have the forecast shown if the job turns out to send requests.

    The first one set holds, unless a later one `is_revised` for a model that samples unasked.
    """

    def forecast(probes: int) -> str:
        count = rows.rows if isinstance(rows, Spool) else len(rows)
        # The job may be part way through iterating over the rows.
        some = [rows[n] for n in range(0, count, math.ceil(count / ROWS_MEASURED) or 1)]
        if not some:
            return ""
        settings = model.use.settings if isinstance(model, Model) else {}
        settings = {**settings, **LoadRequest.of(picked(LoadOptions, options)).use()}
        each = list(map(requests_a_row, some))
        tokens = (n * _tokens(row, settings) for n, row in zip(each, some, strict=True))
        requests = _rounded(probes + count * fmean(each))
        return (
            f"Expect {bound} {counted(requests, 'request')} for "
            f"{counted(count, 'row')}, with about {_rounded(count * fmean(tokens)):,} tokens in "
            f"the prompts. The replies' tokens come on top. "
            f"{SINCE_IT_SAMPLES * is_revised}{note}"
        ).rstrip()

    ledger = current_ledger()
    if is_revised or not (ledger.forecast or ledger.used["requests"]):
        ledger.forecast = forecast


def _rounded(number: float) -> int:
    """Round up to two significant digits."""
    unit: int = 10 ** max(len(str(int(number))) - 2, 0)
    return math.ceil(number / unit) * unit


def _tokens(row: Example, settings: Mapping[str, Any]) -> int:
    body = settings.get("request_file")
    fixed = [settings.get("template"), settings.get("system"), _as_read(body)]
    written = json.dumps(fixed)
    read = {
        name: cell
        for name, cell in row.columns.items()
        if (name in (MESSAGES, *ROW_SETTINGS) or f"{{{name}}}" in written) and cell != row.text
    }
    text = None if MESSAGES in read else row.text
    return TOKENS_OF_A_CHAT + estimated_tokens([fixed, text, row.pair, _as_read(read)])


def _as_read(fields: Any) -> Any:
    """A model reads tools and schemas as JSON, with their keys."""
    if not isinstance(fields, dict):
        return fields
    return [json.dumps(each) if name in ROW_SETTINGS else each for name, each in fields.items()]


class _AnyModel(Model):
    """A row's edits are counted on this, since a server is probed as it is loaded."""

    task = Classification()

    def predict(self, inputs: Sequence[Input]) -> list[Any]:
        raise NotImplementedError


def _asks_to_sample(options: Mapping[str, Any]) -> bool:
    """Tell whether the user's own request samples. A server does unless it is told not to."""
    asked = samples(LoadRequest.of(picked(LoadOptions, options))["request_file"])
    is_unsaid = asked is None and options["request_file"] and options["base_url"]
    return bool(asked or is_unsaid)


def samples_asked(options: Mapping[str, Any], usual: int = SAMPLES) -> int:
    """Return the samples that a job is known to draw before its model is asked, or 0."""
    return int(options["samples"] or usual * _asks_to_sample(options))


def requests_if_sampled(queries: int, samples: int) -> int:
    return REPLIES_IF_SAMPLED * (queries + samples)


def requests_of_a_search(options: Mapping[str, Any]) -> RequestsARow:
    """Return the most that a row takes, which is what it takes if nothing breaks it."""

    def requests(row: Example) -> float:
        request = LoadRequest.of(picked(LoadOptions, options))["request_file"]
        queries = _queries(row, picked(SearchOptions, options), request)
        if drawn := samples_asked(options):
            return requests_if_sampled(queries, drawn)
        return CHECKS_A_ROW + queries

    return requests


def _queries(row: Example, options: SearchOptions, request: Any) -> int:
    if options["max_queries"] or options["method"] == RandomEdits.name:
        return options["max_queries"] or RandomEdits.default_max_queries or 0
    singles = _single_edits(_edited_part(row, options["field"], request), options)
    effort = LABEL_EFFORTS[options["effort"]]
    if options["method"] == Exhaustive.name:
        sizes = range(1, min(options["max_edits"] or 1, 4) + 1)
        return sum(math.comb(singles, size) for size in sizes)
    # Each smaller success earns another round of combinations.
    combined = 2 * effort.combinations * (options["max_edits"] != 1)
    return min(effort.single_edits(singles), singles) + combined + singles * effort.tries_every_edit


def _edited_part(row: Example, field: str | None, request: Any) -> Example:
    """Return a row whose text is all that `--field` names, such as the retrieved passages."""
    with suppress(InputError):
        filled = RequestTemplate(request, reads_every_column=True).filled(row, {CHOICES: ""})
        if field and filled:
            strings = Input.of_row(row).with_request(filled).opened(field)
            return Example(row.id, " ".join(map(strings.field, strings.fields_for(field))))
    return row


def _single_edits(row: Example, options: SearchOptions) -> int:
    # Options that name files or other models are left out.
    space = {n: v for n, v in picked(SpaceOptions, options).items() if n != "field"}
    plain = {n: v for n, v in space.items() if not isinstance(v, os.PathLike)}
    own = {name: dict(options)[name] for name in ("unit", "language", "method")}
    with suppress(InputError):
        plan = make_plan(picked(SearchOptions, plain | own | {"synonyms": None}), _AnyModel())
        return EditSpace(_AnyModel(), Input.of_row(row), plan.rules).size(1)
    return EDITS_A_CHARACTER * len(row.text)
