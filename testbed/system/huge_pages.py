"""Stands in for huge_pages.pyx when nothing is compiled."""


def use_huge_pages() -> None:
    """Does nothing. Compiled, it puts the objects that are made from now on in huge pages."""
