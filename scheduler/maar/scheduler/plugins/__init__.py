"""The built-in plugins, one to a module."""
