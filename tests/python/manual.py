"""The fenced blocks of the README and the manual."""

import re
import shlex

from support import ROOT

PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def blocks(page):
    """Each one's language and text, in order."""
    return FENCED.findall((ROOT / page).read_text())


def prose(page):
    return FENCED.sub("", (ROOT / page).read_text())


def texts(page, language):
    return [text for kind, text in blocks(page) if kind == language]


def pages_with(*languages):
    return [page for page in PAGES if any(texts(page, language) for language in languages)]


def commands(text):
    """The words of each command of a shell block."""
    lines = text.replace("\\\n", " ").replace("&&", "\n").splitlines()
    return [words for line in lines if (words := shlex.split(line, comments=True))]


def figures(text):
    """Its numbers of three digits or more, without their commas."""
    numbers = re.findall(r"\d+(?:\.\d+)?", re.sub(r"(?<=\d),(?=\d{3})", "", text))
    return {number for number in numbers if len(number.replace(".", "")) >= 3}


def missing_lines(excerpt, whole):
    """The excerpt's lines that `whole` lacks, in that order.

    " ..." stands for any text. Indentation is free, and so is a logger's prefix, which ends in "]".
    """
    missing, position = [], 0
    for line in filter(None, map(str.strip, excerpt.splitlines())):
        pattern = ".*".join(map(re.escape, line.split(" ...")))
        found = re.compile(rf"(^|\] ) *{pattern} *$", re.MULTILINE).search(whole, position)
        if found:
            position = found.end()
        else:
            missing.append(line)
    return missing
