title: Mean-Field Inference and Cold Posteriors
author: The coldpost authors
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", "*.md", "*.egg-info", "**.ipynb_checkpoints", build, tests]

# book/publishing/running.py does the running.
execute: {execute_notebooks: force, stderr_output: error}

sphinx:
  recursive_update: true
  local_extensions: {publishing: book}
  config:
    # Listed in full to leave out Thebe and to bundle MathJax, so the site works offline.
    extensions: [sphinx_togglebutton, sphinx_copybutton, myst_nb, jupyter_book,
      sphinx_comments, sphinx_external_toc, sphinx_multitoc_numbering, sphinx_design,
      sphinx_book_theme, sphinx.ext.autodoc, sphinx.ext.napoleon, sphinx.ext.mathjax,
      sphinx-mathjax-offline, publishing]
    html_theme_options:
      navbar_persistent: []
      use_download_button: false
      article_header_end: [download-menu.html, article-header-buttons.html]
    html_copy_source: false
    templates_path: [book/_templates]
    html_use_index: false
    html_static_path: [book/_static]
    html_css_files: [book.css, explore.css]
    html_js_files: [page.js, book.js, explore.js, keyboard.js]
    myst_heading_anchors: 3
    nb_render_markdown_format: myst
    autodoc_mock_imports: [torch]
    autodoc_typehints: none
    autodoc_member_order: bysource
    napoleon_attr_annotations: false
    napoleon_use_param: false
    napoleon_use_rtype: false
    add_function_parentheses: false
    toc_object_entries_show_parents: hide
    # An example is copied without its prompts and its output.
    copybutton_exclude: ".gp, .go"
    mathjax3_config:
      # Without noundefined, an unknown macro is an error that the browser test can see.
      tex: {packages: {"[-]": [noundefined]}}
      # book.js makes a formula a Tab stop only if it scrolls.
      options: {menuOptions: {settings: {inTabOrder: false}}}
