//! Libraries from Maven Central.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use super::Run;

/// JUnit 4 and Hamcrest, as an entry of a class path.
pub static JUNIT4: LazyLock<String> = LazyLock::new(|| {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("jars");
    for (artifact, file) in
        [("junit:junit:4.13.2", "junit-4.13.2.jar"), ("org.hamcrest:hamcrest-core:1.3", "hamcrest-core-1.3.jar")]
    {
        if !folder.join(file).exists() {
            let what = [format!("-Dartifact={artifact}"), format!("-DoutputDirectory={}", folder.display())];
            Command::new("mvn").args(["-q", "-B", "dependency:copy"]).args(what).run().success();
        }
    }
    format!("{}/*", folder.display())
});
