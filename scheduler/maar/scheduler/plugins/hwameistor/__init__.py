"""HwameiStor's local volumes."""
