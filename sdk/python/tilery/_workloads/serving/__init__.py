"""A language model under load: latencies, throughput and prices. docs/serving.md gives the method.

`estimate.estimate_serving` is the way in. Only `paged` and `capture` need PyTorch.
"""
