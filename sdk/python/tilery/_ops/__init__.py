"""Operators composed from the graph's primitives, for every front end."""
