"""The machine and the process: memory, limits, signals and the console."""
