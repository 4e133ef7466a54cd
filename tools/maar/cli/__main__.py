"""Lets one component start another with the same interpreter: `python -m maar.cli`."""

from maar.cli.start import main

main()
