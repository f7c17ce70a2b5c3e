//! Ordinary tests that come near a target.

use std::cmp::Reverse;

use super::{Destination, expectations, is_test_method};
use crate::java::Project;
use crate::java::code::bind_test;
use crate::java::paths::Path;
use crate::java::symbols::MethodId;
use crate::java::syntax::dedented;

/// exLong's best of five takes five different ones.
pub(in crate::java) const MAX_RELATED: usize = 5;

impl Project {
    /// Test methods that expect no exception, best first, each with its source.
    pub(in crate::java) fn related_tests(&self, path: &Path, destination: &Destination) -> Vec<(MethodId, String)> {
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
                let (node, class) = (file.syntax.node(span), Some(symbols[test].class));
                if !is_test_method(&file.syntax, node) || !expectations(&file.syntax, node).is_empty() {
                    continue;
                }
                let body = bind_test(symbols, &self.constants, (file, class), node);
                let closest = body.calls.iter().filter_map(|call| call.method).map(closeness).max().unwrap_or(0);
                let is_special = file
                    .syntax
                    .annotations(node)
                    .iter()
                    .any(|name| matches!(*name, "Disabled" | "Ignore" | "ParameterizedTest"));
                if closest > 0 {
                    ranked.push((
                        (Reverse(closest), is_special, class != destination.class, span.len()),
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
}
