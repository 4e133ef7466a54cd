.PHONY: crds

crds:
	.venv/bin/python -m tests.support.crd_files
