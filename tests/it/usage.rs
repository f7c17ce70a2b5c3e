//! The command line as a whole: its help, and mistakes that any command may get.

use crate::support::Sandbox;

#[test]
fn the_manual_lists_the_commands_that_the_help_does() {
    let help = Sandbox::new().run(&["-h"]).success().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    let mut commands: Vec<_> = listed.filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).collect();
    commands.retain(|name| !["", "help"].contains(name));
    let rows = include_str!("../../docs/reference.md").lines().filter_map(|line| line.strip_prefix("| `exlong-gen "));
    let documented: Vec<_> = rows.filter_map(|row| row.split([' ', '`']).next()).skip(1).collect();
    assert_eq!(commands, documented);
}

#[test]
fn a_negative_number_is_a_bad_value_of_its_flag() {
    let sandbox = Sandbox::new();
    sandbox.run(&["--rounds", "-1"]).failure(2, &["invalid value '-1' for '--rounds"]);
    sandbox.run(&["bench", "--threads", "-1"]).failure(2, &["invalid value '-1' for '--threads"]);
    sandbox.run(&["train", "rows", "-o", "out", "--steps", "-1"]).failure(2, &["invalid value '-1' for '--steps"]);
}
