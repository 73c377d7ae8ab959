"""The JAX front end. Importing any module of it imports JAX."""
