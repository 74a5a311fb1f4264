"""TextAttack's side. It runs in an environment of its own: python peer.py CASE THREADS"""

import os
import sys
import tempfile
import time
from functools import cache
from pathlib import Path
from typing import Any

import nltk
import torch
from offers import Offer
from plain import Plain
from sacrebleu import sentence_chrf
from serving import Attack, Found, serve

# This file's presence stops TextAttack from downloading things as it is imported.
CACHE = tempfile.TemporaryDirectory()
Path(CACHE.name, "post_install_check_3").touch()
os.environ["TA_CACHE_DIR"] = CACHE.name
nltk.download = lambda *_: False  # PWWS asks for other languages' wordnets, and uses none.
torch.set_num_threads(int(sys.argv[2]))
PLAIN = Plain(sys.argv[1])

import textattack  # noqa: E402
from textattack import attack_recipes, goal_function_results, goal_functions  # noqa: E402


class Wrapper(textattack.models.wrappers.ModelWrapper):
    """Padded to the longest input: the stock wrapper pads to 512 tokens, which is far slower."""

    model = PLAIN.model

    def __call__(self, texts: list[str]) -> Any:
        answers = PLAIN(texts)
        return torch.stack([row for _, row in answers]) if PLAIN.case == "distilbert" else answers


class SameGoal(goal_functions.GoalFunction):
    """The next word changes, or the translation's chrF falls under 50."""

    def _process_model_outputs(self, _inputs: Any, outputs: Any) -> Any:
        return outputs

    def _goal_function_result_type(self) -> Any:
        return goal_function_results.TextToTextGoalFunctionResult

    def _get_displayed_output(self, output: Any) -> str:
        return output[0]

    def _is_goal_complete(self, output: Any, _text: Any) -> bool:
        return PLAIN.is_broken(self.ground_truth_output, output[0])

    def _get_score(self, output: Any, _text: Any) -> float:
        if PLAIN.case == "t5-small":
            return 1 - sentence_chrf(output[0], [self.ground_truth_output]).score / 100
        ((_, clean),) = self._call_model([self.initial_attacked_text])
        return 1 - float(output[1][clean.argmax()])


RECIPES = {
    "DeepWordBug": attack_recipes.DeepWordBugGao2018,
    "Pruthi": attack_recipes.Pruthi2019,
    "PWWS": attack_recipes.PWWSRen2019,
}


@cache
def recipe_named(name: str) -> textattack.Attack:
    return RECIPES[name].build(Wrapper())


def offers_of_pwws(text: str) -> list[Offer]:
    """Taken from the recipe itself, after its constraints."""
    built, original = recipe_named("PWWS"), textattack.shared.AttackedText(text)
    offers, end = [], 0
    for at, word in enumerate(original.words):
        start = text.index(word, end)
        end = start + len(word)
        edited = built.get_transformations(original, original, indices_to_modify=[at])
        if edited:
            substitutes = {each.text[start : len(each.text) - len(text[end:])] for each in edited}
            offers.append((start, end, sorted(substitutes)))
    built.clear_cache()
    return offers


@cache
def attack_named(name: str) -> Attack:
    built = recipe_named(name)
    if PLAIN.case != "distilbert":
        constraints = built.constraints + built.pre_transformation_constraints
        built = textattack.Attack(
            SameGoal(Wrapper()), constraints, built.transformation, built.search_method
        )

    def attack(text: str, clean: Any) -> Found:
        textattack.shared.utils.set_seed(0)
        started = time.perf_counter()
        result = built.attack(text, clean)
        built.clear_cache()
        succeeded = isinstance(result, textattack.attack_results.SuccessfulAttackResult)
        adversarial = result.perturbed_text() if succeeded else None
        return Found(adversarial, result.num_queries, time.perf_counter() - started)

    return lambda rows: [attack(text, clean) for text, clean, _ in rows]


if __name__ == "__main__":
    serve(attack_named, offers_of_pwws)
