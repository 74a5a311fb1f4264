"""The methods by name."""

from collections.abc import Callable

from seqfool.core.errors import InputError
from seqfool.core.parts import Registry
from seqfool.options.shared import MethodOptions
from seqfool.search.methods.baselines import Charmer, HotFlip, Pwws, RandomEdits
from seqfool.search.methods.deepfool import DeepFool, DeepFoolTop5, Fgsm, FgsmSign
from seqfool.search.methods.exhaustive import Exhaustive
from seqfool.search.methods.guided import Guided
from seqfool.search.protocol import Method

BUILT_IN: dict[str, Callable[[MethodOptions], Method]] = {
    Guided.name: lambda options: Guided(options["effort"]),
    Fgsm.name: lambda options: Fgsm(options["epsilon"]),
    FgsmSign.name: lambda options: FgsmSign(options["epsilon"]),
    DeepFool.name: lambda _: DeepFool(),
    DeepFoolTop5.name: lambda options: DeepFoolTop5(options["epsilon"]),
    HotFlip.name: lambda _: HotFlip(),
    Charmer.name: lambda _: Charmer(),
    Pwws.name: lambda _: Pwws(),
    RandomEdits.name: lambda _: RandomEdits(),
    Exhaustive.name: lambda _: Exhaustive(),
}
FOR_ANY_UNIT = [name for name in BUILT_IN if name != Pwws.name]
"""The methods that can be compared on any run: they edit characters as well as words."""
METHODS = Registry("method", "methods", BUILT_IN)


def method_from(options: MethodOptions) -> Method:
    given = options["method"]
    if METHODS.is_built_in(given):
        method = BUILT_IN[str(given)](options)
    else:
        method = METHODS.part(given, Method)
    if options["epsilon"] and not isinstance(method, Fgsm | DeepFoolTop5):
        raise InputError(
            "--epsilon is the step of fgsm, fgsm-sign and deepfool-top5. Choose one with --method."
        )
    return method
