"""Model files: download, conversion, and faults to break them with."""
