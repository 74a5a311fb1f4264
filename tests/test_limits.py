"""Memory and time stay in bounds. benchmarks/limits.py measures the outcome."""

import re
from random import Random

import pytest
import torch
import toys
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

import seqfool
from seqfool.core.inputs import Input
from seqfool.edits import constraints
from seqfool.edits.space import EditSpace
from seqfool.models.backends.bundled import corrector

WORDS = "the old man saw her cat walk home on one cold day".split()


def lines(count):
    """Each line is one of the corrector's segments, and nearly all of them differ."""
    random = Random(0)
    return "\n".join(" ".join(random.sample(WORDS, random.randint(3, 4))) for _ in range(count))


@pytest.fixture
def encoded():
    """List the segments of each pass of the corrector's encoder, and if activations are kept."""
    passes = []

    def count(_module, _inputs, output):
        passes.append((len(output), output.requires_grad))

    with toys.model("spell-lstm").network.encoder.register_forward_hook(count):
        yield passes


def test_a_gradient_keeps_the_activations_of_only_a_few_segments(encoded):
    seqfool.attack(toys.model("spell-lstm"), lines(80), method="fgsm", position=1, max_edits=1)
    with_activations = [segments for segments, is_kept in encoded if is_kept]
    assert sum(with_activations) > 2 * corrector.SEGMENTS_A_PASS
    assert max(with_activations) <= corrector.SEGMENTS_A_PASS


def test_recomputed_gradients_are_those_of_one_plain_pass(monkeypatch):
    model, strings = toys.model("spell-lstm"), Input.of(lines(40))
    answer, tokens = model.predict([strings])[0].answer, model.tokenise(strings)

    def logits_and_gradients():
        found = []
        for moved in (0.0, 0.5, 0.0):
            vectors = model.vectors(tokens.ids)
            vectors[100] += moved
            logits = model.forced_logits(tokens, vectors.requires_grad_(), answer)
            for value in (logits[100, 5], logits.square().mean()):
                found += [logits, *torch.autograd.grad(value, vectors, retain_graph=True)]
        return found

    in_passes = logits_and_gradients()
    assert answer.forced
    monkeypatch.setattr("seqfool.models.backends.bundled.corrector.SEGMENTS_A_PASS", 1000)
    torch.testing.assert_close(in_passes, logits_and_gradients(), rtol=1e-3, atol=1e-3)


def test_a_step_of_one_embedding_runs_only_its_own_segment(encoded):
    (sizes,) = seqfool.continuous(toys.model("spell-lstm"), lines(40), position=1)
    assert sizes["deepfool"]
    # Once to decode, and once each way for the first gradient.
    assert sum(segments for segments, _ in encoded if segments > 1) <= 3 * 40


def test_a_long_text_is_rated_alike_with_and_without_remembered_segments(encoded):
    model, text = toys.model("spell-lstm"), lines(40)
    answer = model.answer(text)
    model.rate([Input.of(text)], [answer])
    for edited in (f"x{text}", f"{text}x"):
        encoded.clear()
        remembered = model.rate([Input.of(edited)], [answer])
        assert sum(segments for segments, _ in encoded) <= 2
        assert len(answer.rated) <= 40
        fresh = model.rate([Input.of(edited)], [model.answer(text)])
        torch.testing.assert_close(remembered, fresh, rtol=1e-3, atol=1e-3)


def test_charmer_scores_a_long_text_a_few_strings_at_a_time(monkeypatch):
    model, sizes = seqfool.from_function(toys.count_good), []
    options = {"method": "charmer", "max_edits": 2}
    (whole,) = seqfool.attack(model, "a good and good film", **options)
    rate = model.rate
    monkeypatch.setattr(
        model, "rate", lambda inputs, answers: sizes.append(len(inputs)) or rate(inputs, answers)
    )
    monkeypatch.setattr("seqfool.search.methods.baselines.CHARACTERS_A_ROUND", 200)
    (in_rounds,) = seqfool.attack(model, "a good and good film", **options)
    assert max(sizes) == 10
    assert in_rounds.distance == whole.distance == 2


def unbreakable(texts):
    return [[-1 / len(text), 1.0] for text in texts]


