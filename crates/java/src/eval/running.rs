//! Finds each example's project, and has the tests compiled and run there.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use exlong_base::{Budget, Error, ErrorKind, Progress, Result};

use super::behaviour::{Behaviour, BehaviourCache, Entry, behaviours};
use super::examples::{Example, Examples};
use super::runs::{Sample, listed};
use crate::Project;

pub(crate) struct Running {
    /// The one project of all the examples.
    pub project: Option<PathBuf>,
    /// Has a folder for each project, by its name.
    pub checkouts: Option<PathBuf>,
    pub classpath: Option<String>,
    pub variables: exlong_testgen::Variables,
    pub timeout: Duration,
    pub budget: Budget,
}

#[derive(Default)]
pub(super) struct Trials {
    /// By run, example and sample; or why it could not be run.
    pub behaviours: HashMap<(usize, usize, usize), Result<Behaviour, String>>,
    pub problems: Vec<String>,
    /// Why the first project that could not be used could not.
    pub failure: Option<Error>,
}

impl Running {
    /// A project that is absent or does not build is named, and its examples get no run-time metrics.
    pub(super) fn run(&self, examples: &Examples, runs: &[Vec<Vec<Sample>>], progress: &Progress) -> Result<Trials> {
        let (mut trials, mut projects) = (Trials::default(), BTreeMap::<_, Vec<_>>::new());
        for &place in &examples.chosen {
            let example = &examples.all[place];
            projects.entry(example.target.as_ref().and(self.folder_of(example))).or_default().push(place);
        }
        if projects.len() == 1 && projects.contains_key(&None) {
            let has_targets = examples.all.iter().any(|example| example.target.is_some());
            progress.notice(match has_targets {
                true => "no test is run: give --projects the folder of the projects' checkouts",
                false => "no test is run: these rows have no target line, which mined rows and exLong's raw sets have",
            });
            return Ok(trials);
        }
        let folders: Vec<_> = projects.keys().flatten().map(|folder| std::path::absolute(folder).ok()).collect();
        let mut cache =
            BehaviourCache::open(&format!("{folders:?} {:?} {:?} {:?}", self.classpath, self.variables, self.timeout))?;
        if cache.len() > 0 {
            progress.notice(format!("going on with {} tests from an earlier run", cache.len()));
        }
        for (folder, places) in projects {
            let keys: Vec<_> = (0..runs.len())
                .flat_map(|run| places.iter().map(move |&place| (run, place)))
                .flat_map(|(run, place)| (0..runs[run][place].len()).map(move |sample| (run, place, sample)))
                .collect();
            let entries = keys.iter().filter_map(|&(run, place, sample)| {
                let (example, Sample { test, source }) = (&examples.all[place], &runs[run][place][sample]);
                Some(Entry {
                    target: example.target.as_ref()?,
                    class: example.class.as_ref(),
                    test,
                    source: source.as_deref(),
                })
            });
            let behaviours = match self.run_in(folder.as_deref(), &entries.collect::<Vec<_>>(), &mut cache, progress) {
                Ok(behaviours) => behaviours,
                Err(error) if error.kind() == ErrorKind::Interrupted => {
                    return Err(error.with_hint("what has been run is kept; the same command goes on from here"));
                }
                Err(error) => {
                    let reason = error.with_causes();
                    trials.failure.get_or_insert(error);
                    vec![Err(reason); keys.len()]
                }
            };
            trials.behaviours.extend(keys.into_iter().zip(behaviours));
            trials.name_unscored(examples, &places, runs.len());
        }
        cache.close();
        Ok(trials)
    }

    fn folder_of(&self, example: &Example) -> Option<PathBuf> {
        let checkout = self.checkouts.as_ref().map(|checkouts| {
            // exLong calls a project `owner_name`, and `git clone` calls its folder `name`.
            let name = &example.project_name;
            let names = [name.as_str(), name.split_once('_').map_or(name, |(_, name)| name)];
            let folders = names.map(|name| checkouts.join(Path::new(name).file_name().unwrap_or_default()));
            folders.iter().find(|folder| folder.is_dir()).unwrap_or(&folders[0]).clone()
        });
        self.project.clone().or(checkout).or(example.project.as_ref().map(PathBuf::from))
    }

    fn run_in(
        &self,
        folder: Option<&Path>,
        entries: &[Entry],
        cache: &mut BehaviourCache,
        progress: &Progress,
    ) -> Result<Vec<Result<Behaviour, String>>> {
        let folder = folder.ok_or_else(|| Error::input("the rows lack a project or a target"))?;
        if !folder.exists() {
            return Err(Error::input(format!("there is no project at {}", folder.display()))
                .with_hint("give --projects the folder of the projects' checkouts"));
        }
        behaviours(
            &Project::open(folder, progress)?,
            entries,
            self.classpath.as_deref(),
            &self.variables,
            self.timeout,
            cache,
            &self.budget,
        )
    }
}

impl Trials {
    /// An example counts in every run or in none, so that the runs stay comparable.
    fn name_unscored(&mut self, examples: &Examples, places: &[usize], runs: usize) {
        let mut by_reason = BTreeMap::<_, Vec<_>>::new();
        for &place in places {
            let keys = (0..runs).flat_map(|run| {
                (0..).map(move |sample| (run, place, sample)).take_while(|key| self.behaviours.contains_key(key))
            });
            let keys: Vec<_> = keys.collect();
            if let Some(reason) = keys.iter().find_map(|key| self.behaviours[key].clone().err()) {
                self.behaviours.extend(keys.into_iter().map(|key| (key, Err(reason.clone()))));
                by_reason.entry(reason).or_default().push(examples.all[place].id.clone());
            }
        }
        let line = |(reason, ids): (String, Vec<String>)| {
            format!("{} not run, since {}: {}", ids.len(), reason.lines().next().unwrap_or_default(), listed(&ids))
        };
        self.problems.extend(by_reason.into_iter().map(line));
    }
}
