//! From a query to its targets, with errors that list what could have been meant.

use exlong_base::storage::canonical;
use exlong_base::{Error, Result};
use exlong_completion::dataset::Target;
use rayon::prelude::*;

use super::paths::Path;
use super::symbols::{ClassId, MethodId, STATIC_INITIALIZER};
use super::throws::Throw;
use crate::{Project, Query};

/// The most lines of a list in an error.
const MAX_LISTED: usize = 20;

impl Project {
    /// Every pair of entry method and throw statement that matches; the default query matches all.
    pub fn targets(&self, query: &Query) -> Result<Vec<Target>> {
        self.pool.install(|| {
            if query.method.is_some() || query.stack_trace.is_some() {
                let paths = self.matching_paths(query)?;
                let kept = self.leave_out(&throws_on(&paths), query)?;
                let paths = paths.iter().filter(|path| kept.binary_search(&path.throw).is_ok());
                return Ok(paths.map(|path| self.target(path.throw, Some(path))).collect());
            }
            self.check_class(query)?;
            let rows = |throw: usize| {
                let paths = self.nearest_paths(throw);
                let is_in_class = |class: ClassId| query.class.as_ref().is_none_or(|name| self.is_named(class, name));
                let is_own = query.class.is_none() || self.throws[throw].class.is_some_and(is_in_class);
                if paths.is_empty() && is_own {
                    return vec![self.target(throw, None)];
                }
                let paths = paths.iter().filter(|path| is_own || is_in_class(self.symbols[path.entry()].class));
                paths.map(|path| self.target(throw, Some(path))).collect()
            };
            Ok(self.leave_out(&self.matching_throws(query)?, query)?.into_par_iter().flat_map_iter(rows).collect())
        })
    }

    /// The throws that match, in order: those that the query's method can reach, else those in its class.
    pub(crate) fn throws_of(&self, query: &Query) -> Result<Vec<usize>> {
        if query.method.is_some() || query.stack_trace.is_some() {
            return Ok(throws_on(&self.matching_paths(query)?));
        }
        self.check_class(query)?;
        let is_in_class = |&throw: &usize| {
            let mut classes = self.throws[throw].class.into_iter().flat_map(|class| self.symbols.enclosing(class));
            query.class.as_ref().is_none_or(|name| classes.any(|class| self.is_named(class, name)))
        };
        Ok(self.matching_throws(query)?.into_iter().filter(is_in_class).collect())
    }

    /// The one path to write a test for.
    pub(crate) fn select(&self, query: &Query) -> Result<Path> {
        query.check()?;
        let mut paths = self.matching_paths(query)?;
        let mut entries: Vec<_> = paths.iter().map(Path::entry).collect();
        entries.dedup();
        if let (Some(name), [first, _, ..]) = (&query.method, entries.as_slice()) {
            let message = format!("`{name}` is ambiguous; it may be:{}", self.list_methods(entries.iter().copied()));
            let example =
                format!("{}.{}", self.symbols[self.symbols[*first].class].name, self.symbols.signature(*first));
            return Err(Error::input(message)
                .with_hint(format!("say which, as in --method '{example}', or add --class or --throw FILE:LINE")));
        }
        // A check's own throw is the same failure as its call, and the path to it shows more.
        let through_check = paths.iter().position(|other| self.checks_along(other).contains(&paths[0].throw));
        let path = paths.remove(through_check.unwrap_or(0));
        let passed = self.checks_along(&path);
        let is_same = |other: &Path| other.throw == path.throw || passed.contains(&other.throw);
        let others: Vec<_> =
            paths.iter().filter(|other| !is_same(other)).map(|other| self.place(other.throw)).collect();
        if !others.is_empty() {
            let more = if others.len() > 3 { ", …" } else { "" };
            let others = others[..others.len().min(3)].join(", ");
            self.progress.notice(format!(
                "taking the throw at {}; --throw picks another: {others}{more}",
                self.place(path.throw)
            ));
        }
        Ok(path)
    }

