"""What is derived from a graph. Each is a frozen dataclass, and its own key in the cache."""
