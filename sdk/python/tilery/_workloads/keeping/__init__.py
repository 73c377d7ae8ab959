"""Keeping captured graphs in the cache on disk. docs/tuning.md says what makes an entry stale.

`store` is the way in. `watch` sees what a capture reads, `dependencies` tells whether that has
changed since, and `own_code` whether a user's file could read anything unseen.
"""
