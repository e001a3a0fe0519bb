site_name: fastboost
theme:
  name: readthedocs
  highlightjs: false
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/generated_pages.py]
validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn
markdown_extensions:
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., kernels]
          options:
            docstring_style: numpy
            docstring_section_style: list
            force_inspection: true
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false
            inherited_members: true
            filters: ["!^_", "!^set_.*_request$"]
nav:
  - index.md
  - install.md
  - swap-in.md
  - data.md
  - Estimators:
      - boosting.md
      - forests.md
      - classic-boosting.md
      - adaboost.md
      - neighbors.md
      - combining.md
      - auto.md
      - gasen.md
      - neural.md
  - After the fit:
      - model-files.md
      - onnx.md
      - shap.md
      - intervals.md
      - plots.md
      - diagnostics.md
  - Going further:
      - limits.md
      - progress.md
      - gpu.md
      - dask.md
      - backend.md
      - architecture.md
  - Benchmarks:
      - benchmarks.md
      - benchmarks/boosting.md
      - benchmarks/forests.md
      - benchmarks/classic-boosting.md
      - benchmarks/neighbors.md
      - benchmarks/combining.md
      - benchmarks/auto.md
      - benchmarks/sweep.md
  - changelog.md
