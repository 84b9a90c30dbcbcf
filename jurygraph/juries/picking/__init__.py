"""The best of several drafts: reading them, the graph, their scores, and the result."""
