"""Maar's resources, and the pure rules about them that every component shares."""
