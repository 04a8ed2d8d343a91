name: doctor

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

jobs:
  doctor:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      # Put the address of your copy of skillpack here. It is not on PyPI.
      - run: pip install git+https://git.example.com/platform/skillpack
      - run: skillpack doctor --mode strict --format github .
