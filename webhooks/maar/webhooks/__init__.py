"""Admission: defaults and rules for Maar's resources, served over TLS."""
