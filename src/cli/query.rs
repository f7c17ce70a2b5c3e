//! The flags that say which throw, and which test.

use std::path::PathBuf;

use clap::Args;
use exlong_gen::{Framework, Progress, Project, Query, Result};

use super::choices;
use super::settings::SettingsArgs;

#[derive(Args)]
#[command(next_help_heading = "What")]
pub(super) struct TargetArgs {
    /// The project's folder, or one source file
    #[arg(long, value_name = "DIR", default_value = ".")]
    project: PathBuf,

    /// The class, by its simple or qualified name
    #[arg(long)]
    class: Option<String>,

    /// The method to call: name, Class.name or 'name(int, String)'; a constructor has its class's name
    #[arg(long)]
    method: Option<String>,

    /// The exception, by its simple or qualified name
    #[arg(long)]
    exception: Option<String>,

    /// One throw statement
    #[arg(long, value_name = "FILE:LINE")]
    throw: Option<String>,

    /// Follow this pasted Java stack trace instead of the shortest call path
    #[arg(long, value_name = "FILE")]
    stack_trace: Option<PathBuf>,

    #[command(flatten)]
    _settings: SettingsArgs,
}

#[derive(Args)]
#[command(next_help_heading = "What")]
pub(super) struct TestArgs {
    #[command(flatten)]
    pub target: TargetArgs,

    /// What the test method is to be called
    #[arg(long, value_name = "NAME")]
    test_name: Option<String>,

    /// The test class that it is for [default: the class's own, by name]
    #[arg(long, value_name = "FILE")]
    test_file: Option<PathBuf>,

    /// The test framework [default: that of the tests, else of the build file]
    #[arg(long, value_parser = choices::framework())]
    framework: Option<Framework>,
}

impl TargetArgs {
    pub fn open(&self, progress: &Progress) -> Result<Project> {
        Project::open(&self.project, progress)
    }

    pub fn query(&self) -> Query {
        Query {
            class: self.class.clone(),
            method: self.method.clone(),
            exception: self.exception.clone(),
            throw: self.throw.clone(),
            stack_trace: self.stack_trace.clone(),
            ..Query::default()
        }
    }
}

impl TestArgs {
    pub fn query(&self) -> Query {
        Query {
            test_name: self.test_name.clone(),
            test_file: self.test_file.clone(),
            framework: self.framework,
            ..self.target.query()
        }
    }
}
