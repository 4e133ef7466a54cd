"""Device selectors: Kubernetes' dialect of CEL, evaluated by cel-cpp."""
