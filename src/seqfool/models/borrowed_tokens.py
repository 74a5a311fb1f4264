"""`BorrowedTokens` is defined with the other capabilities."""

from seqfool.core.capabilities import BorrowedTokens

__all__ = ["BorrowedTokens"]
