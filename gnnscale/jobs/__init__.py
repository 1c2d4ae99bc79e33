"""The work behind the commands, and the processes that do it."""
