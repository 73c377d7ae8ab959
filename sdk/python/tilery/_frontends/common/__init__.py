"""What the front ends share. It imports no framework."""