def test_one_more_edit_does_not_rebuild_the_earlier_ones(monkeypatch):
    built, build = [], EditSpace.build
    monkeypatch.setattr(EditSpace, "build", lambda *given: built.append(1) or build(*given))
    (result,) = seqfool.attack(unbreakable, "hello world", method="charmer", max_edits=4)
    assert result.queries > 2000
    assert len(built) < 10


def test_random_stops_once_the_text_has_no_room_for_more_edits(monkeypatch):
    drawn, draw = set(), EditSpace.draw
    monkeypatch.setattr(
        EditSpace, "draw", lambda space, size, random: drawn.add(size) or draw(space, size, random)
    )
    seqfool.attack(unbreakable, "abc", method="random", edits="substitute", max_edits=1000)
    assert 3 < max(drawn) < 20


def test_random_ends_where_the_model_reads_every_edit_alike():
    """Every typo of the word is one unknown word, so the draws never use up the budget."""
    options = {"unit": "char", "edits": "substitute", "max_edits": 4}
    (result,) = seqfool.attack("ptb-lstm", "zzyzxqjzzyzxqj", method="random", **options)
    assert (result.status, result.queries) == ("failed", 0)


@given(
    text=st.text("ab [SEP]", min_size=1, max_size=8).filter(str.strip),
    pair=st.text("no ", min_size=1, max_size=4),
    rule=st.sampled_from([None, "one_per_word", "non_word", "keep_negations"]),
    seed=st.integers(),
)
@example(text="[SE] a", pair="n", rule=None, seed=0)
def test_extending_a_candidate_is_building_it_afresh(text, pair, rule, seed):
    model, random = toys.model("bert"), Random(seed)
    plan = toys.plan(model, alphabet="keyboard", **({rule: True} if rule else {}))
    space = EditSpace(model, Input.of(text, pair), plan.rules)
    moves, base = [move for slot in space.slots for move in slot.edits()], space.clean
    for _ in range(4):
        extended = list(map(space.extender(base), moves))
        assert extended == [space.build([*base.moves, move]) for move in moves]
        base = random.choice([base, *filter(None, extended)])


def test_a_runaway_pattern_is_refused(monkeypatch, cli):
    monkeypatch.setattr(constraints, "SECONDS_A_TEXT", 0.05)
    outcome = cli("attack", "ptb-lstm", "a" * 80 + "!", "--protect-pattern", r"^(\w|\w\w)+$")
    assert outcome.status == 2
    assert "Simplify" in outcome.err


@pytest.mark.parametrize("command", [seqfool.attack, seqfool.certify])
def test_a_runaway_pattern_stops_the_job_and_not_just_its_row(command, monkeypatch):
    monkeypatch.setattr(constraints, "SECONDS_A_TEXT", 0.05)
    with pytest.raises(seqfool.InputError, match="Simplify"):
        command(toys.count_good, ["a" * 80 + "!", "good"], protect_pattern=r"^(\w|\w\w)+$")


PARTS = r"""
    \w \W \s \S \d \D \b \B . ^ $ a s e i ss + * ? +? {2} {1,} {,2} {e} {i} {} { } | - & ~ \\ \[ \]
    [\w] [^\w] [\W\d] [^\Sa] [a-e] []a] [^]a] [[:alpha:]] [a||s] [a&&s] [a~~s] [+--] [\b] [{] (a|s)
    (?=a) (?<!s) (?#[) \N{BULLET} \u0301 [\u0301-\u0302] (?P<name>\w) (?i:S) (?s:.)
""".split()


@pytest.mark.filterwarnings("ignore::FutureWarning")
@settings(max_examples=500)
@given(
    flags=st.sampled_from(["", "", "(?i)", "(?a)", "(?m)", "(?x) # a [ remark\n"]),
    parts=st.lists(st.sampled_from(PARTS), min_size=1, max_size=4),
)
def test_a_pattern_matches_as_it_does_in_re(flags, parts):
    pattern = flags + "".join(parts)
    text = (
        "aa ssea{e}s{i}\n[a:]] \u00df\u00b2_7\x1ce\u0301 \u0939\u093f|&~+,-\\{} \u2022\u200dA\u0663"
    )
    try:
        expected = [found.span() for found in re.finditer(pattern, text)]
    except re.error:
        assume(False)
    assert constraints.find_spans(pattern, text) == expected
