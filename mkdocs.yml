site_name: pdesolve
site_description: PDEs solved to a tolerance, with no mesh and no training
strict: true
use_directory_urls: false  # So that the site opens from the disk, with no server.
exclude_docs: |
  *.py
  __pycache__/
hooks: [docs/hooks.py]
not_in_nav: /repository/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: readthedocs
  navigation_depth: 3
  highlightjs: false  # Pygments colours the code, so the site needs no network.
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: null
            extensions: [docs/docstrings.py]
            members: false
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_attribute_values: false
            show_bases: false
            show_if_no_docstring: true
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

nav:
  - Start:
      - A first problem: index.md
      - install.md
      - examples.md
      - gallery.md
  - How-to:
      - howto/index.md
      - howto/heat-sink.md
      - howto/thermal-bridge.md
      - howto/quench.md
      - howto/stress.md
      - howto/frequencies.md
      - howto/flow.md
      - howto/well.md
      - howto/acoustics.md
      - howto/magnet-force.md
      - howto/microstrip.md
  - Guide:
      - Geometry: [domains.md, solids.md, step.md, dxf.md, mesh-files.md]
      - Equations: [equations.md, models.md, tables.md, systems.md, nonlinear.md, eigen.md, time.md]
      - Solving: [solving.md, sweeps.md, prescribed.md, fem.md]
      - Results: [solutions.md, pictures.md]
  - Reference:
      - Python API:
          - api/index.md
          - api/domains.md
          - api/equations.md
          - api/solving.md
          - api/results.md
          - api/features.md
          - api/fem.md
      - command-line.md
      - problem-files.md
      - formats.md
  - Method:
      - method.md
      - least-squares.md
      - energy.md
      - systems-method.md
      - dynamics-method.md
      - sweeps-method.md
      - solids-method.md
      - fem-method.md
      - features.md
      - paper.md
  - Figures and limits: [performance.md, limits.md]
  - Development:
      - code.md
      - manual.md
      - repository/CHANGELOG.md
