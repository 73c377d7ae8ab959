"""Timing and pricing text generation, without weights. docs/llm.md gives the method.

`estimate.estimate_llm` is the way in. Only `capture` and what it imports need PyTorch, and they
are left alone while the cache on disk has the graphs.
"""
