"""`maar shadow`: follows another scheduler, and compares what it does with what Maar would do."""
