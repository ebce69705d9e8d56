"""Guards a model that runs in the caller's own process."""
