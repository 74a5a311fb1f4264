"""Choosing how the outputs of a Hugging Face classifier are read."""

from seqfool.core.errors import InputError
from seqfool.core.inputs import Input
from seqfool.core.model import Model
from seqfool.models.heads import MultiLabelHead, NumberHead
from seqfool.models.huggingface.classifier import SequenceClassifier
from seqfool.models.huggingface.kinds import refuse
from seqfool.models.load_options import LoadRequest
from seqfool.models.one_logit import doubt_about, probed

_BY_RETURNS = {"logits": "classification", "multilabel": "multilabel", "number": "regression"}
_BY_PROBLEM = {"multi_label_classification": "multilabel", "regression": "regression"}


def head_of(model: SequenceClassifier, options: LoadRequest) -> Model:
    """By the options or, without any, by the pipeline and the config."""
    if options.returns not in (None, *_BY_RETURNS):
        raise InputError(
            f"{model.name} does not return {options.returns}. Give --returns logits, multilabel "
            "or number, or leave it out."
        )
    asked = _BY_RETURNS.get(options.returns or "") or options.task_name
    task = asked or _stated_task(model)
    if task == "multilabel":
        return MultiLabelHead(model)
    if task == "regression" and model.has_one_output:
        return NumberHead(model)
    if task == "regression":
        refuse(model.name, f"a model that gives {len(model.labels)} numbers and not one")
    if model.has_one_output and asked is None:
        logits = probed(lambda text: float(model.class_logits([Input.of(text)])[0, 1]))
        remedy = "give --returns number. For a re-ranker, give --corpus or a candidates column"
        model.doubt = doubt_about(model.name, logits, remedy)
    return model


def _stated_task(model: SequenceClassifier) -> str | None:
    function = model.pipeline and model.pipeline.parameters.get("function_to_apply")
    is_sigmoid = getattr(function, "value", function) == "sigmoid"
    task = "multilabel" if is_sigmoid else _BY_PROBLEM.get(model.module.config.problem_type)
    # With one label, a sigmoid above a half is a logit above zero.
    return None if task == "multilabel" and model.has_one_output else task
