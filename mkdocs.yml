site_name: seqfool
site_description: Find the smallest edit that breaks a text model.
site_dir: build/site
use_directory_urls: false
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

hooks: [scripts/manual/hooks.py]

theme:
  name: material
  font: false  # Fonts would come from another host.
  icon:
    logo: material/spellcheck
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - search.highlight
    - toc.follow
  palette:
    - media: "(prefers-color-scheme)"
      toggle: {icon: material/brightness-auto, name: Use the light theme}
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: material/weather-sunny, name: Use the dark theme}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: material/weather-night, name: Follow the system}

extra_css: [site.css]
extra_javascript: [site.js]

plugins:
  - search:
      separator: '[\s\-_,:!=\[\]()"`/]+|\.(?!\d)'

markdown_extensions:
  - attr_list
  - def_list
  - pymdownx.details
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # Headings get the anchors that they have on GitHub and GitLab.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Test your model:
      - A classifier: how-to/classifiers.md
      - A prompted model: how-to/prompts.md
      - An LLM application: how-to/applications.md
      - Retrieval: how-to/retrieval.md
      - Tagging and questions: how-to/spans.md
      - Generation: how-to/generation.md
  - How to:
      - how-to/audit.md
      - how-to/ci.md
      - how-to/attacks.md
      - how-to/defences.md
      - how-to/live.md
      - how-to/from-textattack.md
      - how-to/extending.md
  - Reference:
      - reference/options.md
      - reference/api.md
      - reference/models.md
      - reference/answers.md
      - reference/edits.md
      - reference/data.md
      - reference/runs.md
  - Results:
      - leaderboard.md
      - results.md
  - The project:
      - architecture.md
      - Changelog: repository/CHANGELOG.md
