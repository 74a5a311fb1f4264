"""`harden` trains a copy of a model against edits, in the way that fits its kind."""

from typing import Any, Unpack

from seqfool.commands.harden import HardenOptions
from seqfool.commands.harden.record import Hardening
from seqfool.core.example import WORKED_SOLUTION
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.wrapper import stages_of
from seqfool.models.backends.sklearn import Estimator
from seqfool.models.uses.embedder import Retriever, Similarity, UnusedEmbedderError
from seqfool.options.config import with_options
from seqfool.options.declaring import listed
from seqfool.runs.loading import load_bare, warn_if_foreign


@with_options
def harden(model: Any, inputs: Inputs, **options: Unpack[HardenOptions]) -> Hardening:
    """Train a copy of `model` against edits, and measure it before and after.

    It is measured on rows of `held_out`, or else on rows of `inputs` that training does not see.
    `out` gets `harden.json` and `report.html`. The rows are held in memory.

    A network learns each row's label or reference, or else the original's answer. It is audited
    before and after, in the folders `before` and `after`. A module of your own also loads without
    seqfool, by `load_state_dict(safetensors.torch.load_file("DIR/model.safetensors"))`.

    A pipeline's copy keeps its settings. A grid search gives way to the best estimator that it
    found, a frozen estimator is fitted anew, and sample weights are not repeated. A pipeline with a
    lambda cannot be saved. With `edits`, it is refitted with edited copies of its rows, and saved
    whether or not that helps.

    An embedding model must be one transformer with a fast tokeniser, for a language with spaces.
    A clean query keeps its vector unless it has one of the new misspellings. The report names
    those, since one may be a name that your texts lack.

    Args:
        model: A network or an embedding model: a name, a folder, or what `load` or `from_torch`
            gives. Or a fitted scikit-learn pipeline, whose training rows `inputs` are then.
        inputs: The `Path` of a file, or rows: anything that `read` takes or gives.

    Returns:
        A `Hardening`: a dict with the folder `out`, and what the new model gains and costs.

    Example:
        >>> rows = ["the company said", "he said the company"]
        >>> seqfool.harden("ptb-lstm", rows, out="hardened", steps=1, audit_rows=0)["steps"]
        1
    """
    examples = Spool(inputs, options["limit"])
    columns = examples.columns - {WORKED_SOLUTION}  # It is trained on the whole solution.
    try:
        stages, bare = stages_of(load_bare(model, options, options["device"], columns))
    except UnusedEmbedderError as error:  # Its vectors alone are enough to train on.
        stages, bare = [], Similarity(error.embedder, job_has_pairs=False)
    examples.fit_to(bare)
    # The model is trained behind all of its defences, those that it came with too.
    options["defence"] = [*listed(options["defence"]), *filter(None, (s.defence for s in stages))]
    # Each kind needs other libraries, so only its own module is imported.
    if isinstance(bare, Estimator):
        from seqfool.commands.harden.copies import harden_with_copies
        from seqfool.commands.harden.pipeline import harden_pipeline

        warn_if_foreign(examples, options["language"])
        refitting = harden_with_copies if options["edits"] else harden_pipeline
        return refitting(bare, examples, options)
    if isinstance(bare, Retriever | Similarity):
        from seqfool.commands.harden.embedding import harden_embedder

        warn_if_foreign(examples, options["language"])
        return harden_embedder(bare, examples, options)
    from seqfool.commands.harden.network import harden_network

    return harden_network(bare, examples, options)
