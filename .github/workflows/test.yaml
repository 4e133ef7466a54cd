name: Test
on:
  push:
    branches: [main]
  pull_request:
  workflow_call:
permissions:
  contents: read
jobs:
  test:
    name: Kubernetes ${{ matrix.kubernetes }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        # The oldest that Maar supports, and the newest that conda-forge has.
        kubernetes: [1.30.3, 1.34.3]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
          # The upgrade test runs the first release, from the history.
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: make test-all
        env:
          KUBERNETES_VERSION: ${{ matrix.kubernetes }}
