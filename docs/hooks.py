"""MkDocs hooks that give the site a page for each file outside docs/ that the manual links to.

So a link such as ../examples/lug.py works both on the site and in the repository.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files
from mkdocs.structure.pages import Page

ROOT = Path(__file__).resolve().parents[1]
FOLDER = "repository"
LINK = re.compile(r"(?<=\]\()[^)#:\s]+(?=[#)])")
CODE = re.compile(r"`[^`\n]+`")
LANGUAGES = {".py": "python", ".toml": "toml"}


def linked_file(page: str, link: str) -> str:
    """The path, from the root of the repository, that a link on a page of the site leads to."""
    source = page.removeprefix(f"{FOLDER}/") if page.startswith(f"{FOLDER}/") else f"docs/{page}"
    return posixpath.normpath(posixpath.join(posixpath.dirname(source), link))


def site_path(path: str) -> str:
    if path.startswith("docs/"):
        return path.removeprefix("docs/")
    return f"{FOLDER}/{path.removesuffix('.md')}.md"


def listing(path: str) -> str:
    text = (ROOT / path).read_text("utf-8")
    if path.endswith(".md"):
        return text
    language = LANGUAGES.get(Path(path).suffix, "text")
    return f"# {path}\n\n````{language}\n{text}````\n"


def on_files(files: Files, config: MkDocsConfig) -> Files:
    linked = {
        linked_file(page.src_uri, link)
        for page in files.documentation_pages()
        for link in LINK.findall(page.content_string)
    }
    for path in sorted(linked):
        # A file that is missing gets no page, so MkDocs reports the link to it.
        if not path.startswith("docs/") and (ROOT / path).is_file():
            files.append(File.generated(config, site_path(path), content=listing(path)))
    return files


def on_page_markdown(markdown: str, page: Page, config: MkDocsConfig, files: Files) -> str:
    here = page.file.src_uri

    def moved(link: re.Match[str]) -> str:
        target = site_path(linked_file(here, link[0]))
        if target not in files.src_uris:
            return link[0]
        return posixpath.relpath(target, posixpath.dirname(here) or ".")

    # In a table, code hosts need a bar in code to be escaped, and MkDocs would show the escape.
    markdown = CODE.sub(lambda code: code[0].replace(r"\|", "|"), markdown)
    return LINK.sub(moved, markdown)
