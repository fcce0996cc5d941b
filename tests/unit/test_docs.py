"""The manual's links and its list of flags match the code."""

import re

import pytest
from helpers.environment import PROJECT_DIRECTORY
from tf_yolo.cli.parser import COMMANDS

PAGES = [PROJECT_DIRECTORY / "README.md", *sorted(PROJECT_DIRECTORY.glob("docs/*.md"))]


def list_heading_anchors(path):
    headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w-]", "", heading.lower().replace(" ", "-")) for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve_to_a_file_heading_or_symbol(page):
    prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.DOTALL)
    for text, path, anchor in re.findall(r"\[([^]]+)]\(([^):#]*)#?([^):]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if target.suffix == ".py":
            assert not anchor, f"{text} links to a line number"
            definition = rf"^(def|class) {text.strip('`')}\b"
            assert re.search(definition, target.read_text(), re.MULTILINE), text
        elif anchor:
            assert anchor in list_heading_anchors(target)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_flag_is_documented(command, run_command, capsys):
    with pytest.raises(SystemExit):
        run_command(command, "--help")
    help_text = capsys.readouterr().out.replace("_", "-")
    flags = {flag.removeprefix("no-") for flag in re.findall(r" --(\w[\w-]*)", help_text)}
    page_text = (PROJECT_DIRECTORY / "docs/commands.md").read_text().replace("_", "-")
    documented_flags = {flag.removeprefix("no-") for flag in re.findall(r"`--([\w-]+)", page_text)}
    assert flags
    assert flags <= {"help", *documented_flags}
