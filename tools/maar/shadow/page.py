"""A report as one HTML page, with no script, no other file and no network."""

from collections.abc import Iterable
from html import escape
from importlib.resources import files
from string import Template

from maar.api.kinds import Object
from maar.shadow.sections import Section, introduction, sections_of
from maar.snapshot.omissions import heading_lines


def page_of(report: Object) -> str:
    sections = list(enumerate(sections_of(report)))
    warning = "\n".join(heading_lines(report)).strip()
    return Template((files(__package__) / "page.html").read_text("utf-8")).substitute(
        introduction=escape(introduction(report)),
        warning=f'<p class="warning" role="alert">{escape(warning)}</p>' if warning else "",
        cards="".join(_card(*each) for each in sections),
        sections="".join(_section(*each) for each in sections),
        notes=_each("li", report["notes"]),
        command=escape(report["replayCommand"]),
    )


def _card(number: int, section: Section) -> str:
    count = "?" if section.count is None else section.count
    title = _each("span", [section.title])
    return f'<a href="#s{number}"><b>{count}</b>{title}{_basis(section)}</a>'


def _section(number: int, section: Section) -> str:
    parts = [f'<section id="s{number}"><h2>{escape(section.title)} {_basis(section)}</h2>']
    parts.append(_each("p", [section.summary]))
    if section.rows:
        rows = "".join(f"<tr>{_each('td', row)}</tr>\n" for row in section.rows)
        head = f"<thead><tr>{_each('th', section.columns)}</tr></thead>"
        parts.append(
            f'<div class="rows" tabindex="0"><table>{head}<tbody>{rows}</tbody></table></div>'
        )
    if (more := (section.count or 0) - len(section.rows)) > 0:
        parts.append(f"<p>And {more} more.</p>")
    return "".join(parts) + "</section>\n"


def _basis(section: Section) -> str:
    return f'<small class="{section.basis}">{section.basis}</small>'


def _each(tag: str, texts: Iterable[object]) -> str:
    return "".join(f"<{tag}>{escape(str(text))}</{tag}>" for text in texts)
