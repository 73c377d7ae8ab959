"""What every part needs: chips, settings, progress, error messages and digests."""
