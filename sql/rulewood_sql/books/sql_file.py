"""Reading rules from SQL text: predicates, SELECT ... WHERE statements, and a CASE that gives actions.

The text is only cut at its tokens, so each rule stays as its author wrote it.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby, pairwise

import sqlglot
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import Token, TokenType

from rulewood.errors import listing
from rulewood.rules.rule import ALLOW
from rulewood_sql.sources.files.sizes import Unreadable

Written = dict[str, str]

_OPENING = {TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.CASE}
_CLOSING = {TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.END}
# With any of these, a statement's WHERE alone does not say which rows it selects.
_BEYOND_A_ROW = {
    *(TokenType.JOIN, TokenType.GROUP_BY, TokenType.HAVING, TokenType.QUALIFY, TokenType.LIMIT),
    *(TokenType.UNION, TokenType.EXCEPT, TokenType.INTERSECT, TokenType.WITH, TokenType.FETCH),
}
_FLAGGING = {"alert", "block", "challenge", "decline", "deny", "flag", "hold", "refer", "reject", "review"}
_COMMENT = re.compile(r"--([^\n]*)|/\*(.*?)\*/", re.DOTALL)
_FIELD = re.compile(r"(name|rule|rule[ _]name|action|locked)\s*[:=]\s*(.*)", re.IGNORECASE)


def rules_in_sql(text: str) -> tuple[list[Written], list[str]]:
    """Return the rules, each with what the comments around it say, and any notes."""
    try:
        script = _Script(text, sqlglot.tokenize(text, "duckdb"))
    except SqlglotError as error:
        raise Unreadable(f"A quote or a comment is not closed. {str(error)[:200]}") from None
    ends = [-1, *(i for i, token in enumerate(script.tokens) if token.token_type == TokenType.SEMICOLON)]
    spans = [range(start + 1, stop) for start, stop in pairwise([*ends, len(script.tokens)])]
    return [rule for span in spans if span for rule in script.rules(span)], script.notes


class _Script:
    """Text and its tokens. A span is a range of positions among the tokens."""

    def __init__(self, text: str, tokens: Sequence[Token]) -> None:
        self.text, self.tokens = text, tokens
        self.notes: list[str] = []
        self._qualifier = ""

    def rules(self, statement: range) -> list[Written]:
        described, self._qualifier = self._described(statement.start, statement.stop), ""
        outer = list(self._outer(statement))
        if self._kind(statement.start) not in (TokenType.SELECT, TokenType.WITH, TokenType.FROM):
            start = statement.start + (self._kind(statement.start) == TokenType.WHERE)
            is_lone_case = self._kind(start) == TokenType.CASE and all(
                self._kind(i) in (TokenType.ALIAS, TokenType.VAR, TokenType.IDENTIFIER) for i in outer[1:]
            )
            branches = self._branches(start, statement.stop) if is_lone_case else []
            return branches or [described | {"where": self._sql(range(start, statement.stop))}]
        at = {self._kind(i): i for i in reversed(outer)}
        stop = at.get(TokenType.ORDER_BY, statement.stop)
        source = range(at.get(TokenType.FROM, stop) + 1, at.get(TokenType.WHERE, stop))
        if at.keys() & _BEYOND_A_ROW or {TokenType.COMMA, TokenType.L_PAREN} & set(map(self._kind, source)):
            raise self._refusal(statement.start, "joins, groups, nests or limits rows, which no rule can")
        self._qualifier = self.tokens[source[-1]].text.lower() if source else ""
        cases = [i for i in outer if self._kind(i) == TokenType.CASE and i < source.start]
        if TokenType.WHERE in at:
            where = self._sql(range(at[TokenType.WHERE] + 1, stop))
            if len(cases) != 1 or not (branches := self._branches(cases[0], stop)):
                return [described | {"where": where}]
            return [rule | {"where": f"({where}) AND ({rule['where']})"} for rule in branches]
        if len(cases) == 1 and (branches := self._branches(cases[0], stop)):
            return branches
        raise self._refusal(statement.start, "has neither a WHERE nor one CASE whose results are actions")

    def _branches(self, case: int, stop: int) -> list[Written]:
        """Make a rule of each WHEN. There are none unless every result is a text or NULL."""
        words = (TokenType.WHEN, TokenType.THEN, TokenType.ELSE, TokenType.END)
        marks = [i for i in self._outer(range(case + 1, stop)) if self._kind(i) in words]
        if not marks or self._kind(marks[-1]) != TokenType.END:
            return []
        spans = [(self._kind(mark), range(mark + 1, end)) for mark, end in pairwise(marks)]
        tests, results, last = ([span for kind, span in spans if kind == word] for word in words[:3])
        if len(tests) != len(results) or not all(
            len(span) == 1 and self._kind(span.start) in (TokenType.STRING, TokenType.NULL)
            for span in (*results, *last)
        ):
            return []
        actions = [self._action(span.start) for span in results]
        default = self._action(last[0].start) if last else ALLOW
        if default != ALLOW and (ALLOW in actions or default.lower() in _FLAGGING):
            raise self._refusal(case, f"flags every other row with ELSE {default!r}, which a book cannot")
        if default != ALLOW:
            self.notes.append(f"The CASE's ELSE, {listing([default])}, is taken as 'allow'.")
        subject = self._sql(range(case + 1, marks[0]))
        return [
            self._described(test.start - 1, result.start)
            | {"where": f"({subject}) = ({self._sql(test)})" if subject else self._sql(test)}
            | {"action": ALLOW if action == default else action}
            for test, result, action in zip(tests, results, actions, strict=True)
        ]

    def _action(self, position: int) -> str:
        text = self.tokens[position].text.strip()
        return ALLOW if self._kind(position) == TokenType.NULL or text.lower() in ("", ALLOW) else text

    def _kind(self, position: int) -> TokenType | None:
        return self.tokens[position].token_type if position < len(self.tokens) else None

    def _outer(self, span: range) -> Iterator[int]:
        """Yield the positions outside any bracket or CASE, up to and with one that closes what the span is in."""
        depth = 0
        for position in span:
            if depth == 0:
                yield position
            depth += (self._kind(position) in _OPENING) - (self._kind(position) in _CLOSING)
            if depth < 0:
                return

    def _sql(self, span: range) -> str:
        """Cut a span out of the text, less the table's name or alias before its columns."""
        qualifiers = {
            position + step
            for position in span
            if self._kind(position + 1) == TokenType.DOT
            and self.tokens[position].text.lower() == self._qualifier
            for step in (0, 1)
        }
        pieces = []
        for is_cut, run in groupby(span, qualifiers.__contains__):
            if not is_cut:
                first, *_, last = [*run] * 2
                end = self.tokens[last + 1].start if last + 1 in qualifiers else self.tokens[last].end + 1
                pieces.append(self.text[self.tokens[first].start : end])
        return "".join(pieces)

    def _gap(self, position: int) -> str:
        """The blanks and comments before a token."""
        start = self.tokens[position - 1].end + 1 if 0 < position <= len(self.tokens) else 0
        if position > len(self.tokens):
            return ""
        return self.text[start : self.tokens[position].start if position < len(self.tokens) else None]

    def _described(self, first: int, last: int) -> Written:
        """Read the fields in the comment above a rule, or else in the one that ends its line."""
        above = self._gap(first).partition("\n")[2] if first else self._gap(first)
        paragraphs = filter(None, map(_comment_lines, reversed(re.split(r"\n\s*\n", above))))
        lines = next(paragraphs, None) or _comment_lines(self._gap(last + 1).partition("\n")[0])
        fields = [_FIELD.fullmatch(line) for line in lines]
        plain = [line for line, field in zip(lines, fields, strict=True) if not field]
        described = {"name": plain[0][:100]} if plain else {}
        for field in filter(None, fields):
            described[field[1].lower() if field[1].lower() in ("action", "locked") else "name"] = field[2]
        return described

    def _refusal(self, position: int, reason: str) -> Unreadable:
        return Unreadable(f"The statement at line {self.tokens[position].line} {reason}.")


def _comment_lines(gap: str) -> list[str]:
    """The lines that say something: no ruler, and nothing up to a statement that is commented out."""
    comments = "\n".join(dashed or starred for dashed, starred in _COMMENT.findall(gap))
    lines = [
        line.strip(" \t\r-=*#")
        for line in re.split(r";[ \t\r]*$", comments, flags=re.MULTILINE)[-1].split("\n")
    ]
    return [line for line in lines if line]
