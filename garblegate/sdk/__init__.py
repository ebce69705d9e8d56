"""Guards an SDK's client, or any stream of text, with no proxy."""
