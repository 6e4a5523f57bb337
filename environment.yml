# The dependencies are listed once, in pyproject.toml.
name: midar
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.12
  - pip
  - pip:
      - -e .
