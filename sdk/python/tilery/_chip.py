"""Pickles of version 1 name `Chip` by this module."""

from tilery._base.chip import Chip

__all__ = ["Chip"]
