//! A project's checked-in settings.

use crate::support::{Ran, Sandbox};

/// A repository with a module `core`, whose classes `A` and `B` each throw.
fn repository(file: &str, settings: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["A", "B"] {
        sandbox
            .write(&format!("repo/core/{name}.java"), format!("class {name} {{ void f() {{ throw new Error(); }} }}"));
    }
    sandbox.write("repo/.git/HEAD", "");
    sandbox.write(&format!("repo/{file}"), settings);
    sandbox
}

fn run(sandbox: &Sandbox, line: &str) -> Ran {
    sandbox.run(&format!("{line} --project repo/core").split(' ').collect::<Vec<_>>())
}

#[test]
fn patterns_are_relative_to_their_file_and_flags_add_to_them() {
    let files = [
        ("exlong-gen.toml", "\u{feff}exclude = ['core/A.java']\r\ntime_limit = 60\r\n"),
        ("pyproject.toml", "[project]\nname = 'x'\n[tool.exlong-gen]\nexclude = 'core/A.java'\n"),
    ];
    for (file, settings) in files {
        let sandbox = repository(file, settings);
        let classes = |flags: &str| -> String {
            let rows = run(&sandbox, &format!("targets --json{flags}")).success().rows();
            rows.iter().filter_map(|row| row["class"].as_str()).collect()
        };
        assert_eq!(["", " --exclude B.*", " --exclude !A.java", " --no-settings"].map(classes), ["B", "", "AB", "AB"]);
        assert!(run(&sandbox, "targets --exclude C.java").stderr.contains("--exclude C.java matches no source file"));
    }
}

#[test]
fn a_setting_is_a_default_that_its_flag_overrides() {
    let sandbox = repository("exlong-gen.toml", "model = 'smal'\nsince = 'nowhere'\n");
    run(&sandbox, "suite").failure(2, &["smal"]);
    run(&sandbox, "suite --strategy solver").failure(2, &["git cannot compare"]);
    sandbox.write("repo/exlong-gen.toml", "strategy = 'solver'\nmodel = 'smal'\ndevice = 'cpu'\n");
    run(&sandbox, "suite").failure(3, &["has no pom.xml"]);
    run(&sandbox, "suite --strategy model").failure(2, &["smal"]);
}

#[test]
fn a_file_decides_nothing_that_is_the_users_to_decide_and_its_mistakes_are_named() {
    let cases = [
        ("endpoint = 'http://localhost/v1'", "must not send your code"),
        ("env = ['TOKEN']", "must not hand over your variables"),
        ("python = './run.sh'", "must not choose a program"),
        ("classpath = 'lib/*'", "must not choose a program"),
        ("no_verify = true", "must not switch off the checks"),
        ("write = true", "must not make a command write"),
        ("report = '../page.html'", "must not make a command write"),
        ("project = '..'", "`project` is no setting"),
        ("strategy = 'quick'", "give one of auto, best"),
        ("time-limit = -1", "seconds above 0"),
        ("rounds = [1]", "takes one number"),
        ("exclude = ['[a']", "is no pattern"),
        ("version = 2", "its version is 2"),
        ("\nSECRET=hunter2", "line 2 is not TOML"),
    ];
    for (settings, cause) in cases {
        let ran = run(&repository("exlong-gen.toml", settings), "targets").failure(2, &["exlong-gen.toml", cause]);
        assert!(!ran.stderr.contains("hunter2"), "{}", ran.stderr);
    }
}