    /// At least one path.
    fn matching_paths(&self, query: &Query) -> Result<Vec<Path>> {
        self.check_class(query)?;
        let throws = self.matching_throws(query)?;
        if let Some(file) = &query.stack_trace {
            return Ok(vec![self.traced_path(file, query, &throws)?]);
        }
        let Some(name) = &query.method else { return self.paths_without_method(query, &throws) };
        let named = self.methods_named(name, query.class.as_deref())?;
        let callable: Vec<_> = named.iter().copied().filter(|&method| self.symbols.is_entry(method)).collect();
        let all: Vec<_> = if callable.is_empty() { &named } else { &callable }
            .iter()
            .flat_map(|&method| self.paths_from(method))
            .collect();
        let paths: Vec<_> = all.iter().filter(|path| throws.binary_search(&path.throw).is_ok()).cloned().collect();
        if paths.is_empty() {
            return Err(self.cannot_throw(name, query, &all));
        } else if !callable.is_empty() {
            return Ok(paths);
        }
        let passes = |path: &Path| path.frames.iter().any(|(method, _)| named.contains(method));
        let outer = paths.iter().flat_map(|path| self.nearest_paths(path.throw)).find(passes).ok_or_else(|| {
            Error::input(format!(
                "no test can call `{name}`, nor any method that leads to its throw:{}",
                self.list_methods(named.iter().copied())
            ))
        })?;
        self.progress.notice(format!(
            "a test cannot call `{name}` itself, so it goes through {}",
            self.symbols.signature(outer.entry())
        ));
        Ok(vec![outer])
    }

    fn paths_without_method(&self, query: &Query, throws: &[usize]) -> Result<Vec<Path>> {
        if query.throw.is_none() {
            return Err(Error::input("no method or throw is named")
                .with_hint("give --method and --exception, --throw FILE:LINE, or --stack-trace FILE; `exlong-gen targets` lists the choices"));
        }
        let is_in_class =
            |path: &Path| query.class.as_ref().is_none_or(|name| self.is_named(self.symbols[path.entry()].class, name));
        let paths: Vec<_> = throws.iter().flat_map(|&throw| self.nearest_paths(throw)).filter(is_in_class).collect();
        if paths.is_empty() {
            return Err(Error::input(format!(
                "no method that a test can call reaches {}",
                query.throw.as_deref().unwrap_or_default()
            ))
            .with_hint("it is caught on the way, or only private or unused code leads to it"));
        }
        Ok(paths)
    }

    /// The indices of the throws that the query's exception and place allow, in order.
    fn matching_throws(&self, query: &Query) -> Result<Vec<usize>> {
        let all = 0..self.throws.len();
        let is_thrown =
            |&throw: &usize| query.exception.as_ref().is_none_or(|name| self.throws_named(&self.throws[throw], name));
        let Some(place) = &query.throw else { return Ok(all.filter(is_thrown).collect()) };
        let (file, line) = place
            .rsplit_once(':')
            .and_then(|(file, line)| Some((file, line.trim().parse::<u32>().ok()?)))
            .ok_or_else(|| {
                Error::input(format!("`{place}` is not a file and a line"))
                    .with_hint("write it as --throw Counting.java:12")
            })?;
        let absolute = canonical(file).ok();
        let ending = file.replace('\\', "/");
        let in_file: Vec<_> = all
            .filter(|&throw| {
                let path = &self.symbols[self.throws[throw].file].path;
                std::path::Path::new(path).ends_with(ending.trim_start_matches("./"))
                    || absolute.as_ref() == Some(&self.root.join(path))
            })
            .collect();
        let here: Vec<_> =
            in_file.iter().copied().filter(|&throw| self.lines(throw).contains(&line)).filter(is_thrown).collect();
        let listed = |throws: &[usize]| listing(throws.iter().map(|&throw| self.describe(throw)));
        match here.as_slice() {
            [] if in_file.is_empty() => {
                Err(Error::input(format!("the project has no file {file} with a throw or a check"))
                    .with_hint("`exlong-gen targets` lists them"))
            }
            [] => Err(Error::input(format!("{place} has no such throw or check; that file has:{}", listed(&in_file)))),
            [first, .., last] if self.throws[*first].file != self.throws[*last].file => {
                Err(Error::input(format!("{place} is ambiguous; it may be:{}", listed(&here)))
                    .with_hint("give more of the path"))
            }
            _ => Ok(here),
        }
    }

