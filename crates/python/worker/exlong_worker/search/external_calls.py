"""Calls that reach outside the program, and what a test may put in their place."""

from __future__ import annotations

import ast
import re
from dataclasses import dataclass, field
from pathlib import Path

from ..project.scratch_copy import Project
from ..source.module import Module
from ..source.syntax import FUNCTIONS, dotted

NOW = "1700000000"
FIXED_UUID = 'lambda: uuid.UUID("12345678-1234-4678-9234-567812345678")'
# What each call is replaced with. One that is listed with no choices gets a mock.
REPLACEMENTS = {
    r"time\.(time|monotonic|perf_counter|process_time)": [
        f"itertools.count({NOW}.0).__next__",
        f"lambda: {NOW}.0",
        f"itertools.count({NOW}.0, 1000).__next__",
    ],
    r"time\.\w+_ns": [f"itertools.count({NOW}000000000, 1000000).__next__"],
    r"time\.sleep": ["mock.Mock()"],
    r"asyncio\.sleep": ["mock.AsyncMock()"],
    r"datetime\.datetime\.(now|utcnow|today)": ["FrozenDatetime"],
    r"datetime\.date\.today": ["FrozenDate"],
    r"random\.random": ["lambda: 0.25", "lambda: 0.0", "lambda: 0.99", "lambda: 0.5"],
    r"random\.(randint|uniform)": ["lambda low, high: low", "lambda low, high: high"],
    r"random\.randrange": ["lambda *limits: range(*limits)[0]", "lambda *limits: range(*limits)[-1]"],
    r"(random|secrets)\.choice": ["lambda options: options[0]", "lambda options: options[-1]"],
    r"random\.choices": ["lambda options, *args, k=1, **kwargs: [options[0]] * k"],
    r"random\.sample": ["lambda options, k: list(options)[:k]"],
    r"random\.shuffle": ["list.reverse"],
    r"random\.(gauss|normalvariate)": ["lambda mu, sigma: mu + sigma"],
    r"random\.getrandbits|secrets\.randbits": ["lambda bits: 2**bits - 1"],
    r"secrets\.randbelow": ["lambda limit: limit - 1", "lambda limit: 0"],
    r"os\.urandom|secrets\.token_bytes|random\.randbytes": ['lambda size=32: b"*" * size'],
    r"secrets\.token_(hex|urlsafe)": ['lambda size=32: "2a" * size'],
    r"uuid\.uuid[14]": [FIXED_UUID],
    r"os\.(getpid|getuid|geteuid|getgid|cpu_count)": ["lambda: 1000", "lambda: 0"],
    r"os\.getlogin|getpass\.getuser": ['lambda: "alice"'],
    r"socket\.gethostname|socket\.getfqdn|platform\.node": ['lambda: "host.example.test"'],
    r"platform\.system": ['lambda: "Linux"', 'lambda: "Windows"', 'lambda: "Darwin"'],
    r"os\.getcwd": ["lambda: str(tmp_path)"],
    r"pathlib\.Path\.(cwd|home)": ["lambda: tmp_path"],
    r"shutil\.which": ["lambda name: name", "lambda name: None"],
    r"(shutil|os)\.get_terminal_size": ["lambda *args, **kwargs: os.terminal_size((80, 24))"],
    r"locale\.getpreferredencoding": ['lambda *args: "UTF-8"'],
    r"input|getpass\.getpass|os\.(system|popen|kill|exec[lv]p?e?)|webbrowser\.open": [],
    r"os\._exit": ["mock.Mock(side_effect=SystemExit)"],
    r"os\.(fork|wait|waitpid|killpg|dup2|setsid|umask|nice|set[ug]id)|(pwd|grp)\.get\w+": [],
    r"(pty|os)\.openpty": ["os.pipe"],
    r"select\.select": ["lambda readers, writers, *rest: (list(readers), list(writers), [])"],
    r"fcntl\.(ioctl|flock|lockf)|signal\.(signal|alarm)|atexit\.register|threading\.Timer": ["mock.Mock()"],
    r"subprocess\.(run|call|check_call|check_output|Popen|getoutput|getstatusoutput)": [],
    r"socket\.(socket|create_connection|gethostbyname|getaddrinfo)|asyncio\.open_connection": [],
    r"urllib\.request\.(urlopen|urlretrieve)|http\.client\.HTTPS?Connection|urllib3\.(PoolManager|request)": [],
    r"(requests|httpx)\.(get|post|put|patch|delete|head|options|request|Session|Client|AsyncClient)": [],
    r"aiohttp\.(ClientSession|request)|boto3\.(client|resource)|redis\.(Strict)?Redis|psycopg2?\.connect": [],
    r"smtplib\.SMTP(_SSL)?|ftplib\.FTP(_TLS)?|imaplib\.IMAP4(_SSL)?|pymongo\.MongoClient|pymysql\.connect": [],
}
# These work in a temporary folder, so they are replaced only to make them fail.
FALLIBLE = re.compile(r"open|os\.(?!path|environ|getenv)\w+|shutil\.\w+|importlib\.import_module")
ENVIRONMENT = ("os.getenv", "os.environ.get", "os.environ")

# A module that has any of these effects imports one of these words.
LIBRARIES = set(re.findall(rb"\w+", " ".join([*REPLACEMENTS, "sys importlib"]).encode()))
IMPORTED = re.compile(rb"(?m)^\s*(?:from|import) [^\n(]*(?:\([^)]*)?")
MAX_FAR_BYTES = 400_000


