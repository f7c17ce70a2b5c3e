//! Libraries from Maven Central.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use super::Run;

/// JUnit 4 and Hamcrest, as an entry of a class path.
pub static JUNIT4: LazyLock<String> =
    LazyLock::new(|| fetch("jars", &["junit:junit:4.13.2", "org.hamcrest:hamcrest-core:1.3"]));

/// Lombok, and a library with checks.
pub static CHECKS: LazyLock<String> =
    LazyLock::new(|| fetch("checks", &["org.projectlombok:lombok:1.18.42", "org.apache.commons:commons-lang3:3.17.0"]));

/// A version of ASM with which ours could not share a package.
pub static OLD_ASM: LazyLock<String> = LazyLock::new(|| fetch("old-asm", &["asm:asm:3.3.1"]));

fn fetch(folder: &str, artifacts: &[&str]) -> String {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder);
    for artifact in artifacts {
        let file = format!("{}.jar", artifact.split_once(':').unwrap().1.replace(':', "-"));
        if !folder.join(file).exists() {
            let what = [format!("-Dartifact={artifact}"), format!("-DoutputDirectory={}", folder.display())];
            Command::new("mvn").args(["-q", "-B", "dependency:copy"]).args(what).run().success();
        }
    }
    format!("{}/*", folder.display())
}
