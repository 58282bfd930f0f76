# Build with: scripts/run -m mkdocs build --strict
site_name: ucml_jax
site_description: UCML and EMatMHKS for highly imbalanced data, in JAX
use_directory_urls: false  # The pages then also work as local files.
exclude_docs: /hooks.py
hooks: [docs/hooks.py]
watch: [README.md, CONTRIBUTING.md, ucml_jax]

theme:
  name: material
  font: false  # The site loads nothing from other hosts.
  features: [content.code.copy, navigation.tabs]
extra_css: [site.css]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.snippets
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_options: {returns_multiple_items: false, returns_named_value: false}
            extensions: [docs/hooks.py:ApiPages]
            filters: public
            heading_level: 1
            inherited_members: true
            members_order: __all__
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true

nav:
  - Home: index.md
  - Examples: examples.md
  - Methods:
      - UCML: ucml.md
      - EMatMHKS: hokashyap.md
      - Several classes: classes.md
      - Kernels: kernels.md
      - DeepUCML: deep.md
      - Competing methods: baselines.md
  - Research:
      - Sweeps: sweeps.md
      - Studies: studies.md
      - Devices: devices.md
      - Reproduction: reproduction.md
      - Pitfalls: pitfalls.md
      - Speed: benchmark.md
  - Tables:
      - Tutorial: tutorial.md
      - The command: command.md
      - A model in use: in_use.md
      - AutoClassifier: auto.md
      - Estimators: estimators.md
      - Data: data.md
      - Columns: columns.md
      - Large tables: scale.md
      - The model file: model_file.md
  - API:
      - ucml_jax: api/index.md
      - ucml: api/ucml.md
      - hokashyap: api/hokashyap.md
      - multiclass: api/multiclass.md
      - metrics: api/metrics.md
      - splits: api/splits.md
      - sweep: api/sweep.md
      - transforms: api/transforms.md
      - kernels: api/kernels.md
      - deep: api/deep.md
      - auto: api/auto.md
      - data: api/data.md
      - baselines: api/baselines.md
      - estimators: api/estimators.md
      - study: api/study.md
      - study.flags: api/study.flags.md
      - study.protocol: api/study.protocol.md
      - study.methods: api/study.methods.md
      - study.running: api/study.running.md
      - study.analysis: api/study.analysis.md
      - study.output: api/study.output.md
      - study.paper: api/study.paper.md
      - report: api/report.md
      - cli: api/cli.md
  - Development:
      - Architecture: architecture.md
      - Contributing: CONTRIBUTING.md
