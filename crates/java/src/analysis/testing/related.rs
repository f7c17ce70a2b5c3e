//! Ordinary tests that come near a target.

use std::cmp::Reverse;

use super::{Destination, expectations, is_test_method};
use crate::Project;
use crate::analysis::code::bind_test;
use crate::analysis::paths::Path;
use crate::analysis::source::SourceFile;
use crate::analysis::symbols::MethodId;
use crate::analysis::syntax::dedented;

/// exLong's best of five takes five different ones.
pub(crate) const MAX_RELATED: usize = 5;

/// A test that expects no exception.
pub(crate) struct OrdinaryTest {
    calls: Vec<MethodId>,
    /// It is disabled or takes parameters, which makes it a poor example.
    is_special: bool,
}

impl Project {
    /// Test methods that expect no exception, best first, each with its source.
    pub(crate) fn related_tests(&self, path: &Path, destination: &Destination) -> Vec<(MethodId, String)> {
        let (symbols, entry) = (&self.symbols, &self.symbols[path.entry()]);
        let subject = if entry.is_constructor() { &symbols[entry.class].name } else { &entry.name };
        let closeness = |called: MethodId| match &symbols[called] {
            _ if called == path.entry() || entry.overrides.contains(&called) => 4,
            method if method.class != entry.class => usize::from(path.frames.iter().any(|&(own, _)| own == called)),
            method if method.name == entry.name => 3,
            _ if self.bodies[called.0].calls.iter().any(|call| call.method == Some(path.entry())) => 3,
            _ => 2,
        };
        let files = symbols.files.iter().zip(&symbols.classes_by_file).filter(|(file, _)| {
            file.is_test && [subject, &symbols[entry.class].name].iter().any(|name| file.syntax.text.contains(&***name))
        });
        let mut ranked = Vec::new();
        for (file, classes) in files {
            for &test in classes.iter().flat_map(|&class| &symbols[class].methods) {
                let Some(span) = &symbols[test].span else { continue };
                let ordinary = self.ordinary_tests[test.0].get_or_init(|| self.read_ordinary_test(file, test));
                let Some(OrdinaryTest { calls, is_special }) = ordinary else { continue };
                let (closest, class) =
                    (calls.iter().copied().map(closeness).max().unwrap_or(0), Some(symbols[test].class));
                if closest > 0 {
                    ranked.push((
                        (Reverse(closest), *is_special, class != destination.class, span.len()),
                        test,
                        file,
                        span,
                    ));
                }
            }
        }
        ranked.sort_by_key(|&(rank, test, ..)| (rank, test));
        ranked
            .into_iter()
            .take(MAX_RELATED)
            .map(|(_, test, file, span)| (test, dedented(&file.syntax.text, span)))
            .collect()
    }

    fn read_ordinary_test(&self, file: &SourceFile, test: MethodId) -> Option<OrdinaryTest> {
        let (syntax, method) = (&file.syntax, &self.symbols[test]);
        let node = syntax.node(method.span.as_ref()?);
        if !is_test_method(syntax, node) || !expectations(syntax, node).is_empty() {
            return None;
        }
        let body = bind_test(&self.symbols, &self.constants, (file, Some(method.class)), node);
        let is_special =
            syntax.annotations(node).iter().any(|name| matches!(*name, "Disabled" | "Ignore" | "ParameterizedTest"));
        Some(OrdinaryTest { calls: body.calls.iter().filter_map(|call| call.method).collect(), is_special })
    }
}
