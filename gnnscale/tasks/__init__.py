"""Tasks say what an example is, and objectives what its label is."""

from gnnscale.tasks.edge import EdgeTask
from gnnscale.tasks.graph import GraphTask
from gnnscale.tasks.link import LinkTask
from gnnscale.tasks.node import NodeTask
from gnnscale.tasks.task import Task
from gnnscale.tasks.timed import TimedEdgeTask
from gnnscale.tasks.timed_link import TimedLinkTask

# What each task is in a timed graph.
IN_TIME: dict[type, type] = {NodeTask: NodeTask, EdgeTask: TimedEdgeTask, LinkTask: TimedLinkTask}

__all__ = ["IN_TIME", "EdgeTask", "GraphTask", "LinkTask", "NodeTask", "Task"]
