//! The variables that Maven or Gradle gets. A build script can copy any of them into a test's JVM or a resource.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;

use exlong_base::{storage, text};
use exlong_testgen::Variables;

use crate::analysis::text::decode;

/// What launch scripts, version managers and Git need.
const OF_THE_SHELL: &str = "HOME USER LOGNAME SHELL TMPDIR TEMP TMP USERPROFILE USERNAME HOMEDRIVE HOMEPATH APPDATA \
    LOCALAPPDATA PROGRAMDATA PROGRAMFILES OS PROCESSOR_ARCHITECTURE SSH_AUTH_SOCK ANDROID_HOME ANDROID_SDK_ROOT";
const PREFIXES: &str = "MAVEN_ MVNW_ M2_ GRADLE_ ORG_GRADLE_ JAVA_ _JAVA_ JDK_ GRAALVM_ XDG_ SDKMAN_ ASDF_ MISE_ JENV_";
const ENDINGS: [&str; 6] = ["_PROXY", "_CA_BUNDLE", "_CA_CERTS", "_CAINFO", "_CERT_FILE", "_CERT_DIR"];

pub(super) struct Environment {
    /// For the tool alone: its own, and those that the user's settings for it name.
    pub private: Vec<(String, OsString)>,
    /// For the tests too.
    shared: Vec<(OsString, OsString)>,
}

impl Environment {
    pub fn new(given: &Variables) -> Self {
        let settings: String = user_settings().iter().map(|file| read(file) + "\n").collect();
        let named: BTreeSet<_> = words(&settings).collect();
        let is_for_tool = |name: &str| {
            let upper = name.to_uppercase();
            OF_THE_SHELL.split(' ').any(|own| own == upper)
                || PREFIXES.split(' ').any(|prefix| upper.starts_with(prefix))
                || ENDINGS.iter().any(|ending| upper.ends_with(ending))
                || named.contains(name)
        };
        let is_shared = |name: &str| Variables::is_of_runtime(name) || given.names().any(|own| own == name);
        let ours = std::env::vars_os().filter_map(|(name, value)| Some((name.into_string().ok()?, value)));
        let private = ours.filter(|(name, _)| is_for_tool(name) && !is_shared(name)).collect();
        Self { private, shared: given.with_runtime().collect() }
    }

    pub fn apply(&self, command: &mut Command) {
        command.env_clear().envs(self.private.iter().cloned()).envs(self.shared.iter().cloned());
    }

    /// The variables that the tool did not get, and that its error or else the build's scripts ask for.
    pub fn wanted(&self, scripts: &str, error: &str) -> Vec<String> {
        let is_withheld = |name: &&str| {
            self.private.iter().all(|(own, _)| own != name) && self.shared.iter().all(|(own, _)| own != name)
        };
        let (in_error, in_scripts): (BTreeSet<_>, BTreeSet<_>) = (words(error).collect(), read_by(scripts).collect());
        let is_set = |name: &&str| std::env::var_os(name).is_some();
        let blamed =
            in_error.iter().copied().filter(|name| in_scripts.contains(name) || is_set(name) && name.len() > 3);
        let blamed: Vec<_> = blamed.chain(read_by(error)).filter(is_withheld).collect();
        let suspects = in_scripts.iter().copied().filter(is_set).filter(is_withheld);
        let names: BTreeSet<_> = if blamed.is_empty() { suspects.collect() } else { blamed.into_iter().collect() };
        names.into_iter().map(String::from).collect()
    }
}

/// The user's own settings for Maven and Gradle, which need not exist.
pub(super) fn user_settings() -> Vec<PathBuf> {
    let home = std::env::home_dir().unwrap_or_default();
    let gradle = storage::path_from_env("GRADLE_USER_HOME").unwrap_or_else(|| home.join(".gradle"));
    let of_maven = [".m2/settings.xml", ".m2/toolchains.xml", ".mavenrc"].map(|name| home.join(name));
    let of_gradle = ["gradle.properties", "init.gradle", "init.gradle.kts"].map(|name| gradle.join(name));
    let scripts = gradle.join("init.d").read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let arguments = std::env::var("MAVEN_ARGS").unwrap_or_default();
    let named = arguments.split([' ', '=']).filter(|word| word.ends_with(".xml")).map(PathBuf::from);
    of_maven.into_iter().chain(of_gradle).chain(scripts.collect::<BTreeSet<_>>()).chain(named).collect()
}

pub(super) fn read(file: &std::path::Path) -> String {
    decode(&text::read_at_most(file, 1 << 20).unwrap_or_default(), None)
}

pub(super) fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').filter(|word| !word.is_empty())
}

/// The variables that a POM or a Gradle script reads by name.
fn read_by(script: &str) -> impl Iterator<Item = &str> {
    const READERS: [&str; 6] = ["{env.", "System.env.", "System.env[", "getenv(", "getenv()[", "environmentVariable("];
    let rests = READERS.into_iter().flat_map(|reader| script.split(reader).skip(1));
    let names = rests.filter_map(|rest| rest.trim_start_matches(['"', '\'']).split(['"', '\'', '}', ')', '\n']).next());
    names.filter_map(|name| words(name).next().filter(|word| name.starts_with(word)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_is_put_down_to_the_variables_that_were_withheld() {
        let scripts = "${env.SHOP_KEY} getenv('SHOP_URL') System.env.CARGO_PKG_NAME getenv() ${env.PATH}";
        let wanted = |given: &[&str], error| {
            let given = given.iter().map(|name| (name.to_string(), String::new())).collect();
            Environment::new(&given).wanted(scripts, error)
        };
        assert_eq!(wanted(&[], "SHOP_URL must be set"), ["SHOP_URL"]);
        assert_eq!(wanted(&["SHOP_URL"], "no ${env.OTHER} for SHOP_URL"), ["OTHER"]);
        assert_eq!(wanted(&[], "cannot invoke trim() on null"), ["CARGO_PKG_NAME"]);
    }
}
