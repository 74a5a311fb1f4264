"""An attack takes one row from its clean answer to its result, and checks what that rests on."""

import math
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, replace
from itertools import chain
from random import Random
from typing import Generic, NamedTuple, TypeVar

from rapidfuzz.distance import Levenshtein

from seqfool.core.capabilities import Guarding, Outputs, Runtime, Speedups, Window
from seqfool.core.edits import Candidate
from seqfool.core.errors import InputError, JobError, SamplingError, describe_error, may_be_the_text
from seqfool.core.example import Example
from seqfool.core.goal import NoScreen, is_met
from seqfool.core.inputs import Input
from seqfool.core.model import (
    Model,
    Observation,
    columns_of,
    gradients_of,
    input_of,
    observed,
    trainable_of,
)
from seqfool.core.replies import Reply
from seqfool.core.result import (
    CHANGED_BY_DEFENCE,
    COVERED,
    FLAGGED,
    FOR_REVIEW,
    JUDGED,
    NO_LEGAL_EDIT,
    SAMPLED,
    SMALL_CHANGE,
    TOO_NOISY,
    Result,
    Status,
    result_of,
    stored_value,
    with_adversarial,
    with_edits_of,
)
from seqfool.core.rewrites import Rewritten, rewrites_in
from seqfool.core.utils import in_batches
from seqfool.edits.enumerator import Enumerator
from seqfool.edits.rewrite_space import edit_space, has_rewrites
from seqfool.edits.space import EditSpace
from seqfool.metrics.gate import misreading
from seqfool.search.driver import Driver
from seqfool.search.lessons import Lessons, lessons_for
from seqfool.search.methods.baselines import Exhaustive
from seqfool.search.methods.guided import Guided
from seqfool.search.plan import Plan
from seqfool.search.pool import Calls, Done, pooled_reply, run_pooled
from seqfool.search.protocol import Method, Search
from seqfool.search.sampling import SampledVerifier
from seqfool.search.verifier import (
    DEPENDS_ON_BATCH,
    Verdict,
    Verifier,
    check_consistency,
    require_the_same_break,
)

ROWS_POOLED_ON_A_GPU, ROWS_POOLED_FOR_DECODING = 32, 16
CANDIDATES_JUDGED_AT_ONCE = 16
INFERRED_OUTPUT_TYPE = "Nothing is proved on a guessed reading of the output."
QUERIES_FOR_A_FLAG = 64
EVERY_SINGLE_EDIT = "Proved for one edit: each was tried. Several together were only searched."
ONLY_A_SAMPLE = "Only a few generated rewordings were tried, so nothing is proved."
NOT_COVERED = (
    "The guard's guarantee does not reach this goal, so every edit was tried. Its settings change= "
    "and chrf= say what it flags."
)

RowAttack = Callable[[Model, Example, Plan], Calls[Result]]
Item = TypeVar("Item")


class Started(NamedTuple):
    """A row has started once its clean answer is known."""

    search: Search
    verifier: Verifier


def default_pool(model: Model) -> int:
    if not str(Runtime.of(model).device).startswith("cpu"):
        return ROWS_POOLED_ON_A_GPU
    return ROWS_POOLED_FOR_DECODING if Speedups.of(model).can_batch_exactly else 1


def attack_row(
    model: Model,
    example: Example,
    plan: Plan,
    trusts_the_defence: bool = False,
    trusts_the_output_type: bool = False,
    lessons: Lessons | None = (),
) -> Calls[Result]:
    original = original_of(model, example, plan)
    reply = None if plan.samples else (yield from pooled_reply(model, original))
    search, verifier = start_search(model, example, plan, reply)
    search.lessons = lessons_for(example.id, lessons)
    clean = clean_result(example, plan, verifier, trusts_the_defence)
    if clean.status != "failed":
        return clean
    return (yield from run_search(search, verifier, plan.method, clean, trusts_the_output_type))


