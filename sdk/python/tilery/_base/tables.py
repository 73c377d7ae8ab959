"""Nested tables, as JSON and TOML have them."""

from collections.abc import Iterator, Mapping
from typing import Any


def leaves(
    table: Mapping[str, Any], prefix: str = "", whole_with: str | None = None
) -> Iterator[tuple[str, Any]]:
    """Each value that is no table, or is one with the key `whole_with`, by its dotted key."""
    for key, value in table.items():
        if isinstance(value, Mapping) and whole_with not in value:
            yield from leaves(value, f"{prefix}{key}.", whole_with)
        else:
            yield f"{prefix}{key}", value


def flattened(table: Mapping[str, Any]) -> dict[str, Any]:
    return dict(leaves(table))
