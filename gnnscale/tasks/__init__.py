"""Tasks say what an example is, and objectives what its label is."""

from gnnscale.tasks.edge import EdgeTask
from gnnscale.tasks.graph import GraphTask
from gnnscale.tasks.link import LinkTask
from gnnscale.tasks.node import NodeTask
from gnnscale.tasks.task import Task

__all__ = ["EdgeTask", "GraphTask", "LinkTask", "NodeTask", "Task"]