@dataclass(frozen=True)
class RowWork(Generic[Item, Done]):
    """Say what is done with each row, in a form that can be sent to a worker."""

    do: Callable[[Model, Item, Plan], Calls[Done]]
    in_error: Callable[[Item, Plan, str], Done]
    """This makes the record of a row that raised, from the message."""
    usual_pool: Callable[[Model], int] = default_pool

    def run(
        self, model: Model, rows: Iterable[Item], plan: Plan, pool: int, strict: bool = False
    ) -> Generator[Done, None, None]:
        """Yield records as they finish. With `strict`, a row that fails raises."""

        def guarded(row: Item) -> Calls[Done]:
            try:
                record = yield from self.do(model, row, plan)
            except Exception as error:
                if strict or isinstance(error, JobError):
                    raise
                return self.in_error(row, plan, describe_error(error))
            if strict and record.error:
                raise InputError(record.error)
            return record

        with Runtime.of(model).cached():
            yield from run_pooled(model, map(guarded, rows), pool)


def attack_examples(
    model: Model,
    examples: Iterable[Example],
    plan: Plan,
    pool: int,
    *,
    attack: RowAttack = attack_row,
    strict: bool = False,
) -> Generator[Result, None, None]:
    """Yield results as they finish. A row that fails becomes an `error` record, unless `strict`."""
    return RowWork(attack, error_result).run(model, examples, plan, pool, strict)


def _given(example: Example, plan: Plan, status: Status) -> Result:
    return replace(result_of(example, plan.name, status), target=plan.target_of(example))


def error_result(example: Example, plan: Plan, message: str) -> Result:
    return replace(_given(example, plan, "error"), error=message)


def check_example(model: Model, example: Example, plan: Plan) -> None:
    """Raise what is wrong with a row or its options, without running the model."""
    rules = replace(plan.rules, word_source=None) if plan.options["masked_lm"] else plan.rules
    space = edit_space(model, input_of(model, example, plan.options["prefix"]), rules)
    is_sized = not (plan.options["masked_lm"] or Guarding.of(model).may_flag)
    if isinstance(plan.method, Exhaustive) and is_sized:
        budget = plan.options["max_queries"] or math.inf
        Enumerator(space, Speedups.of(model).correcting).require_feasible(plan.max_edits, budget)


def original_of(model: Model, example: Example, plan: Plan) -> Input:
    return input_of(model, example, plan.options["prefix"]).opened(plan.rules.field)


def start_search(
    model: Model,
    example: Example,
    plan: Plan,
    reply: Reply | None = None,
    earlier: str | None = None,
) -> Started:
    """Prepare the search of a row.

    `reply` is its clean reply, if that is known. `earlier` is the usual output of a model that
    samples, as an earlier pass found it.
    """
    original = original_of(model, example, plan)
    goal = plan.goal_for(model, example)
    sampled = plan.samples and SampledVerifier(model, example, original, goal, plan, earlier)
    if sampled:
        clean = sampled.clean
    else:
        clean = observed(model, example, original, reply or model.reply(original))
    space = edit_space(model, original, plan.rules, model.task.protected(clean))
    # A flagged reply may hold no answer, and its row is not searched.
    screen = None if clean.flagged else goal.screen(clean)
    verifier = sampled or Verifier(goal, clean, has_a_screen=screen is not None)
    # The row's text is the seed, so that the order of rows does not matter. Stored runs rest on it.
    random = Random(f"{plan.options['seed']}\0{example.text}\0{example.pair}")
    search = Search(
        space,
        screen or NoScreen(clean),
        plan.max_edits,
        plan.options["max_queries"],
        random,
        has_gradients=gradients_of(model) is not None,
        coverage=verifier.coverage,
    )
    return Started(search, verifier)


