"""The docs' links and version numbers."""

import re
import runpy
from pathlib import Path

import tilewright as tw

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("compat/*.md")])


def prose(page):
    return re.sub(r"^```.*?^```|^    .*?$", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    links = [(page, to) for page in PAGES for to in re.findall(r"\]\(([^):]*)\)", prose(page))]
    assert len(links) > 50
    broken = []
    for page, link in links:
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{page.name}: {link}")
    assert broken == []


def test_named_files_exist():
    pattern = r"(?<![\w/.-])((?:bench|cli|cmake|examples|kernels|scripts|src|tests)/[\w/]+\.\w+)"
    named = {name for page in PAGES for name in re.findall(pattern, page.read_text())}
    assert len(named) > 20
    assert sorted(name for name in named if not (ROOT / name).exists()) == []


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)", (ROOT / "README.md").read_text()))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_version_numbers_agree():
    newest = re.search(r"^## (\S+)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1]
    assert newest == tw.__version__
    for path in [*PAGES, *ROOT.glob("examples/**/CMakeLists.txt")]:
        for asked in re.findall(r"find_package\(tilewright ([\d.]+)", path.read_text()):
            assert tw.__version__.startswith(asked), path


def test_the_api_reference_is_current():
    script = runpy.run_path(ROOT / "scripts/api_reference.py")
    assert (ROOT / "docs/api.md").read_text() == script["page"](), script["__doc__"]


def test_the_plot_is_current():
    script = runpy.run_path(ROOT / "scripts/speed_plot.py")
    drawn = script["draw"](script["read_rows"]())
    assert (ROOT / "docs/speed.svg").read_text().strip() == drawn, script["__doc__"]
