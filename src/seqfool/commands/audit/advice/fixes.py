"""These are the fixes that the advice may try, from the cheapest to serve to the costliest."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any, NamedTuple, cast

from seqfool.commands.audit import AuditOptions
from seqfool.commands.audit.advice.latency import Stopwatch
from seqfool.commands.audit.advice.record import RETRAINING, Latency
from seqfool.commands.audit.advice.training import Training
from seqfool.commands.audit.advice.trial import Trials
from seqfool.commands.audit.built_in import NATURAL_TYPOS
from seqfool.core.capabilities import Runtime
from seqfool.core.example import Example
from seqfool.core.inputs import Input
from seqfool.core.model import Model, trainable_of
from seqfool.data.languages import language_from
from seqfool.data.spool import Spool
from seqfool.defences.cache import uncached, with_cache
from seqfool.defences.context.defence import NO_MODEL, Context
from seqfool.defences.pipeline import defend, is_built_in
from seqfool.defences.wrapper import Defended, stages_of
from seqfool.models.auxiliary import has_hf, load_gap_model
from seqfool.options.declaring import listed
from seqfool.runs.job import ModelJob
from seqfool.training.pipelines import pipeline_of, refit

MOST_ROWS_TO_RETRAIN_ON = 20_000
FEWEST_ROWS_FOR_A_MASKED_MODEL = 20
UNICODE, DICTIONARY, CONTEXT, GUARD = "unicode", "dictionary", "context", "guard"
_PLACES = {GUARD: 0, UNICODE: 1, DICTIONARY: 2, CONTEXT: 2}
"""Text meets the defences in this order, and any others last. Two of one place are alternatives."""


class Fix(NamedTuple):
    kind: str
    """This is the name of a defence, or RETRAINING."""
    settings: str = ""
    """A defence has these besides `learn`. A retraining has its method here."""
    learns: bool = False
    after_unicode: bool = False

    @property
    def name(self) -> str:
        if self.kind == RETRAINING:
            return f"{RETRAINING} --method {self.settings}"
        return ",".join(self._own("learn"))

    def _own(self, learning: str) -> list[str]:
        own = ":".join(filter(None, [self.kind, self.settings, learning * self.learns]))
        return [UNICODE] * self.after_unicode + [own] * (self.kind != RETRAINING)

    def defences(self, present: object, file: object) -> list[Any]:
        """Put the fix among the audit's defences. It takes the settings of one that it replaces."""
        defences = listed(present)
        for each in self._own(f"learn={file}"):
            kind, _, settings = each.partition(":")
            places = [_PLACES.get(kind_of(other), len(_PLACES)) for other in defences]
            at = next((n for n, place in enumerate(places) if place >= _PLACES[kind]), len(places))
            is_replacing = places[at : at + 1] == [_PLACES[kind]]
            earlier = defences.pop(at).partition(":")[2] if is_replacing else ""
            added = "" if f":{settings}:" in f":{earlier}:" else settings
            defences.insert(at, ":".join(filter(None, [kind, earlier, added])))
        return defences


def kind_of(defence: object) -> str:
    return str(defence).partition(":")[0] if is_built_in(defence) else ""


