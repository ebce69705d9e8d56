"""The runtimes, remote or in this process."""
