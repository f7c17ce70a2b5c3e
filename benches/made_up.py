"""A made-up Java library, with the kinds of guard that real ones have too few of to learn from. It is seeded."""

import random
from pathlib import Path

# The names of each type's parameters, and what may be wrong with one. N and M are numbers with N < M, K is a short
# length, C a character and T a text.
NUMBER = "# < 0|# <= 0|# < N|# <= N|# > N|# >= N|# > M|# == N|# != N|# == 0|# < N || # > M|# < 0 || # >= M|# % 2 != 0"
KINDS = {
    "int": ("count width level radix port depth hour month limit scale code", NUMBER + "|# % K != 0|# == -1"),
    "long": ("millis amount seed total delay", NUMBER + "|# > Integer.MAX_VALUE|# == Long.MIN_VALUE"),
    "double": (
        "ratio weight angle alpha price",
        "# < 0|# <= 0|# > 1|# < 0 || # > 1|# > N|# == 0|Double.isNaN(#)|Double.isInfinite(#)",
    ),
    "char": (
        "mark letter symbol sign",
        "# == C|# != C|# < '0' || # > '9'|Character.isWhitespace(#)|Character.isDigit(#)|# > 127|# == '\\n'",
    ),
    "boolean": ("strict enabled signed reverse", "#|!#"),
    "String": (
        "name text key label spec token input word id format",
        "# == null|#.isEmpty()|# == null || #.isEmpty()|#.trim().isEmpty()|#.length() == 0|#.length() == K"
        "|#.length() != K|#.length() < K|#.length() > K|#.length() % 2 != 0|#.startsWith(T)|!#.startsWith(T)"
        "|#.endsWith(T)|!#.endsWith(T)|#.contains(T)|!#.contains(T)|#.indexOf(C) >= 0|#.indexOf(C) == -1"
        "|#.charAt(0) == C|#.charAt(0) != C|#.equals(T)|!T.equals(#)|Character.isDigit(#.charAt(0))",
    ),
    "Object": (
        "value item source other",
        "# == null|# instanceof String|!(# instanceof String)|# instanceof Number|!(# instanceof Number)"
        "|!(# instanceof CharSequence)|# != null",
    ),
    "List<String>": ("names parts lines tags", "# == null|#.isEmpty()|!#.isEmpty()|#.size() > 1|#.size() != 2"),
}
ARRAY = "# == null|#.length == 0|#.length != K|#.length < K|#.length > K|#.length % 2 != 0|#.length == K"
KINDS |= {"byte[]": ("data bytes block salt", ARRAY), "char[]": ("chars digits", ARRAY), "int[]": ("cells ids", ARRAY)}
OFTEN = ["String"] * 4 + ["int"] * 2
# With a sequence of length L.
SLICES = [
    ("int index", ["index < 0|index < 0 || index >= L", "index >= L|index > L"]),
    ("int start, int end", ["start < 0|start < 0 || start > L", "end > L|end < 0 || end > L", "start > end"]),
    ("int offset, int length", ["offset < 0|offset < 0 || offset > L", "length < 0", "offset + length > L"]),
    ("int from, int to", ["to < from|from >= to", "from < 0", "to > L|to - from > L"]),
]
PAIRS = "# > $|# < $|# == $|# != $|# >= $|# + $ > M|$ - # > N"
CHARACTERS = "c == C|!Character.isDigit(c)|!Character.isLetter(c)|Character.isWhitespace(c)|c > 127|c < 'a' || c > 'z'"
VERBS = "check parse create read apply convert find build select resolve put split load of format take"
NOUNS = "Buffer Window Table Route Ledger Cursor Frame Track Panel Queue Meter Channel Record Slot Grid"
TEXTS = "- -- : = # @ % { } [ ] * 0x id_ all none , ; ? + <"
EXCEPTIONS = ["IllegalArgumentException"] * 4 + ["IllegalStateException", "IndexOutOfBoundsException"]