def clean_result(
    example: Example, plan: Plan, verifier: Verifier, trusts_the_defence: bool = False
) -> Result:
    """Return the row before any search. It is `failed` so far, if there is anything to break."""
    model, clean = verifier.model, replace(verifier.clean, judge=plan.goal.judge)
    result = replace(
        _given(example, plan, "failed"),
        output=clean.output,
        top=clean.top,
        value=stored_value(clean.reply.value),
        columns=columns_of(model, example),
        notes=Window.of(model).warnings(clean.input),
        noise=verifier.noise,
    )
    if clean.flagged:
        flagged = replace(result, correct=False, flagged=True, suspect=clean.suspect)
        return _ended(flagged, "skipped", FLAGGED)
    result = replace(result, notes=[*result.notes, *model.task.warnings(clean)])
    try:
        correct = model.task.is_correct(clean, example)
        result = replace(result, expected=stored_value(model.task.expected(model, example)))
    except JobError:
        raise
    except InputError as error:
        # The record keeps the output, from which a label map can be advised.
        return replace(result, status="error", error=str(error))
    result = replace(result, correct=None if correct is None else bool(correct))
    if result.correct is False:
        return _ended(result, "skipped", "The model is already wrong.")
    if correct is None and not trusts_the_defence and _is_lost_to_defence(verifier, plan):
        # Its answer can still be attacked, so the row is not skipped.
        result = replace(result, correct=False, notes=[*result.notes, CHANGED_BY_DEFENCE])
    if verifier.is_met(clean.input, clean.reply):
        return _ended(result, "skipped", "The clean answer already meets the goal.")
    return result


def _is_lost_to_defence(verifier: Verifier, plan: Plan) -> bool:
    if isinstance(verifier, SampledVerifier):
        return verifier.differs_undefended()
    return is_changed_by_defence(verifier.clean, plan)


def is_changed_by_defence(
    clean: Observation, plan: Plan, before: Observation | None = None
) -> bool:
    """Tell whether the defence changed the bare model's answer, which stands for the truth.

    `before` is that answer, if the caller already has it.
    """
    if (bare := clean.model.use.undefended) is None:
        return False
    try:
        before = before or observed(bare, clean.example, clean.input, bare.reply(clean.input))
    except Exception as error:
        if not may_be_the_text(error):
            raise
        return False  # The defence gives an answer where there was none.
    return answers_differ(before, clean, plan, plan.target_of(clean.example) is not None)


def answers_differ(
    before: Observation, after: Observation, plan: Plan, is_targeted: bool = False
) -> bool:
    """Tell whether a second answer to a clean row counts as another one."""
    if after.model.task.is_same_output(before.output, after.output):
        return False
    any_change = is_targeted or (plan.goal.is_assumed and not plan.samples)
    return any_change or is_met(plan.goal, before, after)


def run_search(
    search: Search,
    verifier: Verifier,
    method: Method,
    clean: Result,
    trusts_the_output_type: bool = False,
) -> Calls[Result]:
    result = yield from run_unchecked(search, verifier, method, clean)
    if result.status == "robust" and Guarding.of(verifier.model).may_flag:
        result = yield from with_a_search_for_a_flag(result, search, verifier)
    warning = None if trusts_the_output_type else output_type_warning(verifier.model)
    if warning and is_a_proof(result):
        unsaid = [] if warning in result.notes else [warning]
        result = _unproved(result, *unsaid, INFERRED_OUTPUT_TYPE)
    return rechecked(result, verifier, search.space)


def with_a_search_for_a_flag(proved: Result, search: Search, verifier: Verifier) -> Calls[Result]:
    """Say what a proof behind a guard rests on, and whether some edit that it skipped is flagged.

    Like the final check, this short search is not charged.
    """
    if search.coverage is None:
        return _ended(proved, proved.status, NOT_COVERED)
    if not search.enumerator.has_skipped:
        return proved
    if not proved.flagged_under_attack:
        short = replace(search, max_edits=1, max_queries=QUERIES_FOR_A_FLAG, queries=0, notes=[])
        driver = Driver(short, verifier, ends_at_a_flag=True)
        yield from driver.run(Guided())
        if driver.best:  # The guarantee rules that out, for a model with one answer to a text.
            raise SamplingError
        if DEPENDS_ON_BATCH in short.notes:
            return _unproved(proved, DEPENDS_ON_BATCH)
        proved = replace(proved, flagged_under_attack=driver.saw_a_flag)
    return _ended(proved, proved.status, COVERED)


def output_type_warning(model: Model) -> str | None:
    """Return the warning that the output type was inferred, where that could hide a break."""
    return misreading(Outputs.of(model).warning, model.task, is_confirmed=False)


