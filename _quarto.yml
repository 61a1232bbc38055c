# `make docs` copies the notebooks to _proc/, lists them in sidebar.yml, and renders them there.
project:
  type: website
  output-dir: _docs

website:
  title: anovalit
  page-navigation: true
  sidebar:
    style: docked
    search: true
    collapse-level: 2

bibliography: refs.bib

format:
  html:
    # This theme and MathML need nothing from the network.
    theme: default
    html-math-method: mathml
    css: styles.css
    toc: true
    code-copy: hover
    grid:
      sidebar-width: 300px
      body-width: 1000px
      margin-width: 220px

execute:
  enabled: false

metadata-files: [sidebar.yml]
