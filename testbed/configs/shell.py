"""The simple commands in shell text. Variables and loops are followed; nothing is run."""

import itertools
import re
import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from testbed.configs.text import Line

WRITE = ">"  # the name of the command [WRITE, file, value], for echo and tee
ALTERNATIVE = "Only the first branch of a condition is read, so this command is left out."

_MOST_REPEATS = 256
_LONGEST = 4096
_VARIABLE = re.compile(r"\$(?:\{(\w+)(?::?[-=]([^}]*))?\}|(\w+))")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)")
_KEYWORDS = ("do", "then", "else", "if", "elif", "!", "{", "(", "export", "local", "readonly")
_WRAPPERS = ("sudo", "env", "time", "nohup", "exec", "command", "eval", "post-up", "pre-up", "up")
_REMOTE = ("ssh", "pdsh", "clush", "sh", "bash")
_SEPARATORS = (";", "&&", "||", "&", ";;", ")")


@dataclass(frozen=True)
class Command:
    words: list[str]
    line: Line
    conditional: bool
    alternative: bool  # in a branch after the first


class Shell:
    def __init__(self) -> None:
        self._values: dict[str, list[str]] = {}  # a loop's variable has several
        self._branches: list[bool] = []  # for each open condition, whether its first is over

    def commands(self, line: Line) -> Iterator[Command]:
        for words in self._statements(line.text, depth=0):
            yield Command(words, line, bool(self._branches), any(self._branches))

    def _statements(self, text: str, depth: int) -> Iterator[list[str]]:
        for is_separator, group in itertools.groupby(_words(text), _SEPARATORS.__contains__):
            words = list(group)
            if words[0] in ("if", "case") and not re.match(r"(?i)if (you|the|it|a) ", text):
                self._branches.append(False)
            elif words[0] in ("else", "elif", ";;") and self._branches:
                self._branches[-1] = True
            elif words[0] in ("fi", "esac"):
                del self._branches[-1:]
            words = [] if is_separator else _unwrapped(words)
            if words[:1] == ["for"] and words[2:3] == ["in"]:
                items = [item for each in self._expanded(words[3:]) for item in _items(each)]
                self._values[words[1]] = items[:_MOST_REPEATS] or [f"${words[1]}"]
            elif words and words[0] in _REMOTE and depth < 3:
                inner = _remote_command(words)
                yield from self._statements(inner, depth + 1)
            elif words:
                for expanded in self._expanded(words):
                    yield from self._simple(expanded)

    def _simple(self, words: list[str]) -> Iterator[list[str]]:
        while words and (assignment := _ASSIGNMENT.fullmatch(words[0])):
            self._values[assignment[1]] = [assignment[2]]
            yield ["=", assignment[1], assignment[2]]
            words = _unwrapped(words[1:])
        end = next((n for n, word in enumerate(words) if word[:1] in "|<>&" and word), len(words))
        if words and words[0] in ("echo", "printf"):
            printed = [word for word in words[1:end] if not re.fullmatch(r"-[ne]+|%[sd]\S*", word)]
            value = " ".join(printed).removesuffix("\\n").strip()
            if "=" in value and any("sysctl" in word for word in words[end:]):
                yield ["sysctl", value]
            files = (word for word in words[end:] if re.search("/|traffic_class|_tos", word))
            yield from ([WRITE, file, value] for file in files)
        elif end:
            yield (_unwrapped(words[0].split()) or [""]) + words[1:end]

    def _expanded(self, words: list[str]) -> Iterator[list[str]]:
        used = {match[1] or match[3] for word in words for match in _VARIABLE.finditer(word)}
        names = sorted(used & self._values.keys())
        choices = itertools.product(*(self._values[name] for name in names))
        for values in itertools.islice(choices, _MOST_REPEATS):
            yield [_substituted(word, dict(zip(names, values, strict=True))) for word in words]


def _substituted(word: str, known: dict[str, str]) -> str:
    def value(match: re.Match[str]) -> str:
        name = match[1] or match[3]
        return known.get(name, f"${name}" if match[2] is None else match[2])

    return _VARIABLE.sub(value, word)[:_LONGEST]


def _words(text: str) -> list[str]:
    text = re.sub(r"(?:\$\(|`)seq (?:(\d+) )?(\d+)[)`]", r"{\1..\2}", text[:_LONGEST])
    text = re.sub(r"\$\(([^()]*)\)|`([^`]*)`", lambda m: "$_" + re.sub(r"\W", "_", m[0]), text)
    text = re.sub(r"(\w+)=\(([^()]*)\)", lambda m: f"{m[1]}={shlex.quote(m[2])}", text)
    text = re.sub(r" 2> ?\S+|\[[@*]\]", "", text)
    text = re.sub(r"<([\w -]{1,30})>", lambda m: "$" + re.sub(r"\W", "_", m[1]), text)
    lexer = shlex.shlex(text, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:
        return text.split()


def _unwrapped(words: list[str]) -> list[str]:
    """Without keywords, sudo and its options, and the program's folder."""
    words = [re.sub(r"^Exec(Start|StartPre|StartPost)=-?", "", word) for word in words]
    start = 0
    while start < len(words) and (
        words[start] in _KEYWORDS + _WRAPPERS or (start and words[start].startswith("-"))
    ):
        start += 1
    return [w if "=" in w else w.rpartition("/")[2] for w in words[start:][:1]] + words[start + 1 :]


def _remote_command(words: list[str]) -> str:
    rest = words[1:]
    while rest and rest[0].startswith("-"):
        rest = rest[2 if rest[0] in ("-o", "-i", "-p", "-l", "-w", "-g") else 1 :]
    return " ".join(rest[1:] if words[0] == "ssh" else rest)


def _items(words: Iterable[str]) -> Iterator[str]:
    for word in " ".join(words).split():
        if series := re.fullmatch(r"(.*)\{(\d{0,4})\.\.(\d{1,4})\}(.*)", word):
            steps = range(int(series[2] or 1), int(series[3]) + 1)
            yield from (f"{series[1]}{step}{series[4]}" for step in steps)
        else:
            yield word.strip("\"'")