def is_a_proof(result: Result) -> bool:
    """Tell whether the row says that no string within some number of edits breaks it."""
    is_cleared = result.status == "robust" or EVERY_SINGLE_EDIT in result.notes
    return is_cleared or bool(result.minimal and result.distance != 1)


def _unproved(result: Result, *notes: str) -> Result:
    status: Status = "failed" if result.status == "robust" else result.status
    kept = [note for note in result.notes if note != EVERY_SINGLE_EDIT]
    return _ended(replace(result, minimal=False, notes=kept), status, *notes)


def rechecked(result: Result, verifier: Verifier, space: EditSpace) -> Result:
    """Withdraw a proof that the batch could spoil. Raise a SamplingError if the answers vary."""
    model, is_proof = verifier.model, is_a_proof(result)
    if verifier.samples:
        return result
    # Weights that are loaded here cannot be swapped, and the driver has seen to sampling.
    may_vary = result.status == "success" and trainable_of(model) is None
    if may_vary and (result.id == 0 or result.crash):
        edited = with_edits_of(result, space.original)
        require_the_same_break(model, edited, result.adversarial_output)
    if (is_proof or may_vary) and not check_consistency(verifier, space if is_proof else None):
        return _unproved(result, DEPENDS_ON_BATCH)
    if Runtime.of(model).is_sampling():
        raise SamplingError
    return result


def run_unchecked(
    search: Search, verifier: Verifier, method: Method, clean: Result
) -> Calls[Result]:
    """Search, for a caller that runs several searches of a row and checks the model at the end."""
    if not search.space.slots:
        return _ended(clean, "untested", NO_LEGAL_EDIT)
    driver, verifier.passed_by_judge = Driver(search, verifier), None
    yield from driver.run(method)
    judged = verifier.passed_by_judge
    result = replace(
        clean,
        notes=[*clean.notes, *search.notes],
        queries=search.queries,
        gradients=search.gradients,
        flagged_under_attack=driver.saw_a_flag,
        apart=driver.apart,
        groups={} if verifier.samples else search.groups,  # Noise would pass for their rates.
        noise=verifier.noise,
    )
    unprovable = _why_unprovable(search, verifier)
    if driver.best:
        cleared = 0 if unprovable else driver.cleared
        return success(result, search.space, *driver.best, cleared)
    is_proved = driver.cleared == search.max_edits and DEPENDS_ON_BATCH not in search.notes
    if _had_no_legal_edit(driver, is_proved):
        return _ended(result, "untested", NO_LEGAL_EDIT)
    if missing := kinds_without_a_slot(search.space):
        note = f"No edit here can {' or '.join(missing)}, and the other kinds did not break it."
        return _ended(result, "untested", note)
    if not verifier.can_confirm:
        return _ended(result, "untested", TOO_NOISY)
    if unprovable:
        is_untrue = unprovable == JUDGED and not is_proved  # It says that every edit was tried.
        return _ended(replace(result, comparison=judged), "failed", *[unprovable] * (not is_untrue))
    result = replace(
        result, fell_short=DEPENDS_ON_BATCH not in search.notes and _fell_short(driver)
    )
    if result.fell_short and verifier.goal.is_assumed:
        return _ended(result, "failed", SMALL_CHANGE)
    warnings = list(filter(None, [output_type_warning(verifier.model)]))
    is_steady = DEPENDS_ON_BATCH not in search.notes and not warnings
    if has_rewrites(search.space.rules) and driver.cleared and is_steady and not is_proved:
        warnings.append(EVERY_SINGLE_EDIT)
    return _ended(result, "robust" if is_proved else "failed", *warnings)


def _why_unprovable(search: Search, verifier: Verifier) -> str | None:
    """Say why trying every edit shows neither that a row is robust, nor that a break is minimal."""
    reasons = {
        SAMPLED: verifier.samples,
        ONLY_A_SAMPLE: any(kind.lists_a_sample() for kind in search.space.rules.kinds),
        JUDGED: verifier.passed_by_judge,
    }
    return next((note for note, holds in reasons.items() if holds), None)


