"""What MODEL can name on the command line."""
