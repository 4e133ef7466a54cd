"""Decides, without I/O, which writes a CronJob or a JobFlow needs next.

The owner's status is the record of what has run, and outlasts the Jobs. It can be trusted because
the Job controller neither starts a Job before the record shows it, nor lets one expire before the
record shows its end. So a Job that is not on record has not run, and may be created again.
"""
