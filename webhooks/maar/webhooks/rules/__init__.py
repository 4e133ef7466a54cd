"""The admission rules: pure functions that yield a Fault for each thing that is wrong."""
