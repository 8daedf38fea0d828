# Build with `python -m zensical build`, which finds docs.typeset in the current folder.
site_name: gengm
site_description: Gaussian graphical models whose answers come with a proof
strict: true
theme:
  font: false
  features: [navigation.sections, content.code.copy]
nav:
  - Home: index.md
  - Verify a solver:
      - Start here: verification.md
      - Audit a solver: audit.md
      - A CVXPY program: programs.md
      - The model: model.md
      - The certificate: certificate.md
      - Other penalties: other-penalties.md
      - Changing the model: modelling.md
      - Solvers: solvers.md
      - Proofs to hand over: proofs.md
  - Teach and compare methods:
      - Start here: teaching.md
      - Comparisons: comparison.md
      - A gallery of models: gallery.md
      - Reproduction: reproduction.md
      - Theory: theory.md
  - Run a small study:
      - Start here: study.md
      - Labels, tables and crosses: files.md
      - Findings: findings.md
      - Estimators: estimators.md
      - A network study: network-study.md
      - Full graphs: graphs.md
      - The data of a graph: graph-data.md
      - Testing a graph: graph-tests.md
      - Plots: plots.md
  - Look up:
      - Command line: command-line.md
      - Reference: api.md
      - Benchmarks: benchmarks.md
      - Limits: limits.md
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
