# `make docs` builds this into site/, and fails on a broken link.
site_name: dlmarks
site_description: Containerised deep-learning benchmarks that verify the work before they time it
# Pages are then plain files, which a browser can open with no server.
use_directory_urls: false
strict: true

theme:
  name: readthedocs
  # It would be fetched from another site.
  highlightjs: false
extra_css: [site.css]

markdown_extensions:
  - toc: {permalink: "#"}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - How to:
      - compare-gpus.md
      - benchmark-your-model.md
      - accept-a-cluster.md
      - check-an-upgrade.md
      - work-offline.md
      - troubleshooting.md
  - What you can measure:
      - studies.md
      - speed.md
      - language.md
      - accuracy.md
      - parallel.md
      - models.md
      - networks.md
      - scripts.md
      - old-frameworks.md
  - Reference:
      - commands.md
      - usage.md
      - reports.md
      - clusters.md
      - acceptance.md
      - stacks.md
      - checks.md
      - rehearsal.md
      - formats.md
  - Method and results:
      - method.md
      - limits.md
      - results.md
      - development.md