class Fitter:
    """Say which fixes fit a job's model, and put them on it."""

    def __init__(self, job: ModelJob, options: AuditOptions, training: Training | None) -> None:
        self._options, self._present = options, listed(options["defence"])
        self._rows: Sequence[Example] = training.rows if training else ()
        self._file = training.path if training else None
        self._loaded, self._goal = _without(job.model, len(self._present)), job.plan.goal
        self._uncached = uncached(self._loaded)
        self._stopwatch = Stopwatch(self._uncached)
        self._retrained: dict[Fix, Model] = {}

    def fitting(self, trials: Trials, has_failed: bool) -> Iterator[Fix]:
        """Yield the fixes to try. A defence that came with the model cannot be replaced."""
        own = {stage.defence.name for stage in stages_of(self._loaded)[0] if stage.defence}
        if GUARD in own:
            return  # No defence may stand before a guard.
        kinds = {*map(kind_of, self._present), *own}
        fixes = list(self._for_typos(kinds, has_failed, len(trials.rows)))
        if UNICODE in trials.aim.defences and UNICODE not in kinds:
            both = [fix._replace(after_unicode=True) for fix in fixes if fix.kind != RETRAINING]
            fixes = [Fix(UNICODE), *(both if trials.loss(NATURAL_TYPOS) > 0 else ())]
        # Before a model that samples, a guard would flag by chance, and guarantee nothing.
        elif has_failed and not (trials.aim.is_sampled or trials.plan.samples):
            fixes.append(Fix(GUARD, self._what_the_guard_flags(), bool(self._rows)))
        for fix in fixes:
            is_new = fix.defences(self._present, self._file) != self._present
            if fix.kind == RETRAINING or (is_new and fix.kind not in own):
                yield fix

    def _for_typos(self, kinds: Collection[str], has_failed: bool, rows: int) -> Iterator[Fix]:
        _, bare = stages_of(self._uncached)
        runs, learns = Runtime.of(bare), bool(self._rows)
        is_labelled = any(row.label is not None for row in self._rows)
        is_cheap = runs.is_small and len(self._rows) <= MOST_ROWS_TO_RETRAIN_ON
        if is_labelled and is_cheap and bare is self._uncached and pipeline_of(bare):
            yield Fix(RETRAINING, "ngrams")
        if CONTEXT not in kinds:
            yield from [Fix(DICTIONARY, learns=True)] * learns + [Fix(DICTIONARY)]
        # A masked model would cost far more to serve than a small model itself does.
        is_worth_loading = (is_large(bare) or has_failed) and rows >= FEWEST_ROWS_FOR_A_MASKED_MODEL
        if CONTEXT in kinds or (is_worth_loading and has_hf()):
            yield Fix(CONTEXT, learns=learns)

    def _what_the_guard_flags(self) -> str:
        """Write the setting with which the guard flags what this audit counts as a break."""
        options = self._options
        if options["any_change"] or options["min_change"]:
            return f"change={'any' if options['any_change'] else options['min_change']}"
        return f"chrf={options['chrf']}" if options["chrf"] else ""

    def fixed(self, fix: Fix) -> Model:
        model = (
            with_cache(self._refitted(fix), self._goal) if fix.kind == RETRAINING else self._loaded
        )
        defended = self._behind(fix, model)
        Runtime.of(defended).measure_noise()
        return defended

    def latency(self, fix: Fix | None, inputs: Sequence[Input]) -> Latency | None:
        """Time the model with the fix or, for None, as it is."""
        is_retrained = fix and fix.kind == RETRAINING
        stopwatch = Stopwatch(self._refitted(fix)) if fix and is_retrained else self._stopwatch
        deployed = self._behind(fix, stopwatch)
        for defence in (stage.defence for stage in stages_of(deployed)[0]):
            # A masked model loads when it is first needed, which is no cost of that text.
            if isinstance(defence, Context) and (name := defence.model_name()) != NO_MODEL:
                load_gap_model(name, str(stopwatch.device))
        return stopwatch.latency(deployed, inputs)

    def _behind(self, fix: Fix | None, model: Model) -> Model:
        defences = fix.defences(self._present, self._file) if fix else self._present
        return cast(Model, defend(model, defences, language=self._options["language"]))

    def _refitted(self, fix: Fix) -> Model:
        if fix not in self._retrained:
            pipeline, options = pipeline_of(self._uncached), self._options
            assert pipeline  # Or the fix would not have fitted.
            rows = Spool(self._rows).usable(pipeline.target)
            self._retrained[fix] = refit(
                pipeline,
                rows,
                fix.settings,
                language=language_from(options["language"]),
                prefix=options["prefix"],
                seed=options["seed"],
            )
        return self._retrained[fix]


def is_large(model: Model) -> bool:
    """Tell whether it is a server or a large network, whose every query counts."""
    _, bare = stages_of(model)
    runs = Runtime.of(bare)
    return runs.is_remote or (bool(trainable_of(bare.use.base or bare)) and not runs.is_small)


def _without(model: Model, count: int) -> Model:
    """Take off the outermost `count` defences."""
    while count and isinstance(model, Defended):
        count, model = count - bool(model.defence), model.inner
    return model
