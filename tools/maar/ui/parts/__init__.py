"""What the pages show. Each part is a function from a cluster to plain JSON."""
