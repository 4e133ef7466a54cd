"""The Job controller. `plan` decides purely; `controller` and `writer` do the I/O."""
