import pytest


@pytest.fixture
def no_page(monkeypatch):
    """Drawing its figures takes longer than a small audit does."""
    monkeypatch.setattr("seqfool.commands.audit.job.write_audit_page", lambda *_: None)
