"""Tasks say what an example is, and objectives what its label is."""

from gnnscale.tasks.node import NodeTask
from gnnscale.tasks.task import Task

__all__ = ["NodeTask", "Task"]
