"""Layers as compositions of the graph's primitives, for every front end."""
