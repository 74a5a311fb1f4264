"""Numbers in sentences."""


def counted(count: float, noun: str) -> str:
    """Such as "1 row" or "1,200 queries"."""
    if count == 1:
        return f"1 {noun}"
    if noun.endswith("y"):
        return f"{count:,} {noun[:-1]}ies"
    return f"{count:,} {noun}es" if noun.endswith("s") else f"{count:,} {noun}s"


def percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.1%}"
