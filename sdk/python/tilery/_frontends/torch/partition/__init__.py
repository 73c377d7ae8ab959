"""Dividing an ATen graph into launches and work for the host."""
