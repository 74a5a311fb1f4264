"""Which letters touch on a QWERTY keyboard."""

from seqfool.core.layouts import neighbouring_keys

NEIGHBOURING_KEYS = neighbouring_keys("qwerty")
