"""Sphinx's settings for the site."""

import re
from typing import Any

from markdown_it.common import normalize_url
from sphinx.search.en import SearchEnglish

project = html_title = "Matmul Lab"
extensions = ["myst_nb", "sphinx.ext.githubpages"]

nb_execution_mode = "off"
nb_merge_streams = True
myst_enable_extensions = ["amsmath", "dollarmath"]
myst_dmath_double_inline = True
myst_heading_anchors = 3
normalize_url.GOOD_DATA_RE = re.compile("^data:image/")  # MyST would refuse an embedded SVG
mathjax_path = "mathjax.js"
mathjax3_config = {"options": {"enableMenu": False}}  # the menu would fetch more scripts

html_theme = "furo"
html_theme_options = {
    "announcement": 'To run the code, <a href="index.html#install">install the course</a>.'
}
html_static_path = ["static"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False
html_use_index = False


class SearchInNames(SearchEnglish):
    """Indexes a name under its parts too, so that "syncthreads" finds `__syncthreads`."""

    def split(self, input: str) -> list[str]:
        names = super().split(input)
        parts = re.findall(r"[A-Z]?[a-z]{3,}", " ".join(names))
        return [*names, *(name.strip("_") or name for name in names), *parts]


def mark_cuda(app: Any, page: Any) -> None:
    """Give our magics' cells their own language, where myst-nb gives a whole notebook one."""
    for block in page.findall(lambda node: node.tagname == "literal_block"):
        if magic := re.match(r"\s*%%(cuda|gpu_only|needs)", block.astext()):
            block["language"] = "cuda" if magic[1] == "cuda" else "python"


def setup(app: Any) -> None:
    app.connect("doctree-read", mark_cuda)
    app.add_search_language(SearchInNames)
