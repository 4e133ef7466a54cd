"""The record of every attempt, which outlives its Job: `maar history` and its database."""
