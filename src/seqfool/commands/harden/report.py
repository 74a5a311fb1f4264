"""The record that `harden` gives."""

from typing import TypedDict

from seqfool.commands.audit.record import Audit
from seqfool.metrics.comparison import Comparison


class Hardening(TypedDict):
    """What `harden` did, with the audits around it."""

    format_version: int
    out: str
    method: str
    steps: int
    rows: int
    before: Audit | None
    after: Audit | None
    comparison: Comparison | None
