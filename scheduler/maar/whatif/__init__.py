"""Runs the core away from the live scheduler: explanations, simulations and previews."""
