"""The `continuous` command: the smallest step of one embedding that changes the answer."""

from typing import Any

import torch

from seqfool.attacks.continuous import TokenStudy
from seqfool.attacks.example import start_search
from seqfool.attacks.methods import resolve
from seqfool.core.errors import InputError, describe_error
from seqfool.core.model import Differentiable
from seqfool.core.settings import Settings
from seqfool.data.spool import Inputs, Spool
from seqfool.defences.pipeline import Defences, defend
from seqfool.reporting.progress import Meter


def continuous(
    model: Any,
    inputs: Inputs,
    *,
    position: int | None = None,
    unit: str | None = None,
    target: str | None = None,
    prefix: str = "",
    limit: int | None = None,
    device: str = "auto",
    defence: Defences = None,
    progress: bool = False,
) -> list[dict[str, Any]]:
    """For each text, the L2 length of the least FGSM and DeepFool steps that flip the answer.

    These are not attacks on text: no string has the stepped embedding. A length is None where
    the method found no flip.
    """
    examples, loaded = Spool(inputs, limit), defend(model, defence, device=device)
    if not isinstance(loaded, Differentiable):
        raise InputError(f"{loaded.name} is a black box, with no embeddings. Use `seqfool attack`.")
    settings = resolve(Settings(position=position, unit=unit, target=target, prefix=prefix), loaded)
    records = []
    with Meter("Stepping", examples.rows, shown=progress) as meter:
        for example in examples:
            try:
                measured = step_sizes(TokenStudy(loaded, start_search(loaded, example, settings)))
            except Exception as error:
                if examples.is_single_text:
                    raise
                measured = {"error": describe_error(error)}
            records.append({"id": example.id, "text": example.text, "error": None, **measured})
            meter.update(len(records))
    return records


def step_sizes(study: TokenStudy) -> dict[str, Any]:
    sizes: dict[str, Any] = {
        "output": study.goal.clean.output,
        "token": study.text,
        "offset": study.offset,
    }
    for name, direction in (("fgsm", study.gradient), ("fgsm_sign", study.gradient.sign())):
        epsilon = study.epsilon_that_flips(direction)
        sizes[name] = epsilon and epsilon * float(direction.norm())
        sizes[f"{name}_epsilon"] = epsilon
    step = study.deepfool_step()
    return sizes | {
        "deepfool": None if step is None else float(step.norm()),
        "deepfool_gradients": study.backward_passes,
        "cosine": None
        if step is None
        else float(
            torch.cosine_similarity(
                step, study.gradient / study.gradient.norm().clamp(min=1e-30), dim=0
            )
        ),
        "nearest": study.nearest_distance(),
    }
