//! The project's settings as the defaults of flags, and `--exclude`, which adds to them.

use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgMatches, Args, Command};
use exlong_gen::{Error, Exclusions, ProjectSettings, Result, python};

/// Each flag, and the settings that make no sense beside it or that it has to win over.
const OVERRIDDEN: [(&str, &[&str]); 4] = [
    ("model", &["adapter"]),
    ("no_verify", &["strategy"]),
    ("endpoint", &["adapter", "device", "precision", "threads"]),
    ("config", &["temperature", "top-k", "top-p", "max-new-tokens", "samples", "seed", "context"]),
];

#[derive(Args)]
pub(super) struct SettingsArgs {
    /// Do not read the project's exlong-gen.toml or [tool.exlong-gen]
    #[arg(long = "no-settings", id = "no_settings", help_heading = "What")]
    _no_settings: bool,
}

#[derive(Args)]
pub(super) struct ExcludeArgs {
    /// Leave out the files that match this pattern, written as in .gitignore; it may be repeated
    #[arg(long, value_name = "GLOB", help_heading = "What")]
    exclude: Vec<String>,
}

impl ExcludeArgs {
    pub fn after(&self, settings: Option<&ProjectSettings>) -> Exclusions {
        let mut all = settings.map(|settings| settings.exclude.clone()).unwrap_or_default();
        self.exclude.iter().for_each(|glob| all.add(glob));
        all
    }
}

/// Those of the project that a command line is about, if its command reads any.
pub(super) fn find(matches: &ArgMatches) -> Result<Option<ProjectSettings>> {
    let (name, own) = matches.subcommand().unwrap_or(("", matches));
    let project = match name {
        _ if matches!(own.try_get_one("no_settings"), Ok(Some(true))) => None,
        "" | "suite" | "targets" | "prompt" => own.get_one::<PathBuf>("project").cloned(),
        "cover" => {
            let paths = own.get_many::<PathBuf>("repair").or_else(|| own.get_many("paths")).into_iter().flatten();
            // The command itself says what is wrong with a path.
            python::Job { project: own.get_one("project").cloned(), ..python::Job::new(paths) }.root().ok()
        }
        _ => None,
    };
    project.map_or(Ok(None), ProjectSettings::find)
}

/// The program with these defaults for the command that `matches` names.
pub(super) fn as_defaults(settings: &ProjectSettings, program: Command, matches: &ArgMatches) -> Result<Command> {
    // Every value is checked, so that a mistake shows whichever command is run.
    let suite = program.find_subcommand("suite").expect("it is a command");
    for (key, value) in &settings.values {
        let Some(flag) = suite.get_arguments().find(|flag| flag.get_long() == Some(key)) else { continue };
        let alone =
            Command::new("").no_binary_name(true).arg(Arg::new("value").value_parser(flag.get_value_parser().clone()));
        if let Err(error) = alone.try_get_matches_from(["--", value]) {
            let words: Vec<_> = flag.get_possible_values().iter().map(|word| word.get_name().to_owned()).collect();
            let cause = std::error::Error::source(&error)
                .map_or_else(|| format!("give one of {}", words.join(", ")), ToString::to_string);
            return Err(Error::input(format!("cannot use the settings in {}", settings.file.display()))
                .with_source(format!("`{key}` cannot be {value:?}: {cause}")));
        }
    }
    let own = matches.subcommand().map_or(matches, |(_, own)| own);
    let is_given = |id: &str| own.ids().any(|own| own == id) && own.value_source(id) == Some(ValueSource::CommandLine);
    let is_overridden = |key: &str| OVERRIDDEN.iter().any(|(id, keys)| is_given(id) && keys.contains(&key));
    let with_default =
        |flag: Arg| match flag.get_long().filter(|key| !is_overridden(key)).and_then(|key| settings.values.get(key)) {
            Some(value) => flag.default_value(&*value.clone().leak()),
            None => flag,
        };
    Ok(match matches.subcommand_name() {
        Some(name) => program.mut_subcommand(name, |command| command.mut_args(with_default)),
        None => program.mut_args(with_default),
    })
}