    fn throws_named(&self, throw: &Throw, name: &str) -> bool {
        let name = name.trim().trim_end_matches(".class");
        let simple = name.rsplit(['.', '$']).next().unwrap_or(name);
        let mut types = throw.alternatives.iter().chain([&throw.exception]);
        types.any(|ty| {
            ty.class().map_or_else(|| self.symbols.simple_name(ty) == simple, |class| self.is_named(class, name))
        })
    }

    fn is_named(&self, class: ClassId, name: &str) -> bool {
        let own = self.symbols[class].binary_name.replace('$', ".");
        own.strip_suffix(&name.trim().replace('$', ".")).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
    }

    fn check_class(&self, query: &Query) -> Result<()> {
        let classes =
            || self.symbols.class_ids().filter(|&class| self.symbols.is_main(class) && !self.symbols[class].is_local);
        let Some(name) = query.class.as_ref().filter(|name| !classes().any(|class| self.is_named(class, name))) else {
            return Ok(());
        };
        let nearest =
            by_likeness(classes(), name.rsplit('.').next().unwrap_or(name), |class| &self.symbols[class].name);
        let lines = nearest.into_iter().map(|class| {
            format!(
                "{}  {}",
                self.symbols[class].binary_name,
                self.symbols.file_of(class).map_or("", |file| &file.path)
            )
        });
        Err(Error::input(format!("the project has no class `{name}`; the nearest names are:{}", listing(lines))))
    }

    /// At least one method.
    pub(crate) fn methods_named(&self, written: &str, class: Option<&str>) -> Result<Vec<MethodId>> {
        let symbols = &self.symbols;
        let (path, parameters) =
            written.split_once('(').map_or((written, None), |(path, rest)| (path, Some(simple_types(rest))));
        let path = path.trim().replace("::", ".").replace('#', ".");
        let (owner, name) = path.rsplit_once('.').map_or((None, path.as_str()), |(owner, name)| (Some(owner), name));
        let is_in = |method: MethodId, wanted: &str| {
            let own = symbols[method].class;
            self.is_named(own, wanted)
                || (symbols[method].is_constructor() && self.is_named(own, &format!("{wanted}.{name}")))
        };
        let ours = || {
            symbols.method_ids().filter(|&method| {
                symbols.is_main(symbols[method].class) && &*symbols[method].name != STATIC_INITIALIZER
            })
        };
        let spelling = |method: MethodId| {
            if symbols[method].is_constructor() {
                &*symbols[symbols[method].class].name
            } else {
                &*symbols[method].name
            }
        };
        let takes = |&method: &MethodId| {
            parameters.as_ref().is_none_or(|wanted| {
                *wanted == simple_types(&symbols.signature(method)[symbols[method].name.len() + 1..])
            })
        };
        let same_name: Vec<_> =
            ours().filter(|&method| &*symbols[method].name == name || spelling(method) == name).filter(takes).collect();
        let mut found: Vec<_> = same_name
            .iter()
            .copied()
            .filter(|&method| owner.iter().chain(&class).all(|wanted| is_in(method, wanted)))
            .collect();
        if let Some(wanted) = owner.or(class).filter(|_| found.is_empty()) {
            let heirs = symbols.class_ids().filter(|&class| symbols.is_main(class) && self.is_named(class, wanted));
            found = heirs
                .flat_map(|heir| symbols.overloads(heir, name))
                .filter(|method| same_name.contains(method))
                .collect();
        }
        if !found.is_empty() {
            return Ok(found);
        }
        let in_class =
            ours().filter(|&method| class.is_none_or(|wanted| is_in(method, wanted)) || spelling(method) == name);
        let nearest = by_likeness(in_class.filter(|&method| symbols[method].span.is_some()), name, spelling);
        let place = class.map_or("the project".to_owned(), |class| format!("`{class}`"));
        Err(Error::input(format!(
            "{place} has no method `{written}`; the nearest names are:{}",
            self.list_methods(nearest.into_iter())
        ))
        .with_hint("`exlong-gen targets` lists the methods that can throw"))
    }