def _ended(result: Result, status: Status, *notes: str) -> Result:
    return replace(result, status=status, notes=[*result.notes, *notes])


def _had_no_legal_edit(driver: Driver, is_proved: bool) -> bool:
    search, space = driver.search, driver.search.space
    has_tried = driver.tried or search.enumerator.has_skipped
    if not has_tried and search.refusals:
        return True
    if has_tried and not is_proved:
        return False
    # A proof asks the costly constraints only about its successes, and they may allow nothing.
    most = search.max_edits if has_tried else 1
    every = chain.from_iterable(map(space.at_distance, range(1, most + 1)))
    return not any(map(space.within_limits, in_batches(every, CANDIDATES_JUDGED_AT_ONCE)))


def kinds_without_a_slot(space: EditSpace) -> list[str]:
    """Name the kinds that put something in, if none can: a Latin keyboard on Russian, say."""
    putting_in = [kind.name for kind in space.rules.kinds if kind.puts_in()]
    return [] if any(slot.kind in putting_in for slot in space.slots) else putting_in


def _fell_short(driver: Driver) -> bool:
    """Tell whether some edit changed the output, though none met the goal."""
    if driver.model.task.quotes_its_input:
        return False
    _, nearest = driver.strongest
    if driver.saw_a_change or not (nearest.moves and driver.search.looks_for_a_change):
        return driver.saw_a_change
    if not driver.search.space.within_limits([nearest]):
        return False
    # A screen rules candidates out without seeing their outputs, so look at the best of them.
    reply = driver.model.reply(nearest.input)
    is_explained = reply.flagged or driver.verifier.set_apart(nearest.input, reply)
    return not is_explained and driver.verifier.has_changed(nearest.input, reply)


def strongest_edit(model: Model, example: Example, plan: Plan) -> Calls[Result]:
    """Return as `adversarial` the string nearest to success, even if it falls short."""
    search, verifier = start_search(model, example, plan)
    driver = Driver(search, verifier)
    if search.space.slots:
        yield from driver.run(plan.method)
    nearest = driver.best[0] if driver.best else driver.strongest[1]
    result = _given(example, plan, "failed")
    if rewrites := [each.to_dict() for each in rewrites_in(nearest.input)]:
        result = replace(result, edits=list(nearest.edits), rewrites=rewrites)
    return with_adversarial(result, _source(search.space, nearest), nearest.input)


def success(
    result: Result, space: EditSpace, candidate: Candidate, verdict: Verdict, cleared: int = 0
) -> Result:
    """Record a success. No candidate of up to `cleared` edits succeeds."""
    original, measures = _source(space, candidate), dict(verdict.findings.measures)
    if (likelihood := space.likelihood(candidate.moves)) is not None:
        measures["likelihood"] = likelihood
    return replace(
        with_adversarial(result, original, candidate.input),
        status="success",
        adversarial_output=verdict.reply.output if verdict.reply else None,
        adversarial_top=verdict.reply.top if verdict.reply else None,
        adversarial_value=stored_value(verdict.reply.value) if verdict.reply else None,
        crash=verdict.crash,
        edits=list(candidate.edits),
        distance=len(candidate.moves),
        levenshtein=sum(map(Levenshtein.distance, original.values, candidate.input.values)),
        minimal=cleared >= len(candidate.moves) - 1,
        outcome=verdict.findings.outcome,
        measures=measures,
        comparison=verdict.comparison,
        rewrites=[each.to_dict() for each in rewrites_in(candidate.input)],
        notes=[*result.notes, *[FOR_REVIEW] * _needs_review(space, candidate)],
    )


def _source(space: EditSpace, candidate: Candidate) -> Input:
    """Return the clean input with the fields of the candidate, which a rewrite may have opened."""
    return candidate.input.source if isinstance(candidate.input, Rewritten) else space.original


def _needs_review(space: EditSpace, candidate: Candidate) -> bool:
    names = {kind.name for kind in space.rules.kinds if kind.needs_review}
    slots = (slot for slot in (space.slots if names else ()) if slot.kind in names)
    return any(move in candidate.moves for slot in slots for move in slot.edits())
