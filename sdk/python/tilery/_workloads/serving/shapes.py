"""The sizes that one program of a server is compiled for."""

from __future__ import annotations

from dataclasses import dataclass

_MIN_TABLE_TOKENS = 256
_WIDTHS_IN_AN_OCTAVE = 4


@dataclass(frozen=True)
class Shape:
    """A launch decodes some sequences, and reads some rows of prompts, on each rank."""

    ranks: int
    decodes: int
    rows: int
    row_tokens: int
    width: int  # of a row's table of pages
    pool: int  # pages on each rank
    decode_tokens: int = 1  # for each sequence; more when drafted ones are verified

    @property
    def tokens(self) -> int:
        return self.decodes * self.decode_tokens + self.rows * self.row_tokens

    @property
    def picks(self) -> int:
        """The tokens whose successors are chosen: each decoded one, and one for each row."""
        return self.decodes * self.decode_tokens + self.rows


def table_width(tokens: int, page_tokens: int) -> int:
    """In pages, for a step whose longest sequence has so many tokens. Steps share a few widths."""
    pages = max(-(-max(tokens, _MIN_TABLE_TOKENS) // page_tokens), 2)
    step = max(2 ** (pages.bit_length() - 1) // _WIDTHS_IN_AN_OCTAVE, 1)
    return -(-pages // step) * step
