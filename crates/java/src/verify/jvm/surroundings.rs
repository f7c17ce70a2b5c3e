//! The runs that show a test to hold at another time, in another zone and locale, and with other variables.

use std::time::{Duration, Instant};

use exlong_base::Result;
use exlong_testgen::contain::{Effect, EffectKind, Protection};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::verdict::Run;
use super::{Defect, Runtime, Thrown};

/// The least and the most further runs. The most are for chance, such as the order of a `HashSet` of enums.
const PLAIN_RUNS: (u32, u32) = (2, 7);
const PLAIN_PATIENCE: Duration = Duration::from_secs(1);
/// For a test that reads the clock or the order of `Set.of`: every weekday; and every minute, hour and day of the month.
const THOROUGH_RUNS: (u32, u32) = (7, 60);
/// For one that draws random numbers.
const RANDOM_RUNS: (u32, u32) = (7, 200);
/// A switch, a small and a large number, and a name.
const OTHER_VALUES: [&str; 4] = ["true", "0", "1000000", "other"];
/// The rule over effects judges what is done with these.
const FOLDER_VARIABLES: [&str; 4] = ["HOME", "TMPDIR", "TEMP", "TMP"];

/// How one run differs from the first.
#[derive(Default, Serialize)]
pub(super) struct Variation<'a> {
    /// It decides the time, the zone, the locale and the order of `Set.of`. With 0 they are the machine's.
    pub variant: u32,
    /// Those of `zone`, `locale` and `heap` that the build sets.
    pub fixed: &'a [&'a str],
    /// It is unset if there is no `value`.
    pub variable: Option<&'a str>,
    pub value: Option<&'a str>,
    /// The runs of the target that throw a lookalike, and the names of the type that it must not have.
    /// With no names, they throw an unrelated exception.
    pub replace: Option<&'a [u32]>,
    pub declared: Option<&'a [String]>,
    /// The test is told a wrong status for each request that ends in an exception.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub wrong_status: bool,
}

/// What the project asked of its surroundings in one run.
#[derive(Deserialize)]
pub(super) struct Asked {
    /// The time, the zone and the locale, unless they were the machine's.
    description: String,
    /// The real one.
    year: i32,
    clock: bool,
    order: bool,
    random: bool,
    /// The number of processors, or the size of the heap.
    size: bool,
    variables: Vec<Variable>,
    /// A call that the worker saw for us.
    reached: Option<String>,
}

#[derive(Deserialize)]
struct Variable {
    name: String,
    /// The words in the class that read it, with one of which it may be compared.
    constants: Vec<String>,
}

/// A run with its defect, or the defect that kept it from ending.
type Judged = Result<(Option<Defect>, Run), Defect>;

impl Variation<'_> {
    pub fn fields(&self) -> Map<String, Value> {
        serde_json::to_value(self).and_then(serde_json::from_value).expect("it is a struct of plain data")
    }
}

impl Asked {
    pub fn effect(&self) -> Option<Effect> {
        let call = self.reached.as_ref()?;
        let (kind, text) = match Protection::available().effects {
            true => (EffectKind::Query, format!("calls {call}, whose answer is this machine's")),
            false => (EffectKind::Change, format!("calls {call}, whose effects this system cannot show us")),
        };
        Some(Effect { kind, text, is_refused: kind == EffectKind::Change, absent: None, made: None })
    }
}

impl Run {
    /// Where a class could not be initialised, and had asked for a variable that it was not given.
    pub(super) fn lacking_variable(&self, runtime: &Runtime) -> Option<Defect> {
        let is_given = |name: &str| runtime.variables.names().any(|own| own == name) || is_set_by_build(runtime, name);
        let name = &self.surroundings.variables.iter().rfind(|variable| !is_given(&variable.name))?.name;
        let text = format!("needs a class that does not start without the variable {name}; pass --env {name}");
        (self.effect.is_none() && self.met(is_failed_start)).then_some(Defect::Unportable(text))
    }
}

