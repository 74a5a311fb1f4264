"""A model's member of a trait is passed over in silence, unless the model inherits that trait."""

import ast
import re
from pathlib import Path

import seqfool
from seqfool.core.capabilities import Trait
from seqfool.core.model import Delegating, ReadsColumns

ROOT = Path(__file__).parents[2]
CORE = "".join(
    (ROOT / "src/seqfool/core" / name).read_text(encoding="utf-8")
    for name in ("model.py", "capabilities.py")
)
TRAIT_OF = {
    member: trait.__name__
    for trait in (*Trait.__subclasses__(), ReadsColumns, Delegating)
    for member in vars(trait)
    if not member.startswith("_") and member != "name"
}


def classes_in(source):
    return [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.ClassDef)]


def lineage(node, known):
    """Return a class and all that it inherits. `known` maps names to classes."""
    names = (ast.unparse(base).partition("[")[0].rpartition(".")[2] for base in node.bases)
    bases = [known[name] for name in names if known.get(name, node) is not node]
    return [node, *(ancestor for base in bases for ancestor in lineage(base, known))]


def members_of(node):
    """Yield the names that a class defines in its body, or sets on `self`."""
    for statement in node.body:
        is_method = isinstance(statement, ast.FunctionDef)
        if is_method:
            yield statement.name
        for part in ast.walk(statement):
            match part:
                case ast.Name(name, ast.Store()) if not is_method:
                    yield name
                case ast.Attribute(ast.Name("self"), name, ast.Store()):
                    yield name


def ignored_members(sources):
    """Return each (place, model, member) whose trait that model does not inherit."""
    classes = {place: classes_in(text) for place, text in sources.items() if "class " in text}
    everywhere = {node.name: node for own in classes.values() for node in own}
    everywhere |= {node.name: node for node in classes_in(CORE)}
    found = set()
    for place, own in classes.items():
        known = everywhere | {node.name: node for node in own}
        for node in own:
            family = lineage(node, known)
            names = {each.name for each in family}
            if "Model" in names:
                members = {name for each in family for name in members_of(each) if name in TRAIT_OF}
                found |= {(place, node.name, m) for m in members if TRAIT_OF[m] not in names}
    return found


def test_every_model_inherits_the_traits_whose_members_it_defines():
    folders = ("tests", "benchmarks", "scripts", "examples", "src")
    files = [file for folder in folders for file in sorted((ROOT / folder).rglob("*.py"))]
    sources = {str(file): file.read_text(encoding="utf-8") for file in files}
    del sources[__file__]  # Its own model does so on purpose.
    for page in (ROOT / "docs").rglob("*.md"):
        blocks = re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
        sources[page.name] = "".join(block for block in blocks if "class " in block)
    assert "class Spam(seqfool.Model)" in sources["extending.md"]
    assert ignored_members(sources) == set()


FORGETFUL = """
class Varying:
    def is_repeatable(self, strings): ...

class Forgetful(Varying, seqfool.Model, Window):
    reserved = None

    def __init__(self):
        self.name, self.is_small = "", True

    def visible(self, strings):
        words = []

class Mindful(Varying, Wrapper[Model]): ...

class Wrapper(Model, Runtime): ...
"""


def test_a_member_is_found_in_a_body_on_self_and_in_a_mixin():
    assert ignored_members({"": FORGETFUL}) == {
        ("", "Forgetful", member) for member in ("is_repeatable", "reserved", "is_small")
    }


def test_a_model_of_ones_own_may_use_the_names_of_traits():
    class Own(seqfool.Model):
        task = "classification"
        prompt, words, settings, reserved, device = "Say:", 3, None, "film", object()
        scores, training, labels, answer, tolerance = [1], True, 2, "no", "some"

        def predict(self, inputs):
            return ["film" in each.text for each in inputs]

    assert seqfool.attack(Own(), "a film")[0].status == "success"
