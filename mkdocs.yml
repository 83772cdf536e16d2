site_name: recoup
site_description: Fast parameter-recovery studies for cognitive models
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
hooks:
  - tools/reference.py
validation:
  omitted_files: warn
  anchors: warn
nav:
  - A first study: index.md
  - Your own model, step by step: tutorial.md
  - Studies:
      - study-files.md
      - formulas.md
      - design.md
      - clusters.md
  - Models and methods:
      - models.md
      - own-models.md
      - estimators.md
      - pymc.md
  - Results:
      - results.md
      - measures.md
      - reports.md
  - Real data:
      - fitting-data.md
      - data-files.md
      - fit-pictures.md
  - Reproduced:
      - reproduced/bart.md
      - reproduced/cswald.md
      - reproduced/berm.md
      - reproduced/wilson-collins.md
  - About:
      - coming-from.md
      - performance.md
      - reference.md
      - architecture.md