/// `patience` limits the runs beyond the least.
pub(super) fn vary(
    runtime: &Runtime,
    first: &Run,
    patience: Duration,
    run: &mut impl FnMut(&Variation) -> Result<Judged>,
) -> Result<Result<(), Defect>> {
    let has_flag = |start: &str| runtime.module.run.flags.iter().any(|flag| flag.starts_with(start));
    let zone = (has_flag("-Duser.timezone=") || is_set_by_build(runtime, "TZ")).then_some("zone");
    let by_flags = [("-Duser.language=", "locale"), ("-Xmx", "heap")].into_iter().filter(|(flag, _)| has_flag(flag));
    let fixed: Vec<_> = zone.into_iter().chain(by_flags.map(|(_, name)| name)).collect();
    let (has_context, first) = (first.has_context, &first.surroundings);
    let (least, most) = match first {
        Asked { random: true, .. } => RANDOM_RUNS,
        Asked { clock: false, order: false, size: false, .. } => PLAIN_RUNS,
        _ => THOROUGH_RUNS,
    };
    // Such chance is rare, and a test that makes mocks takes a hundred times as long as one that does not.
    let patience = if most == PLAIN_RUNS.1 { patience.min(PLAIN_PATIENCE) } else { patience };
    // A whole application always reads the clock somewhere, and each of its runs is slow.
    let (most, start) = (if has_context { least } else { most }, Instant::now());
    for variant in (1..=most).take_while(|&variant| variant <= least || start.elapsed() < patience) {
        let (defect, asked) = match run(&Variation { variant, fixed: &fixed, ..Variation::default() })? {
            Ok((None, _)) => continue,
            Ok((Some(defect), run)) if run.effect.is_some() => return Ok(Err(defect)),
            Ok((Some(defect), run)) => (defect, run.surroundings),
            Err(defect) => return Ok(Err(Defect::Flaky(defect.into()))),
        };
        let is_chance = first.random && !first.clock || !matches!(run(&Variation::default())?, Ok((None, _)));
        let when = &asked.description;
        return Ok(Err(match (first.clock, first.order) {
            _ if is_chance => Defect::Flaky(defect.into()),
            _ if first.size => {
                Defect::Unportable(format!("depends on the machine's processors or memory: with others it {defect}"))
            }
            (true, _) => {
                Defect::Dated { year: first.year, text: format!("depends on the clock: on {when}, it {defect}") }
            }
            (_, true) => {
                Defect::Unportable(format!("depends on the order of Set.of or Map.of: in another it {defect}"))
            }
            _ => Defect::Unportable(format!(
                "depends on the zone, the locale, the user or chance: on {when}, it {defect}"
            )),
        }));
    }
    let is_ours = |name: &str| !FOLDER_VARIABLES.contains(&name) && !is_set_by_build(runtime, name);
    for variable in first.variables.iter().filter(|variable| is_ours(&variable.name)) {
        if let Err(defect) = vary_variable(runtime, variable, run)? {
            return Ok(Err(defect));
        }
    }
    Ok(Ok(()))
}

/// Nobody has a value with which the code cannot start, or which it cannot parse where it can another.
fn vary_variable(
    runtime: &Runtime,
    Variable { name, constants }: &Variable,
    run: &mut impl FnMut(&Variation) -> Result<Judged>,
) -> Result<Result<(), Defect>> {
    let similar = runtime.variables.iter().find(|(own, _)| own == name).map(|(_, value)| similar_values(value));
    let values = similar.iter().flatten().chain(constants).map(String::as_str).chain(OTHER_VALUES);
    let (mut has_passed, mut unparsed) = (false, None);
    for value in values.map(Some).chain([None]) {
        let state = if value.is_some() { "has another value" } else { "is not set" };
        let text = || format!("depends on the variable {name}, and fails where that {state}");
        match run(&Variation { variable: Some(name), value, ..Variation::default() })? {
            Ok((None, _)) => has_passed |= value.is_some(),
            Ok((Some(defect), run)) if run.effect.is_some() => {
                return Ok(Err(Defect::Effect(format!("{defect}, where the variable {name} is set"))));
            }
            Ok((_, run)) if run.met(is_failed_start) => {}
            Ok((_, run)) if run.met(is_failed_parse) => unparsed = Some(text()),
            _ => return Ok(Err(Defect::Unportable(text()))),
        }
    }
    Ok(unparsed.filter(|_| !has_passed).map_or(Ok(()), |text| Err(Defect::Unportable(text))))
}

/// Values of the same form, some of which the code is likely to accept: each has one of its words changed.
fn similar_values(value: &str) -> Vec<String> {
    let other = |c: char| match c {
        '0'..='9' => {
            if c == '1' {
                '2'
            } else {
                '1'
            }
        }
        'A'..='Z' => {
            if c == 'A' {
                'B'
            } else {
                'A'
            }
        }
        _ if c.is_alphabetic() => {
            if c == 'a' {
                'b'
            } else {
                'a'
            }
        }
        _ => c,
    };
    let words: Vec<_> = value.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
    let changed = |at: usize| [words[..at].concat(), words[at].chars().map(other).collect(), words[at + 1..].concat()];
    (0..words.len()).map(|at| changed(at).concat()).collect()
}

fn is_set_by_build(runtime: &Runtime, name: &str) -> bool {
    runtime.module.run.environment.iter().any(|pair| pair.split_once('=').is_some_and(|(own, _)| own == name))
}

fn is_failed_start(thrown: &Thrown) -> bool {
    thrown.names().any(|name| name == "ExceptionInInitializerError")
}

fn is_failed_parse(thrown: &Thrown) -> bool {
    let is_unknown_constant = thrown.frames.first().is_some_and(|top| top.class == "java.lang.Enum");
    let parsers = ["NumberFormatException", "DateTimeParseException", "MalformedURLException", "URISyntaxException"];
    thrown.throws.is_empty() && (is_unknown_constant || thrown.names().any(|name| parsers.contains(&name)))
}
