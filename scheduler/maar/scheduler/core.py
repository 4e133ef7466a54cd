"""The pure core: changes and the time go in, decisions come out."""
