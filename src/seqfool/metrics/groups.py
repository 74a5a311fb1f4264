"""Rewrites may be in groups, such as "female, Polish" names, which are counted by each trait."""

from collections.abc import Mapping, Sequence

Groups = dict[str, list[int]]
"""Of each group, so many rewrites were tried by themselves, and so many of them broke a row."""


def add_groups(totals: Groups, more: Mapping[str, Sequence[int]]) -> None:
    for name, counts in more.items():
        totals[name] = [a + b for a, b in zip(totals.get(name, (0, 0)), counts, strict=True)]


def by_each_trait(groups: Groups) -> Groups:
    """Sum the groups for each of the traits that commas part in their names, the first first."""
    places = sorted(
        (place, trait, name) for name in groups for place, trait in enumerate(name.split(", "))
    )
    totals: Groups = {}
    for _, trait, name in places:
        add_groups(totals, {trait: groups[name]})
    return totals
