"""Decides when Python's cyclic garbage collector runs."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def collector_off() -> Iterator[None]:
    """Pauses collection, since searching the objects that a run keeps would double its time."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()


@contextlib.contextmanager
def collecting_afterwards() -> Iterator[None]:
    """Frees the cycles that the block made and dropped, without searching any older object."""
    gc.freeze()
    try:
        yield
        gc.collect()
    finally:
        gc.unfreeze()


def leave_to_collector(*objects: object) -> None:
    """Puts objects in a cycle, so that a process about to end spends no time on freeing them."""
    cycle = [*objects]
    cycle.append(cycle)
