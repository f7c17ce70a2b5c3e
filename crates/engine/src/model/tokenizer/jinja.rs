//! Jinja as transformers sets it up for chat templates.

use std::fmt::Write;

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind, Value};

/// A template comes with a model's files, and must not run for ever. Real ones take about a hundred steps a message.
const MOST_STEPS: u64 = 5_000_000;
const MOST_JSON_DEPTH: usize = 64;
const MOST_INDENT: usize = 64;

pub(super) fn environment() -> Environment<'static> {
    let mut jinja = Environment::new();
    jinja.set_trim_blocks(true);
    jinja.set_lstrip_blocks(true);
    jinja.set_fuel(Some(MOST_STEPS));
    jinja.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    jinja.add_function("raise_exception", |message: String| Err::<String, _>(invalid(message)));
    jinja.add_function("strftime_now", strftime_now);
    jinja.add_filter("tojson", to_json);
    // These follow Python where minijinja has ideas of its own.
    jinja.add_filter("length", |value: Value| match value.is_undefined() {
        true => Ok(0),
        false => value.len().ok_or_else(|| invalid(format!("{} has no length", value.kind()))),
    });
    jinja.add_test("iterable", |value: Value| !value.is_none() && value.try_iter().is_ok());
    jinja.add_test("sequence", |value: Value| value.is_undefined() || value.len().is_some());
    jinja
}

fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidOperation, message)
}

fn strftime_now(format: &str) -> Result<String, Error> {
    let mut text = String::new();
    write!(text, "{}", chrono::Local::now().format(format))
        .map_err(|_| invalid(format!("bad date format {format}")))?;
    Ok(text)
}

/// Python's `json.dumps`, which keeps the order of keys and escapes no HTML.
fn to_json(value: Value, options: Kwargs) -> Result<String, Error> {
    let indent = options.get::<Option<usize>>("indent")?.map(|width| " ".repeat(width.min(MOST_INDENT)));
    let separators = match options.get::<Option<Vec<String>>>("separators")? {
        Some(given) => given.try_into().map_err(|_| invalid("give two separators".into()))?,
        None => [if indent.is_some() { "," } else { ", " }, ": "].map(String::from),
    };
    let is_on = |name| options.get::<Option<bool>>(name).map(Option::unwrap_or_default);
    let json = Json { indent, separators, sort_keys: is_on("sort_keys")?, ensure_ascii: is_on("ensure_ascii")? };
    options.assert_all_used()?;
    json.spell(&value, 0)
}

struct Json {
    indent: Option<String>,
    /// Between items, and after a key.
    separators: [String; 2],
    sort_keys: bool,
    ensure_ascii: bool,
}

impl Json {
    fn spell(&self, value: &Value, depth: usize) -> Result<String, Error> {
        let (items, [open, close]): (Result<Vec<_>, _>, _) = match value.kind() {
            _ if depth > MOST_JSON_DEPTH => return Err(invalid("the value is nested too deeply".into())),
            ValueKind::Map => {
                let mut keys: Vec<_> = value.try_iter()?.collect();
                if self.sort_keys {
                    keys.sort();
                }
                let entry = |key: &Value| {
                    let item = self.spell(&value.get_item(key)?, depth + 1)?;
                    Ok(self.scalar(&key.to_string().into())? + &self.separators[1] + &item)
                };
                (keys.iter().map(entry).collect(), ['{', '}'])
            }
            ValueKind::Seq | ValueKind::Iterable => {
                (value.try_iter()?.map(|item| self.spell(&item, depth + 1)).collect(), ['[', ']'])
            }
            _ => return self.scalar(value),
        };
        let items = items?;
        let indent = self.indent.as_ref().filter(|_| !items.is_empty());
        let line = |depth| indent.map(|indent| format!("\n{}", indent.repeat(depth))).unwrap_or_default();
        let between = format!("{}{}", self.separators[0], line(depth + 1));
        Ok(format!("{open}{}{}{}{close}", line(depth + 1), items.join(&between), line(depth)))
    }

    fn scalar(&self, value: &Value) -> Result<String, Error> {
        let text = serde_json::to_string(value).map_err(|error| invalid(error.to_string()))?;
        let escaped = |unit: u16| match u8::try_from(unit) {
            Ok(byte) if byte < 0x7f => char::from(byte).to_string(),
            _ => format!("\\u{unit:04x}"),
        };
        Ok(if self.ensure_ascii { text.encode_utf16().map(escaped).collect() } else { text })
    }
}
