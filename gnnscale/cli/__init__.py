"""The command line: a module for each command, with a `main` that takes the arguments."""
