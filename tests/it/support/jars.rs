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

/// Spring MVC with MockMvc.
pub static SPRING: LazyLock<String> = LazyLock::new(|| {
    let parts = ["aop", "beans", "context", "core", "expression", "jcl", "test", "web", "webmvc"];
    let parts = parts.map(|part| format!("org.springframework:spring-{part}:6.2.10"));
    let others = [
        "jakarta.servlet:jakarta.servlet-api:6.0.0",
        "io.micrometer:micrometer-observation:1.14.9",
        "io.micrometer:micrometer-commons:1.14.9",
    ];
    fetch("spring", &Vec::from_iter(parts.iter().map(String::as_str).chain(others)))
});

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
