"""Every relative link and anchor in the README, the project files and the docs leads somewhere."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])


def parse(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    spans = [span for block in parse(page) for span in block.children or ()]
    return [url for span in spans if (url := span.attrGet("href") or span.attrGet("src"))]


def anchors(page):
    """The anchors that GitHub makes from a page's headings."""
    blocks = parse(page)
    headings = [
        blocks[index + 1].content for index, block in enumerate(blocks) if block.type == "heading_open"
    ]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    broken = []
    for link in links(page):
        url = urlsplit(link)
        if url.scheme:
            continue
        target = page.parent / unquote(url.path) if url.path else page
        if not target.exists() or (url.fragment and url.fragment not in anchors(target)):
            broken.append(link)
    return broken


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_resolve(page):
    assert broken_links(page) == []


def test_a_missing_file_picture_or_heading_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# A job's `memory`\n\n```sh\n# comment\n```\n\n"
        "[a](#a-jobs-memory) [b](page.md#comment) [c](gone.md) ![d](gone.png) [e](https://example.com/x)\n"
    )
    assert broken_links(page) == ["page.md#comment", "gone.md", "gone.png"]


def test_the_readme_links_every_page():
    linked = {ROOT / urlsplit(link).path for link in links(ROOT / "README.md")}
    assert set(ROOT.glob("docs/**/*.md")) - linked == set()
