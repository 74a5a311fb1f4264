"""One part of each kind, as a user's package would hold them."""

from dataclasses import dataclass

import seqfool


def mood(text):
    return [0.5, float(text.split().count("good"))]


def names(text):
    return {word for word in text.split() if word.istitle()}


def less_sure(clean, edited):
    return edited.top[0]["probability"] < clean.top[0]["probability"] - 0.1


def same_end(original, edited):
    return edited[-4:] == original[-4:]


def lower(text):
    return text.lower()


@dataclass
class Shout(seqfool.EditKind):
    shortest: int = 1

    def slots(self, text, language):
        for word in language.words(text):
            if word.end - word.start >= self.shortest:
                yield seqfool.Slot(word.start, word.end, [text[word.start : word.end].upper()])


class Backwards(seqfool.Method):
    def run(self, search):
        space = search.space
        for slot in reversed(space.slots):
            scores = yield seqfool.Try(list(space.extensions(space.clean, slot.edits())))
            if any(score.broken for score in scores):
                return


class Names(seqfool.Task):
    def is_correct(self, prediction, example):
        return None if example.label is None else prediction.value == set(example.label)

    def default_goal(self):
        return lambda clean, edited: not clean.value <= edited.value


class Finder(seqfool.Model):
    task = Names()

    def predict(self, inputs):
        return [names(each.text) for each in inputs]
