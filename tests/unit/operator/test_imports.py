"""What the operator leaves out of its memory."""

import subprocess
import sys


def test_it_loads_no_large_library_until_that_is_needed():
    program = """
import sys
from maar.operator.kopf_import import import_kopf
import_kopf()
import maar.operator.main
print(*sys.modules)
import kubernetes.config
"""
    modules = subprocess.check_output([sys.executable, "-P", "-c", program], text=True).split()
    assert {"cryptography", "kopf", "kubernetes", "numpy"}.intersection(modules) == {"kopf"}
