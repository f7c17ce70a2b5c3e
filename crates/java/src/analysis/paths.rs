//! Call paths from the methods that a test can call to a throw.

use std::collections::{HashMap, HashSet, VecDeque};

use super::code::Expr;
use super::guard::{Site, localize};
use super::symbols::MethodId;
use crate::Project;

/// The most frames in a path.
pub(crate) const MAX_FRAMES: usize = 10;
/// The most entry methods that are listed for one throw.
const MAX_ENTRIES: usize = 8;
/// The most calls and guard nodes that are looked at for one throw, so that the whole listing takes linear time.
const MAX_WORK: u32 = 20_000;

/// A way from an entry method to a throw.
#[derive(Clone)]
pub(crate) struct Path {
    /// An index into `Project::throws`.
    pub throw: usize,
    /// The entry first, each with its executed line.
    pub frames: Vec<(MethodId, u32)>,
    /// In the terms of the first frame, unknowns included.
    pub conditions: Vec<Expr>,
}

impl Path {
    pub fn entry(&self) -> MethodId {
        self.frames[0].0
    }

    pub fn called_from(&self, caller: MethodId, line: u32, conditions: Vec<Expr>) -> Self {
        Self { throw: self.throw, frames: [&[(caller, line)], self.frames.as_slice()].concat(), conditions }
    }
}

impl Project {
    /// The guard of a path, as conjuncts that compile at the start of its entry. `None` if it cannot hold.
    pub(crate) fn guard(&self, path: &Path) -> Option<Vec<Expr>> {
        localize(&self.symbols, &self.analyses, (path.entry(), &self.bodies[path.entry().0]), &path.conditions)
    }

    /// The shortest path from each of the nearest entries.
    pub(crate) fn nearest_paths(&self, throw: usize) -> Vec<Path> {
        let is_entry = |path: &Path| self.symbols.is_entry(path.entry()) && self.guard(path).is_some();
        self.paths(throw, MAX_WORK, |_, _| true).filter(is_entry).take(MAX_ENTRIES).collect()
    }

    /// The shortest path from one method to each throw that can leave it, nearest first.
    pub(crate) fn paths_from(&self, entry: MethodId) -> Vec<Path> {
        let distances = self.distances_from(entry);
        let is_near = |method: MethodId, frames: usize| {
            distances.get(&method).is_some_and(|distance| distance + frames <= MAX_FRAMES)
        };
        let throws =
            (0..self.throws.len()).filter(|&throw| self.throws[throw].methods.iter().any(|&method| is_near(method, 1)));
        let mut paths: Vec<_> = throws
            .filter_map(|throw| self.paths(throw, 10 * MAX_WORK, is_near).find(|path| path.entry() == entry))
            .collect();
        paths.retain(|path| self.guard(path).is_some());
        paths.sort_by_key(|path| (path.frames.len(), path.frames[0].1));
        paths
    }

    /// The shortest path from one method to one throw.
    pub(crate) fn path_between(&self, entry: MethodId, throw: usize) -> Option<Path> {
        let distances = self.distances_from(entry);
        let is_near = |method, frames| distances.get(&method).is_some_and(|distance| distance + frames <= MAX_FRAMES);
        self.paths(throw, 10 * MAX_WORK, is_near).find(|path| path.entry() == entry)
    }

    fn distances_from(&self, entry: MethodId) -> HashMap<MethodId, usize> {
        let (mut distances, mut queue) = (HashMap::from([(entry, 0)]), VecDeque::from([(entry, 0)]));
        while let Some((method, distance)) = queue.pop_front().filter(|(_, distance)| distance + 1 < MAX_FRAMES) {
            for (call, _) in self.analyses.sites(method).iter().filter_map(|site| site.call.as_ref()) {
                let overriders =
                    call.method.filter(|_| call.is_virtual).map_or(&[][..], |method| &self.symbols[method].overriders);
                for &callee in call.method.iter().chain(overriders) {
                    distances.entry(callee).or_insert_with(|| {
                        queue.push_back((callee, distance + 1));
                        distance + 1
                    });
                }
            }
        }
        distances
    }

