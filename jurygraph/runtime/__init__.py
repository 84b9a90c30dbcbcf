"""Running a graph: its context, nodes, deadlines, sync callers and resuming."""
