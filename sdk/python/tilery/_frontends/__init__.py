"""From a framework's programs to launches. Importing this package imports no framework."""