    fn escapes(&self, throw: usize, site: &Site) -> bool {
        !site.caught.iter().any(|caught| self.symbols.catches(caught, &self.throws[throw].exception))
    }

    /// The throw as seen from a method that holds it.
    pub(crate) fn start_of_path(&self, throw: usize, method: MethodId) -> Option<Path> {
        let (own, at) = (&self.throws[throw], self.throws[throw].at);
        let path = |conditions| Path { throw, frames: vec![(method, at.line)], conditions };
        if self.validated_parameter(throw).is_some() {
            return Some(path(Vec::new()));
        }
        let mut sites = self.analyses.sites(method).iter().filter(|site| site.at == at && self.escapes(throw, site));
        let conditions = match own.helper() {
            Some(helper) => {
                let summary = self.analyses.summary(helper).filter(|summary| !summary.throws.is_empty());
                let fails = Vec::from_iter(summary.map(|summary| summary.completes.not()));
                self.analyses.through_call(&self.symbols, sites.find(|site| site.call.is_some())?, helper, &fails)
            }
            None => sites.find(|site| site.call.is_none())?.conditions(Vec::new()),
        };
        conditions.map(path)
    }

    /// The calls of the project's own checks that a path passes, which fail with its throw.
    pub(crate) fn checks_along(&self, path: &Path) -> Vec<usize> {
        let is_passed = |&throw: &usize| {
            let own = &self.throws[throw];
            path.frames.windows(2).any(|pair| {
                own.helper() == Some(pair[1].0) && own.at.line == pair[0].1 && own.methods.contains(&pair[0].0)
            })
        };
        (0..self.throws.len()).filter(is_passed).collect()
    }

    /// One path for each method from which the throw can be reached and is not caught, shortest first.
    /// `admits` is asked about each method, with the number of frames that its path would have.
    fn paths(
        &self,
        throw: usize,
        mut work_left: u32,
        admits: impl Fn(MethodId, usize) -> bool,
    ) -> impl Iterator<Item = Path> {
        let methods = &self.throws[throw].methods;
        let starts: Vec<_> = methods.iter().filter_map(|&method| self.start_of_path(throw, method)).collect();
        let mut queue: VecDeque<_> = starts.iter().map(|path| (path.clone(), self.calls_of(path.entry()))).collect();
        if self.validated_parameter(throw).is_some() {
            // Spring validates a request, and no call.
            queue.clear();
        }
        let mut seen: HashSet<_> = methods.iter().copied().collect();
        starts.into_iter().chain(std::iter::from_fn(move || {
            while work_left > 0 {
                let (path, calls) = queue.front_mut().filter(|(path, _)| path.frames.len() < MAX_FRAMES)?;
                let Some((caller, site)) = calls.next() else {
                    queue.pop_front();
                    continue;
                };
                work_left -= 1;
                if seen.contains(&caller) || !admits(caller, path.frames.len() + 1) || !self.escapes(throw, site) {
                    continue;
                }
                work_left = work_left.saturating_sub(path.conditions.iter().map(|condition| condition.size).sum());
                if let Some(conditions) =
                    self.analyses.through_call(&self.symbols, site, path.entry(), &path.conditions)
                {
                    let longer = path.called_from(caller, site.at.line, conditions);
                    seen.insert(caller);
                    queue.push_back((longer.clone(), self.calls_of(caller)));
                    return Some(longer);
                }
            }
            None
        }))
    }

    /// The calls that may run a method: of itself, and of those that it overrides.
    fn calls_of(&self, callee: MethodId) -> impl Iterator<Item = (MethodId, &Site)> {
        let declarations = std::iter::once(callee).chain(self.symbols[callee].overrides.iter().copied());
        let calls = declarations.filter_map(|method| self.callers.get(&method)).flatten();
        calls.map(|&(caller, site)| (caller, &self.analyses.sites(caller)[site])).filter(move |(_, site)| {
            site.call.as_ref().is_some_and(|(call, _)| call.is_virtual || call.method == Some(callee))
        })
    }
}
