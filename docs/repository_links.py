"""A MkDocs hook. Pages link to files outside docs/ as GitHub needs; the site gets copies."""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

DOCS = Path(__file__).resolve().parent
ROOT = DOCS.parent
LINK = re.compile(r"\]\((?!https?:)([^)#\s]+)")


def _uri(path):
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    # A browser shows a .txt, and would download a .yaml or a .py.
    return f"repository/{path.relative_to(ROOT)}" + ("" if path.suffix == ".md" else ".txt")


def on_files(files, config):
    pages = [Path(each.abs_src_path) for each in files.documentation_pages()]
    while pages:
        page = pages.pop()
        for name in LINK.findall(page.read_text("utf-8")):
            path = (page.parent / name).resolve()
            if path.is_file() and not files.get_file_from_path(_uri(path)):
                files.append(File.generated(config, _uri(path), abs_src_path=str(path)))
                if path.suffix == ".md":
                    pages.append(path)


def on_page_markdown(markdown, page, **_):
    def moved(link):
        path = (Path(page.file.abs_src_path).parent / link[1]).resolve()
        return "](" + os.path.relpath(_uri(path), Path(page.file.src_uri).parent)

    # GitHub needs a bar escaped in a table, even in code. Here the backslash would show.
    markdown = re.sub(r"`[^`\n]+`", lambda code: code[0].replace("\\|", "|"), markdown)
    return LINK.sub(moved, markdown)
