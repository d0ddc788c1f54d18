"""Keys, as they travel between a process and the chunk rows."""

import json
from collections.abc import Hashable, Iterable, Iterator
from itertools import groupby, islice
from typing import Any, TypeVar

from django.core.serializers.json import DjangoJSONEncoder

Item = TypeVar("Item")
Group = list[Any]
"""Keys that must share a chunk. Most groups hold one key."""


def identity(key: Any) -> Hashable:
    """A hashable stand-in that is the same for a key and for its stored JSON form."""
    if isinstance(key, int | str):
        return key
    stored = json.dumps(key, cls=DjangoJSONEncoder, sort_keys=True)
    return json.loads(stored) if stored.startswith('"') else (stored,)


def as_text(key: Any) -> str:
    """A primary key as the database prints it, and any other key as JSON."""
    same = identity(key)
    return same[0] if isinstance(same, tuple) else str(same)


def flatten(groups: list[Group]) -> tuple[list[Any], list[int] | None]:
    """The keys in order, and the size of each group unless all are single."""
    keys = [key for group in groups for key in group]
    return keys, None if len(keys) == len(groups) else [len(group) for group in groups]


def regroup(keys: list[Any], sizes: list[int] | None) -> list[Group]:
    if sizes is None:
        return [[key] for key in keys]
    remaining = iter(keys)
    return [list(islice(remaining, size)) for size in sizes]


def only(groups: list[Group], keys: list[Any]) -> Iterator[Group]:
    """The groups, cut down to these keys."""
    wanted = set(map(identity, keys))
    return filter(None, ([key for key in group if identity(key) in wanted] for group in groups))


def tied(rows: Iterable[tuple[Any, Any]]) -> Iterator[Group]:
    """Group sorted (key, tie) rows by their tie. A null tie binds nothing."""
    for tie, members in groupby(rows, key=lambda row: row[1]):
        keys = (key for key, _ in members)
        if tie is None:
            yield from singly(keys)
        else:
            yield list(dict.fromkeys(keys))


def singly(keys: Iterable[Any]) -> Iterator[Group]:
    """Each sorted key on its own, once: a join can repeat a row."""
    return ([key] for key, _ in groupby(keys))


def batched(items: Iterable[Item], size: int) -> Iterator[list[Item]]:
    remaining = iter(items)
    while batch := list(islice(remaining, size)):
        yield batch
