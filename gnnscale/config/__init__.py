"""From a command line to checked settings, and from those to objects."""
