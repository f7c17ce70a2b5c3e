//! Libraries from Maven Central.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use super::Run;

/// JUnit 4 and Hamcrest, as an entry of a class path.
pub static JUNIT4: LazyLock<String> = LazyLock::new(|| fetch("jars", &["junit:junit:4.13.2"]));

/// Lombok, and a library with checks.
pub static CHECKS: LazyLock<String> =
    LazyLock::new(|| fetch("checks", &["org.projectlombok:lombok:1.18.42", "org.apache.commons:commons-lang3:3.17.0"]));

/// Spring MVC with MockMvc.
pub static SPRING: LazyLock<String> = LazyLock::new(|| {
    let spring = ["org.springframework:spring-test:6.2.10", "org.springframework:spring-webmvc:6.2.10"];
    fetch("spring", &[spring[0], spring[1], "jakarta.servlet:jakarta.servlet-api:6.0.0"])
});

/// What Spring needs to read and validate a body, and to match one.
pub static VALIDATION: LazyLock<String> = LazyLock::new(|| {
    let validator =
        ["org.hibernate.validator:hibernate-validator:8.0.2.Final", "org.glassfish.expressly:expressly:5.0.0"];
    fetch(
        "validation",
        &[
            validator[0],
            validator[1],
            "com.fasterxml.jackson.core:jackson-databind:2.18.4",
            "org.hamcrest:hamcrest:3.0",
        ],
    )
});

/// JUnit 5, Mockito and AssertJ.
pub static MOCKITO: LazyLock<String> = LazyLock::new(|| {
    let artifacts = [
        "org.junit.jupiter:junit-jupiter:5.11.4",
        "org.junit.platform:junit-platform-launcher:1.11.4",
        "org.mockito:mockito-junit-jupiter:5.18.0",
        "org.assertj:assertj-core:3.27.3",
    ];
    fetch("mockito", &artifacts)
});

/// A version of ASM with which ours could not share a package.
pub static OLD_ASM: LazyLock<String> = LazyLock::new(|| fetch("old-asm", &["asm:asm:3.3.1"]));

/// With all that they depend on.
fn fetch(folder: &str, artifacts: &[&str]) -> String {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(folder);
    let dependency = |artifact: &&str| {
        let [group, name, version] = artifact.split(':').collect::<Vec<_>>()[..] else { panic!("{artifact}") };
        format!(
            "<dependency><groupId>{group}</groupId><artifactId>{name}</artifactId><version>{version}</version></dependency>"
        )
    };
    let pom = format!(
        "<project><modelVersion>4.0.0</modelVersion><groupId>jars</groupId><artifactId>jars</artifactId>\
         <version>1</version><dependencies>{}</dependencies></project>",
        artifacts.iter().map(dependency).collect::<String>()
    );
    if std::fs::read_to_string(folder.join("fetched.xml")).ok().as_ref() != Some(&pom) {
        std::fs::remove_dir_all(&folder).ok();
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::write(folder.join("pom.xml"), pom).unwrap();
        let goal = ["-q", "-B", "dependency:copy-dependencies", "-DoutputDirectory=."];
        Command::new("mvn").args(goal).current_dir(&folder).run().success();
        std::fs::rename(folder.join("pom.xml"), folder.join("fetched.xml")).unwrap();
    }
    format!("{}/*", folder.display())
}
