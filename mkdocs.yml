# Build with: scripts/run -m mkdocs build --strict
site_name: ucml_jax
site_description: UCML and EMatMHKS for highly imbalanced data, in JAX
use_directory_urls: false  # The pages then also work as local files.
exclude_docs: /hooks.py
hooks: [docs/hooks.py]
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, ucml_jax]

theme:
  name: material
  font: false  # The site loads nothing from other hosts.
  features: [content.code.copy, navigation.sections, navigation.tabs]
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
  - Start:
      - Home: index.md
      - Examples: examples.md
      - Glossary: glossary.md
      - Changelog: CHANGELOG.md
  - Research guides:
      - Methods:
          - UCML: ucml.md
          - EMatMHKS: hokashyap.md
          - From equation to function: equations.md
          - Samplers: samplers.md
          - Losses and learners: losses.md
          - Kernels: kernels.md
          - DeepUCML: deep.md
          - Several classes: classes.md
          - Competing methods: baselines.md
      - Experiments:
          - Sweeps: sweeps.md
          - Running a study: studies.md
          - Validation and tuning: protocol.md
          - Results and tables: results.md
          - Statistical tests: statistics.md
          - The runner and the store: store.md
          - Extending: extending.md
          - Writing an experiment: experiments.md
          - Devices: devices.md
      - Findings:
          - Reproduction: reproduction.md
          - Samplers, losses or a threshold: resampling.md
          - Pitfalls: pitfalls.md
  - Tables:
      - Tutorial: tutorial.md
      - The command: command.md
      - Estimators: estimators.md
      - AutoClassifier: auto.md
      - Related rows: validation.md
      - Probabilities and thresholds: thresholds.md
      - A model in use: in_use.md
      - Serving: serving.md
      - Large tables: scale.md
  - Reference:
      - Data and formats:
          - Files: data.md
          - Columns: columns.md
          - Named data sets: datasets.md
          - The model file: model_file.md
      - The project:
          - Speed: benchmark.md
          - Architecture: architecture.md
          - Contributing: CONTRIBUTING.md
      - API:
          - ucml_jax: api/index.md
          - ucml: api/ucml.md
          - hokashyap: api/hokashyap.md
          - samplers: api/samplers.md
          - losses: api/losses.md
          - linear: api/linear.md
          - network: api/network.md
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
