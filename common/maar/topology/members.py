"""Which HyperNodes select a node. The cost is by the node, and not by the HyperNodes."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from maar.api.hypernode import HyperNode, Member
from maar.api.selectors import Selector, matches, selector_of

LONGEST_PATTERN = 1024
_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
_MOST_PATTERN_BYTES = 256 * 1024


def member_fault(member: Member) -> str:
    """What is wrong with it, after its path."""
    selector = member.selector
    given = [selector.exact_match, selector.regex_match, selector.label_match]
    if sum(each is not None for each in given) != 1:
        return "selector: give exactly one of exactMatch, regexMatch and labelMatch"
    if member.type == "HyperNode" and selector.exact_match is None:
        return "selector: name a child HyperNode with exactMatch"
    if selector.regex_match and (fault := _pattern_fault(selector.regex_match.pattern)):
        return f"selector.regexMatch.pattern: {fault}"
    try:
        if all(each.operator in _OPERATORS for each in _selector(member)):
            return ""
    except (AttributeError, KeyError, TypeError):
        pass
    return "selector.labelMatch: write a label selector, with matchLabels or matchExpressions"


class NodeMembers:
    def __init__(self, hypernodes: Iterable[HyperNode]) -> None:
        """Their members must be without faults."""
        self._by_name: dict[str, list[str]] = {}
        self._by_label: dict[tuple[str, str] | None, list[tuple[Selector, str]]] = {}
        patterns: list[tuple[str, str]] = []
        for each in hypernodes:
            for member in (member for member in each.spec.members if member.type == "Node"):
                if exact := member.selector.exact_match:
                    self._by_name.setdefault(exact.name, []).append(each.key)
                elif regex := member.selector.regex_match:
                    patterns.append((regex.pattern, each.key))
                elif selector := _selector(member):
                    narrow = next((r for r in selector if r.operator == "In"), None)
                    for key in [(narrow.key, v) for v in narrow.values] if narrow else [None]:
                        self._by_label.setdefault(key, []).append((selector, each.key))
        self._owners = [owner for _, owner in patterns]
        self._patterns = _set_of([pattern for pattern, _ in patterns]) if patterns else None

    def selecting(self, name: str, labels: Mapping[str, str]) -> Iterator[str]:
        yield from self._by_name.get(name, ())
        if self._patterns:
            yield from (self._owners[each] for each in self._patterns.Match(name) or ())
        for key in (None, *labels.items()) if self._by_label else ():
            yield from (own for each, own in self._by_label.get(key, ()) if matches(each, labels))


def _selector(member: Member) -> Selector:
    return selector_of(member.selector.label_match or {})


def _options(memory: int) -> Any:
    import re2

    options = re2.Options()
    options.log_errors, options.max_mem = False, memory
    return options


def _pattern_fault(pattern: str) -> str:
    import re2  # It matches in linear time, as Go does.

    if len(pattern) > LONGEST_PATTERN:
        return f"it is longer than {LONGEST_PATTERN} characters; use several members"
    try:
        re2.compile(pattern, _options(_MOST_PATTERN_BYTES))
    except re2.error as error:
        why = b"".join(error.args[:1]).decode(errors="replace")
        return f"{ascii(why[:100])[1:-1]}; write it in RE2's syntax"
    return ""


def _set_of(patterns: list[str]) -> Any:
    import re2

    compiled = re2.Set.SearchSet(_options(_MOST_PATTERN_BYTES * (4 * len(patterns) + 32)))
    for pattern in patterns:
        compiled.Add(pattern)
    compiled.Compile()
    return compiled
