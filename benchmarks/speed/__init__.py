"""The measurements behind performance.py. docs/performance.md gives their method."""
