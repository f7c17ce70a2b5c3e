//! Finds stack traces in a log, however the logger has flattened, escaped or decorated them.

use std::sync::LazyLock;

use fancy_regex::{Captures, Regex};
use serde_json::Value;

/// `at demo.Counting.factorial(Counting.java:12)`
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct TraceFrame {
    pub class: String,
    pub method: String,
    pub line: u32,
}

fn regex(pattern: &str) -> Regex {
    Regex::new(pattern).expect("the patterns are valid")
}

/// Colours; and the escapes of JSON (also within JSON), syslog, URLs and XML.
static ESCAPE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?x) (?:\x1b | \\+u001[bB] | \\+x1[bB] | \#033 | \\+033) \[[0-9;]*m
        | \\+u(?<unit>[0-9a-fA-F]{4}) | \\+(?<quoted>["/]) | %(?<byte>[02-3][0-9a-fA-F]) | &(?<entity>lt|gt|quot);
        | \\+[nrt] | \\+x0[9aAdD] | (?:\#|\\+)01[125] | &\#?\w+; | </?br\s*/?>"#,
    )
});
/// A frame as Java prints it, or as an object in a JSON log; or what starts another trace.
static PART: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r#"(?x) (?<class>[\w$]+(?:\.[\w$]+)*) \. (?<method>[\w$]+|<init>|<clinit>) \ ? \( [^\s():]+\.java: (?<line>\d+)
        | (?<object>\{ [^{}()]* "(?:method|methodName|function)" \s*: [^{}()]* \})
        | Caused\ by: | Suppressed: | Wrapped\ by: | [\w$]\.[\w$]*(?:Exception|Error|Throwable) (?:[:"\s]|$)"#,
    )
});

/// Each trace and each cause, with its frames innermost first.
pub(crate) fn traces_in(log: &str) -> Vec<Vec<TraceFrame>> {
    let text = ESCAPE.replace_all(log, unescaped);
    let mut traces = vec![Vec::new()];
    for part in PART.captures_iter(&text).flatten() {
        let named = |name| part.name(name).map(|found| found.as_str());
        let frame = match (named("object"), named("class").zip(named("method")).zip(named("line"))) {
            (Some(object), _) => of_object(object),
            (_, Some(((class, method), line))) => {
                line.parse().ok().map(|line| TraceFrame { class: class.into(), method: method.into(), line })
            }
            _ => {
                traces.push(Vec::new());
                continue;
            }
        };
        traces.last_mut().expect("there is always one").extend(frame);
    }
    traces.retain(|frames| !frames.is_empty());
    traces
}

fn unescaped(escape: &Captures) -> String {
    let named = |name| escape.name(name).map(|found| found.as_str());
    let code = named("unit").or(named("byte")).and_then(|digits| u32::from_str_radix(digits, 16).ok());
    match (code.and_then(char::from_u32), named("quoted"), named("entity")) {
        (Some(character), ..) => character.into(),
        (_, Some(quoted), _) => quoted.into(),
        (.., Some("lt")) => "<".into(),
        (.., Some("gt")) => ">".into(),
        (.., Some(_)) => "\"".into(),
        // A colour may change in the middle of a frame.
        _ if escape[0].contains('[') => String::new(),
        _ => "\n".into(),
    }
}

/// As Log4j, Logback, Jackson and Gson write a `StackTraceElement`.
fn of_object(text: &str) -> Option<TraceFrame> {
    let object: Value = serde_json::from_str(text).ok()?;
    let field = |names: &[&str]| names.iter().find_map(|name| object.get(name));
    let line = field(&["line", "lineNumber", "lineno"])?;
    Some(TraceFrame {
        class: field(&["class", "className", "declaringClass", "module"])?.as_str()?.into(),
        method: field(&["method", "methodName", "function"])?.as_str()?.into(),
        line: line.as_u64().or_else(|| line.as_str()?.parse().ok())?.try_into().ok()?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outline(log: &str) -> String {
        let frame = |frame: &TraceFrame| format!("{}#{}:{}", frame.class, frame.method, frame.line);
        let trace = |frames: &Vec<_>| frames.iter().map(frame).collect::<Vec<_>>().join(" ");
        traces_in(log).iter().map(trace).collect::<Vec<_>>().join(" | ")
    }

    #[test]
    fn every_way_of_logging_a_trace_gives_the_same_frames() {
        let (inner, outer) = ("net.Tür$In.<init>(Tür.java:12)", "t.A.top(A.java:4)");
        let plain = format!("java.lang.IllegalStateException: no\n\tat {inner}\n\tat {outer}\n");
        let separators = [
            " ",
            "\r\n\t",
            r"\n\t",
            r"\r\n\t",
            r"\\n\\t",
            "#012#011",
            "%0A%09",
            "&#10;&#9;",
            "<br/>",
            "\u{2028}",
            " | ",
            "\n2024-05-01T10:00:00Z app-1 | [ERROR] c.a.ErrorHandler - \t",
        ];
        let mut logs: Vec<_> = separators.iter().map(|separator| plain.replace("\n\t", separator)).collect();
        logs.extend([
            serde_json::json!({"level": "ERROR", "method": "GET", "stack_trace": plain}).to_string(),
            plain.replace('<', r"\u003c").replace('>', "&gt;").replace('ü', r"\u00fc"),
            plain.replace("at ", "at app//").replace(")", ") ~[shop-1.0.jar:?]"),
            plain.replace("at ", r"at shop@1.0\/").replace('(', " (\x1b[1m"),
            format!(r"[{inner}, java.lang.Error.<init>(Unknown Source),\n{outer}]"),
            r#"{"thrown":{"name":"a.AnError","trace":[{"class":"net.Tür$In","method":"<init>","line":12},
                {"methodName": "top", "fileName": "A.java", "lineNumber": 4, "className": "t.A"}]}}"#
                .into(),
        ]);
        for log in logs {
            assert_eq!(outline(&log), "net.Tür$In#<init>:12 t.A#top:4", "{log}");
        }
    }

    #[test]
    fn causes_and_later_traces_are_apart() {
        let log =
            "a.OneException at a.A.f(A.java:1) Caused by: a.Oops at a.A.g(A.java:2) a.Error: x at a.A.h(A.java:3)";
        assert_eq!(outline(log), "a.A#f:1 | a.A#g:2 | a.A#h:3");
    }
}