class Author:
    def __init__(self) -> None:
        self.draws = random.Random(0)

    def pick(self, choices: str) -> str:
        """One of those between single bars."""
        return self.draws.choice(choices.replace("||", "\0").split("|")).replace("\0", "||")

    def condition(self, choices: str, name: str = "", other: str = "") -> str:
        small = self.draws.choice([1, 2, 3, 4, 5, 7, 8, 10, 12, 16, 23, 31, 59, 64, 100, 255, 999])
        values = {
            "N": small,
            "M": small + self.draws.choice([1, 3, 8, 24, 50, 128, 1000]),
            "K": self.draws.choice([2, 2, 3, 3, 4, 5, 6, 8, 12, 16]),
            "C": f"'{self.draws.choice('-:,;=#@%&*+?_<>[]{}x0')}'",
            "T": '"' + self.draws.choice(TEXTS.split()) + '"',
        }
        words = self.pick(choices).replace("#", name).replace("$", other).replace("(", "( ").replace(")", " )")
        words = words.replace("!T.", "! T .")
        text = " ".join(str(values.get(word, word)) for word in words.split(" "))
        return text.replace("( ", "(").replace(" )", ")").replace('! "', '!"').replace('" .', '".')

    def check(self, condition: str, about: str) -> str:
        message = self.draws.choice(["", f'"Invalid {about}"', f'"Bad {about}"', f'"{about}"'])
        return f"if ({condition}) {{\nthrow new {self.draws.choice(EXCEPTIONS)}({message});\n}}\n"

    def parameter(self, kind: str) -> str:
        return self.draws.choice(KINDS[kind][0].split())

    def on_arguments(self) -> tuple[str, str]:
        """Parameters, and a body that checks them."""
        kinds = self.draws.choices([*KINDS, *OFTEN], k=self.draws.choice([1, 1, 2, 2, 3]))
        named = {self.parameter(kind): kind for kind in kinds}
        checks = self.draws.choices(list(named), k=self.draws.choice([2, 2, 3]))
        body = "".join(self.check(self.condition(KINDS[named[name]][1], name), name) for name in checks)
        return ", ".join(f"{kind} {name}" for name, kind in named.items()), body

    def on_pair(self) -> tuple[str, str]:
        first, second = self.draws.choice([("min", "max"), ("low", "high"), ("rows", "columns"), ("first", "last")])
        before = self.check(self.condition(NUMBER, first), first) * self.draws.randrange(2)
        return f"int {first}, int {second}", before + self.check(self.condition(PAIRS, first, second), "range")

    def on_slice(self, length: str) -> tuple[str, str]:
        parameters, checks = self.draws.choice(SLICES)
        return parameters, "".join(self.check(self.pick(each).replace("L", length), "position") for each in checks)

    def on_sequence(self) -> tuple[str, str]:
        kind = self.draws.choice(["String", "byte[]", "char[]", "int[]"])
        name = self.parameter(kind)
        parameters, body = self.on_slice(f"{name}.length" + "()" * (kind == "String"))
        return f"{kind} {name}, {parameters}", body

    def on_characters(self) -> tuple[str, str]:
        name = self.parameter("String")
        body = self.check(self.condition(KINDS["String"][1], name), name) * self.draws.randrange(2)
        body += f"for (int i = 0; i < {name}.length(); i++) {{\nchar c = {name}.charAt(i);\n"
        return f"String {name}", body + self.check(self.condition(CHARACTERS), "character") + "}\n"

    def members(self, name: str) -> str:
        """A constructor and methods whose guards read what it and other methods have set."""
        field, flag = self.parameter("int"), self.draws.choice(["closed", "sealed", "started", "locked"])
        action = {"closed": "close", "sealed": "seal", "started": "start", "locked": "lock"}[flag]
        verbs, negated = self.draws.sample(VERBS.split(), 3), self.draws.choice(["", "!"])
        needs = self.check(self.condition("# < 0|# < N|# <= 0|# > M", field), field)
        text = f"private boolean {flag};\nprivate int {field};\nprivate int used;\n"
        text += f"public {name}(int {field}) {{\n{needs}this.{field} = {field};\n}}\n"
        text += f"public void {action}() {{\n{flag} = true;\n}}\npublic void add() {{\nused++;\n}}\n"
        parameters, body = self.on_slice(self.draws.choice([field, "used"]))
        text += f"public void {verbs[0]}({parameters}) {{\n{body}}}\n"
        state = self.check(negated + flag, "state") + self.check(self.condition("used > 0|used == 0|used > 1"), "use")
        text += f"public void {verbs[1]}() {{\n{state}}}\n"
        return text + f"public void {verbs[2]}() {{\n{self.check(self.condition(NUMBER, field), field)}}}\n"

    def source(self, package: str, name: str, has_state: bool) -> str:
        text = f"package {package};\nimport java.util.List;\npublic class {name} {{\n"
        if has_state:
            return text + self.members(name) + "}\n"
        makers = [self.on_arguments] * 7 + [self.on_pair, self.on_sequence, self.on_characters]
        for verb in self.draws.sample(VERBS.split(), 10):
            parameters, body = self.draws.choice(makers)()
            text += f"public static void {verb}({parameters}) {{\n{body}}}\n"
        return text + "}\n"


def write_project(root: Path, packages: int = 45) -> Path:
    author = Author()
    for package in (f"made{number}" for number in range(packages)):
        folder = root / "src/main/java" / package
        folder.mkdir(parents=True, exist_ok=True)
        noun = author.draws.choice(NOUNS.split())
        for name, has_state in [(noun, True), (noun + "s", False)]:
            (folder / f"{name}.java").write_text(author.source(package, name, has_state))
    return root
