"""A simulation's recording as JSON, as tables and as a timeline."""
