"""Values that are always at hand, and what a parameter's name suggests."""

from . import type_arguments

MAX_DEPTH = 4
INTEGERS = [0, 1, 1, 2, 2, 3, 3, 4, 5, 7, 10, 12, 20, 100, -1, -2]
FLOATS = [0.0, 0.5, 1.0, 1.5, 2.5, 10.0, -1.5, 100.25]
SAMPLE_VALUES = {
    "datetime.datetime": [
        "datetime.datetime(2024, 1, 15, 12, 30)",
        type_arguments.SIMPLE["datetime.datetime"][0],
        "datetime.datetime(2023, 12, 31, 23, 59, 59)",
    ],
    "datetime.date": ["datetime.date(2024, 1, 15)", "datetime.date(2020, 2, 29)", "datetime.date(2030, 6, 1)"],
    "datetime.time": ["datetime.time(12, 30)", "datetime.time(0, 0, 1, 500)"],
    "datetime.timedelta": [f"datetime.timedelta({length})" for length in ["seconds=90", "days=2", "hours=-3"]],
    "datetime.tzinfo": ["datetime.timezone.utc"],
    "datetime.timezone": ["datetime.timezone.utc"],
    "decimal.Decimal": ['decimal.Decimal("1.5")', 'decimal.Decimal("0")', 'decimal.Decimal("-20.25")'],
    "fractions.Fraction": ["fractions.Fraction(1, 3)"],
    "uuid.UUID": type_arguments.SIMPLE["uuid.UUID"][:1],
    "ipaddress.IPv4Address": ['ipaddress.IPv4Address("192.0.2.1")'],
    "ipaddress.IPv6Address": ['ipaddress.IPv6Address("2001:db8::1")'],
    "re.Pattern": ['re.compile("a+")', 're.compile("b", re.IGNORECASE)'],
    "enum.Enum": ["Color.RED"],
    "complex": ["1 + 2j"],
    "slice": ["slice(0, 2)", "slice(1, None)"],
    "range": ["range(3)"],
}
FUNCTIONS = {
    0: ["lambda: 1", 'lambda: "abc"', "list"],
    1: ["lambda x: x", "lambda x: [x]", "lambda x: x + 1", "lambda x: x * 2", "str"]
    + ["lambda x: True", "lambda x: False", "lambda x: x > 1"],
    2: ["lambda a, b: a + b", "lambda a, b: (a, b)", "lambda a, b: a == b", "max"],
}
BY_NAME = {
    "path": r"(^|_)(path|file|filename|filepath|dir|directory|folder|dirname)s?$",
    "type": r"^(cls|klass|tp|typ|annotation|hint)$|(^|_)(type|class)(_|$)",
    "flag": r"^(is|has|allow|use|with|should|can|ignore|include|strict|force|verbose|many|required|enabled?)(_|$)",
    "number": r"^[nijkxy]$|(^|_)(count|size|len|length|width|height|index|num|number|limit|min|max"
    r"|minimum|maximum|start|stop|step|offset|amount|timeout|age|port|code|price|retries|id)(_|$)",
    "function": r"^(f|fn|func|function|callback|predicate|mapper|handler|hook|factory)$|_(fn|func|callback|factory)$",
    "items": r"^(items|values|xs|seq|sequence|iterable|args|rows|lines|elements|numbers)$|_list$",
    "mapping": r"^(data|kwargs|options|config|settings|mapping|params|headers|attrs)$|_(dict|map)$",
    "text": r"^s$|(^|_)(name|text|string|str|key|word|title|label|message|msg|line|prefix|suffix|id)(_|$)",
}
