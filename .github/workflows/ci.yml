name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    # Privileged for /dev/kvm and namespaces. The runner's own kernel lacks rxe, so the labs run in
    # the VM. On a self-hosted Debian runner, drop `container` and run `sudo .ci/run`.
    container:
      image: debian:12
      options: --privileged
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run
