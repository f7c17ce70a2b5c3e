//! The throw that a test is about, judged from the sources alone.

use std::sync::OnceLock;

use exlong_completion::dataset::Trace;

use super::found::{ExceptionalTest, exceptional_tests};
use super::{Route, Skip};
use crate::Project;
use crate::analysis::code::{Call, bind_test};
use crate::analysis::guard::{Reachability, Site};
use crate::analysis::paths::Path;
use crate::analysis::symbols::{MethodId, Type};
use crate::analysis::syntax::NodeExt;
use crate::analysis::testing::Expectation;

/// A call that so many methods may answer says nothing of the throw.
const MAX_OVERRIDERS: usize = 16;
/// With no other evidence, a throw further away than this is more likely a chance of the call graph.
const MAX_GUESSED_FRAMES: usize = 3;
/// A shorter string may be in two messages by chance.
const MIN_MESSAGE_BYTES: usize = 8;

/// The throws that can leave each method, worked out when first wanted.
pub(super) struct Reach<'a> {
    project: &'a Project,
    paths: Vec<OnceLock<Vec<Path>>>,
}

struct LikelyThrow<'a> {
    path: &'a Path,
    exception: &'a str,
    reachability: Reachability,
    /// The test quotes the throw's message.
    is_quoted: bool,
}

impl<'a> Reach<'a> {
    pub fn new(project: &'a Project) -> Self {
        Self { project, paths: project.symbols.method_ids().map(|_| OnceLock::new()).collect() }
    }

    /// That of the first expectation whose throw is beyond doubt.
    pub fn route(&self, test: &ExceptionalTest) -> Result<Route, Skip> {
        let project = self.project;
        let body = bind_test(&project.symbols, &project.constants, (test.file, Some(test.class(project))), test.node());
        let sites = project.analyses.calls_of_test(&project.symbols, test.method, &body);
        let mut skip = Skip::NoThrow;
        for expectation in &test.expectations {
            let likely_throws = self.likely_throws(test, &sites, expectation);
            if let Some(LikelyThrow { path, exception, .. }) = convicted(&likely_throws) {
                return Ok(Route { path: (*path).clone(), exception: (*exception).to_owned(), trace: Trace::Static });
            } else if !likely_throws.is_empty() {
                skip = Skip::Unclear;
            }
        }
        Err(skip)
    }

    /// The throws of the right type that the expectation's calls may reach, in the order in which they would run.
    fn likely_throws<'s>(
        &'s self,
        test: &ExceptionalTest,
        sites: &[Site],
        expectation: &'s Expectation,
    ) -> Vec<LikelyThrow<'s>> {
        let (project, mut likely_throws) = (self.project, Vec::new());
        for site in sites.iter().filter(|site| expectation.code.contains(&(site.at.offset as usize))) {
            for entry in site.call.iter().flat_map(|(call, _)| self.entries(call)) {
                for path in self.paths[entry.0].get_or_init(|| project.paths_from(entry)) {
                    // The path through a check to its own throw says more than that to its call.
                    if project.throws[path.throw].helper().is_some() {
                        continue;
                    }
                    let Some(exception) = expected_of(project, expectation, path.throw) else { continue };
                    let reachability =
                        project.analyses.reachability_at(&project.symbols, site, entry, &path.conditions);
                    if reachability != Reachability::Misses {
                        likely_throws.push(LikelyThrow {
                            path,
                            exception,
                            reachability,
                            is_quoted: self.is_quoted(test, path.throw),
                        });
                    }
                }
            }
        }
        likely_throws
    }

    fn entries(&self, call: &Call) -> Vec<MethodId> {
        let symbols = &self.project.symbols;
        let Some(method) = call.method.filter(|&method| symbols.is_main(symbols[method].class)) else {
            return Vec::new();
        };
        let overriders = &symbols[method].overriders;
        let overriders = overriders.iter().filter(|_| call.is_virtual && overriders.len() <= MAX_OVERRIDERS);
        std::iter::once(method).chain(overriders.copied()).filter(|&method| symbols.is_entry(method)).collect()
    }

    fn is_quoted(&self, test: &ExceptionalTest, throw: usize) -> bool {
        let (project, statement) = (self.project, self.project.statement(throw));
        let syntax = &project.symbols[project.throws[throw].file].syntax;
        let fragments = statement.descendants().filter(|(node, _)| node.kind() == "string_literal");
        let mut pieces =
            fragments.flat_map(|(node, _)| syntax.text_of(node).split(['%', '{', '"', '\\'])).map(str::trim);
        pieces.any(|piece| piece.len() >= MIN_MESSAGE_BYTES && test.file.syntax.text[test.span.clone()].contains(piece))
    }
}

/// One whose guard the test's values satisfy, else the only one quoted, else the only one.
fn convicted<'s, 'a>(likely_throws: &'s [LikelyThrow<'a>]) -> Option<&'s LikelyThrow<'a>> {
    let only = |fits: fn(&LikelyThrow) -> bool| {
        let mut fitting = likely_throws.iter().filter(|likely| fits(likely));
        let last = fitting.next_back()?;
        fitting.all(|other| other.path.throw == last.path.throw).then_some(last)
    };
    let reached = likely_throws.iter().find(|likely| likely.reachability == Reachability::Reaches);
    let near = || only(|_| true).filter(|likely| likely.path.frames.len() <= MAX_GUESSED_FRAMES);
    reached.or_else(|| only(|likely| likely.is_quoted)).or_else(near)
}

/// The tests that expect an exception and of which `pick` says something, each with the throws that it may be about.
pub(crate) fn expected_throws<T>(
    project: &Project,
    pick: impl Fn(MethodId) -> Option<T>,
) -> Vec<(MethodId, T, Vec<usize>)> {
    let reach = Reach::new(project);
    let with_throws = |test: &ExceptionalTest| {
        let picked = pick(test.method)?;
        let body = bind_test(&project.symbols, &project.constants, (test.file, Some(test.class(project))), test.node());
        let sites = project.analyses.calls_of_test(&project.symbols, test.method, &body);
        let throws = test.expectations.iter().flat_map(|expectation| {
            let likely_throws = reach.likely_throws(test, &sites, expectation);
            let chosen = convicted(&likely_throws).map_or(&likely_throws[..], std::slice::from_ref);
            let with_checks =
                |likely: &LikelyThrow| [vec![likely.path.throw], project.checks_along(likely.path)].concat();
            chosen.iter().flat_map(with_checks).collect::<Vec<_>>()
        });
        Some((test.method, picked, throws.collect()))
    };
    exceptional_tests(project).iter().filter_map(with_throws).collect()
}

/// The expected type that the throw's static type is, or inherits from.
pub(super) fn expected_of<'e>(project: &Project, expectation: &'e Expectation, throw: usize) -> Option<&'e str> {
    let (symbols, thrown) = (&project.symbols, &project.throws[throw]);
    let is_a = |ty: &Type, name: &str| {
        let ancestors = ty.class().map_or(&[][..], |class| &symbols[class].ancestors);
        symbols.simple_name(ty) == name || ancestors.iter().any(|&class| &*symbols[class].name == name)
    };
    let fits = |name: &&String| thrown.alternatives.iter().chain([&thrown.exception]).any(|ty| is_a(ty, name));
    expectation.exceptions.iter().find(fits).map(String::as_str)
}
