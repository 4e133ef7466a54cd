"""The scheduler: a pure core, and the shell that connects it to a cluster."""
