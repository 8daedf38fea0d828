# Build with `python -m zensical build`, which finds docs.typeset in the current folder.
site_name: gengm
site_description: Gaussian graphical models whose answers come with a proof
strict: true
theme:
  font: false
  features: [navigation.sections, content.code.copy]
nav:
  - Home: index.md
  - Getting started: getting-started.md
  - Concepts:
      - The model: model.md
      - The certificate: certificate.md
      - Solvers: solvers.md
      - Theory: theory.md
  - Guides:
      - Labels, tables and crosses: files.md
      - Estimators: estimators.md
      - Findings: findings.md
      - Other penalties: other-penalties.md
      - Changing the model: modelling.md
      - A gallery of models: gallery.md
      - Proofs to hand over: proofs.md
      - Verifying a result: verification.md
      - Plots: plots.md
      - Comparing methods: comparison.md
      - Full graphs: graphs.md
      - Testing a graph: graph-tests.md
      - Command line: command-line.md
  - Evidence:
      - Benchmarks: benchmarks.md
      - Reproduction: reproduction.md
      - Limits: limits.md
  - Project:
      - Reference: api.md
      - Architecture: architecture.md
      - Changelog: changelog.md
markdown_extensions:
  - tables
  - pymdownx.superfences
  - pymdownx.arithmatex: { generic: true }
  - docs.typeset:Typeset
exclude_docs: |
  *.py
  __pycache__/
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            heading_level: 3