    fn cannot_throw(&self, method: &str, query: &Query, can_reach: &[Path]) -> Error {
        if can_reach.is_empty() {
            return Error::input(format!(
                "`{method}` reaches no throw or check of this project that it does not catch"
            ))
            .with_hint("`exlong-gen targets` lists the methods that do");
        }
        let mut lines: Vec<_> = can_reach.iter().map(|path| self.describe(path.throw)).collect();
        let mut seen = std::collections::HashSet::new();
        lines.retain(|line| seen.insert(line.clone()));
        // One line for each exception comes first, so that none is cut off.
        lines.sort_by_cached_key(|line| !seen.insert(line.split(' ').next().unwrap_or_default().to_owned()));
        let wanted = query.throw.as_ref().map_or_else(
            || format!("throw {}", query.exception.as_deref().unwrap_or_default()),
            |place| format!("reach {place}"),
        );
        Error::input(format!("`{method}` cannot {wanted}; it can throw:{}", listing(lines.into_iter())))
    }

    fn place(&self, throw: usize) -> String {
        format!("{}:{}", self.symbols[self.throws[throw].file].path, self.throws[throw].at.line)
    }

    fn describe(&self, throw: usize) -> String {
        format!("{}  {}", self.symbols.simple_name(&self.throws[throw].exception), self.place(throw))
    }

    fn list_methods(&self, methods: impl ExactSizeIterator<Item = MethodId>) -> String {
        listing(methods.map(|method| {
            let frame = self.frame(method, self.symbols[method].line);
            format!("{}.{}  {}:{}", frame.class, self.symbols.signature(method), frame.file, frame.line)
        }))
    }
}

/// In order.
fn throws_on(paths: &[Path]) -> Vec<usize> {
    std::collections::BTreeSet::from_iter(paths.iter().map(|path| path.throw)).into_iter().collect()
}

/// The few items whose names are most like `wanted`.
fn by_likeness<'a, T: Copy>(items: impl Iterator<Item = T>, wanted: &str, name: impl Fn(T) -> &'a str) -> Vec<T> {
    let wanted = wanted.to_lowercase();
    let mut scored: Vec<_> =
        items.map(|item| (strsim::jaro_winkler(&wanted, &name(item).to_lowercase()), item)).collect();
    scored.sort_by(|a, b| b.0.total_cmp(&a.0));
    scored.into_iter().take(8).map(|(_, item)| item).collect()
}

fn listing(lines: impl ExactSizeIterator<Item = String>) -> String {
    let more = lines.len().checked_sub(MAX_LISTED).filter(|&more| more > 0).map(|more| format!("and {more} more"));
    lines.take(MAX_LISTED).chain(more).map(|line| format!("\n  {line}")).collect()
}

/// The simple names of the types in `int n, java.util.List<String>, char...)`.
fn simple_types(list: &str) -> Vec<String> {
    let mut depth = 0;
    let outside_brackets = |&c: &char| {
        depth += i32::from(c == '<') - i32::from(c == '>');
        depth == 0 && c != '>' && c != ')'
    };
    let erased = list.chars().filter(outside_brackets).collect::<String>().replace("...", "[]").replace("final ", "");
    erased
        .split(',')
        .filter_map(|parameter| Some(parameter.split_whitespace().next()?.rsplit('.').next()?.to_owned()))
        .collect()
}
