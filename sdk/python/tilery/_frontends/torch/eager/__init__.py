"""Noticing work that PyTorch ran outside Tilery, and finding out why it did."""
