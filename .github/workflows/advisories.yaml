# Checks the dependencies against the RustSec database, which needs the internet. `tests/run` makes cargo-deny's other checks.
name: Advisories

on:
  workflow_call:
  # An advisory can appear while nothing here changes.
  schedule:
    - cron: "17 5 * * 1"

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-24.04
    timeout-minutes: 15
    container: rust:1.95-bookworm
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: |
          source tests/tools.sh
          install_conda "$PROGRAMS" "${CONDA_PACKAGES[@]}"
          "$PROGRAMS/bin/cargo-deny" --locked check advisories
