"""The HyperNode controller: their status, and their discovery from node labels."""
