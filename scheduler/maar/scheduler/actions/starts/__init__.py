"""A predicted start for each waiting gang. It is only told: no decision rests on it."""