class EffectScope:
    """The modules whose effects are marked, which costs many times what importing them does.

    In a large project these are the ones that the module under test imports, and theirs. What any other does is still
    seen by the guard and by the reruns.
    """

    def __init__(self, project: Project, module: Module) -> None:
        self.path, self.far_bytes, self.near = str(module.path), 0, _imported_words(module.path)
        package = project.import_root(module.path) / module.name.partition(".")[0]
        for path in [own for own in package.rglob("*.py") if self._is_near(own)][:30]:
            self.near |= _imported_words(path)

    def _is_near(self, path: Path) -> bool:
        return (path.parent.name if path.stem == "__init__" else path.stem).encode() in self.near

    def includes(self, path: str) -> bool:
        if path == self.path:
            return True
        is_near = self._is_near(Path(path))
        if not is_near and self.far_bytes > MAX_FAR_BYTES:
            return False
        source = Path(path).read_bytes()
        self.far_bytes += 0 if is_near else len(source)
        return bool(_imported_words(Path(path)) & LIBRARIES or re.search(rb"\b(input|open)\(|_args\(", source))


def _imported_words(path: Path) -> set[bytes]:
    return set(re.findall(rb"\w+", b" ".join(IMPORTED.findall(path.read_bytes()))))


@dataclass
class Effect:
    target: str
    """What `monkeypatch` is given: a dotted path, or an environment variable after `$`."""
    called: str
    choices: list[str]
    is_optional: bool = False
    sites: list[tuple[str, tuple[int, int]]] = field(default_factory=list)
    """The module of each call, and where the call ends."""
    caught: list[tuple[str, str]] = field(default_factory=list)
    """The exceptions that are handled around it, each as a module and a name in it."""


def _imports(tree: ast.Module) -> dict[str, tuple[str, bool]]:
    """For each imported name, what it stands for, and whether the module holds its own reference to that."""
    names = {"input": ("input", True), "open": ("open", True)}
    statements: list[ast.AST] = [tree]
    for node in statements:
        statements += [part for part in ast.iter_child_nodes(node) if not isinstance(part, ast.expr)]
    inner = {part for node in statements if isinstance(node, FUNCTIONS) for part in node.body}
    for node in statements:
        if isinstance(node, ast.Import):
            for alias in node.names:
                top = alias.name.partition(".")[0]
                names[alias.asname or top] = (alias.name if alias.asname else top, False)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            for alias in node.names:
                names[alias.asname or alias.name] = (f"{node.module}.{alias.name}", node not in inner)
        elif isinstance(node, ast.FunctionDef) and node in tree.body:
            names.pop(node.name, None)
    return names


class EffectFinder:
    """Recognises the effects among one module's expressions."""

    def __init__(self, tree: ast.Module, module: str, effects: dict[str, Effect]) -> None:
        self.imports, self.module, self.effects = _imports(tree), module, effects

    def _resolved(self, node: ast.AST) -> str:
        first, dot, rest = dotted(node).partition(".")
        return self.imports[first][0] + dot + rest if first in self.imports else ""

    def effect_of(self, node: ast.expr, handlers: list[ast.ExceptHandler]) -> Effect | None:
        found = self._variable(node) or self._arguments(node) or self._platform(node)
        if not found and isinstance(node, ast.Call):
            found = self._call(node, bool(handlers))
        if not found:
            return None
        effect = self.effects.setdefault(found.target, found)
        effect.sites.append((self.module, (node.end_lineno or 0, node.end_col_offset or 0)))
        kinds = [kind for handler in handlers for kind in getattr(handler.type, "elts", [handler.type]) if kind]
        effect.caught += [(self.module, dotted(kind)) for kind in kinds if dotted(kind)]
        return effect

    def _variable(self, node: ast.expr) -> Effect | None:
        if isinstance(node, ast.Call) and node.args:
            source, key = node.func, node.args[0]
        elif isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Load):
            source, key = node.value, node.slice
        elif isinstance(node, ast.Compare):
            source, key = node.comparators[0], node.left
        else:
            return None
        if self._resolved(source) in ENVIRONMENT and isinstance(key, ast.Constant) and isinstance(key.value, str):
            return Effect(f"${key.value}", "os.environ", [])
        return None

    def _arguments(self, node: ast.expr) -> Effect | None:
        is_parsing = isinstance(node, ast.Call) and dotted(node.func).endswith((".parse_args", ".parse_known_args"))
        is_read = self._resolved(node) == "sys.argv" and isinstance(node, ast.Attribute) and type(node.ctx) is ast.Load
        return Effect("sys.argv", "sys.argv", []) if is_parsing or is_read else None

    def _platform(self, node: ast.expr) -> Effect | None:
        """Unlike `os.name`, it can be changed without breaking pathlib."""
        is_read = isinstance(node, ast.Attribute) and type(node.ctx) is ast.Load
        is_platform = is_read and self._resolved(node) == "sys.platform"
        return (
            Effect("sys.platform", "sys.platform", ['"linux"', '"linux"', '"win32"', '"darwin"'])
            if is_platform
            else None
        )

    def _call(self, node: ast.Call, is_guarded: bool) -> Effect | None:
        called = self._resolved(node.func)
        choices = next((own for names, own in REPLACEMENTS.items() if called and re.fullmatch(names, called)), None)
        if choices is None and not (is_guarded and FALLIBLE.fullmatch(called)):
            return None
        spelt, target = dotted(node.func), called
        # A built-in class takes no new attributes, so the class is what is replaced.
        if called.startswith("datetime."):
            spelt, target = spelt.rpartition(".")[0], called.rpartition(".")[0]
        if "." not in spelt and self.imports.get(spelt, ("", False))[1]:
            target = f"{self.module}.{spelt}"
        return Effect(target, called, choices or [], is_optional=choices is None)
