"""The languages that seqfool knows by their codes."""

from seqfool.edits.languages.chinese import CHINESE
from seqfool.edits.languages.english import ENGLISH
from seqfool.edits.languages.european import FRENCH, GERMAN, RUSSIAN, SPANISH

BUILT_IN = {each.code: each for each in (ENGLISH, GERMAN, FRENCH, SPANISH, RUSSIAN, CHINESE)}
