"""A researcher's day, with only maar-view and maar-edit in one namespace."""
