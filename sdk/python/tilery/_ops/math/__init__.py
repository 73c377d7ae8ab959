"""Mathematics composed from the primitives, for every front end."""
