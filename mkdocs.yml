site_name: jax_gpuops
theme: readthedocs
nav:
  - index.md
  - install.md
  - api.md
  - semantics.md
  - attention.md
  - graphs.md
  - choosing.md
  - sharding.md
  - porting.md
  - benchmarks.md
  - architecture.md
validation:
  anchors: warn
  omitted_files: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 2
            separate_signature: true
            show_root_toc_entry: false
            show_source: false
