"""The component that answers `maar explain`, `queue list` and `top` for users of one namespace."""
