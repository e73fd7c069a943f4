"""Colab and Binder buttons, which appear once ``_config.yml`` gives a repository address.

Binder builds ``environment.yml``, which installs pinnlib. Colab opens a single file from a
GitHub repository, so its button points to a copy of the chapter that starts by installing pinnlib.
The workflow that deploys the site also pushes these copies to a branch.
"""

import re
from pathlib import Path
from typing import Any

import nbformat
from sphinx.application import Sphinx
from sphinx.config import Config
from sphinx.errors import ConfigError

COLAB_BRANCH = "gh-pages"  # Where .github/workflows/book.yml pushes the copies.


def add_buttons(app: Sphinx, config: Config) -> None:
    options = config.html_theme_options
    address = options["repository_url"].rstrip("/").removesuffix(".git")
    if not address:
        return
    if not re.fullmatch(r"https://github\.com/[\w.-]+/[\w.-]+", address):
        raise ConfigError(
            f"repository.url in _config.yml is {address!r}, but Colab opens only GitHub "
            "repositories; write https://github.com/OWNER/NAME, or leave it empty"
        )
    options.update(repository_url=address, use_repository_button=True)
    options["launch_buttons"].update(
        binderhub_url="https://mybinder.org",
        colab_url="https://colab.research.google.com",
        notebook_interface="jupyterlab",
    )


def write_colab_copy(app: Sphinx, page: str, template: str, context: Any, doctree: Any) -> None:
    options = app.config.html_theme_options
    address, branch = options["repository_url"], options["repository_branch"]
    for group in context["header_buttons"]:
        for button in group.get("buttons", []):
            if button.get("text") == "Colab":
                notebook = nbformat.read(app.env.doc2path(page), as_version=4)
                install = f"%pip install -q git+{address}@{branch}"
                install += " meshio" * any("import meshio" in c.source for c in notebook.cells)
                notebook.cells.insert(0, nbformat.v4.new_code_cell(install, id="install"))
                copy = Path(app.outdir, "colab", f"{page}.ipynb")
                copy.parent.mkdir(parents=True, exist_ok=True)
                nbformat.write(notebook, copy)
                button["url"] = button["url"].replace(
                    f"/blob/{branch}/", f"/blob/{COLAB_BRANCH}/colab/"
                )


def connect(app: Sphinx) -> None:
    app.connect("config-inited", add_buttons)
    app.connect("html-page-context", write_colab_copy, priority=900)  # After the theme's buttons.
