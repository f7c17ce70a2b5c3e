//! A pasted stack trace as a call path.

use std::path::Path as FilePath;

use exlong_base::{Error, Result};

use super::frames::{TraceFrame, traces_in};
use super::paths::Path;
use super::source::read_text;
use super::symbols::MethodId;
use crate::verify::jvm::{StackFrame, top_level};
use crate::{Project, Query};

const MAX_TRACE_BYTES: u64 = 4 << 20;

impl Project {
    /// The path of the trace in `file` to one of `throws`.
    pub(crate) fn traced_path(&self, file: &FilePath, query: &Query, throws: &[usize]) -> Result<Path> {
        if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_TRACE_BYTES) {
            return Err(Error::input(format!("{} is larger than {} MiB", file.display(), MAX_TRACE_BYTES >> 20))
                .with_hint("keep only the one trace"));
        }
        let text = read_text(file).map_err(|error| Error::io("read", file, error))?;
        let named = query.method.as_ref().map(|name| self.methods_named(name, query.class.as_deref())).transpose()?;
        let traces: Vec<_> = traces_in(&text).into_iter().map(|trace| self.project_frames(trace.into_iter())).collect();
        let complain = |what: &str| Error::input(format!("the trace in {} {what}", file.display()));
        if traces.iter().all(Vec::is_empty) {
            return Err(complain("has no frame of this project's code").with_hint(
                "frames read `at demo.Counting.factorial(Counting.java:12)`, and must come from these very sources",
            ));
        }
        let starts = [true, false].into_iter().flat_map(|exact| traces.iter().map(move |frames| (frames, exact)));
        let mut paths = starts.filter_map(|(frames, exact)| self.follow(frames, throws, exact)).peekable();
        if paths.peek().is_none() {
            let what = query.exception.as_deref().unwrap_or("anything");
            return Err(complain(&format!("does not end in a method that throws {what}"))
                .with_hint("`exlong-gen targets` lists the throws"));
        }
        let is_entry = |path: &Path| {
            self.symbols.is_entry(path.entry()) && named.as_ref().is_none_or(|named| named.contains(&path.entry()))
        };
        paths.find_map(|growing| growing.into_iter().rfind(is_entry)).ok_or_else(|| match &query.method {
            Some(name) => complain(&format!("does not pass through `{name}`, or no test can call it")),
            None => complain("has no method that a test can call"),
        })
    }

    /// The path of a test's real stack, which ends at the throw or in its method, from the method that the test calls.
    pub(crate) fn path_of_stack(&self, stack: &[StackFrame], throw: usize) -> Option<Path> {
        let own = stack.iter().rev().take_while(|frame| !frame.in_test);
        let frames = self.project_frames(own.map(|frame| TraceFrame {
            class: frame.class.clone(),
            method: frame.method.clone(),
            line: frame.line,
        }));
        self.follow(&frames, &[throw], false)?.into_iter().rfind(|path| self.symbols.is_entry(path.entry()))
    }

    /// The frames of one trace that are in the code under test, innermost first.
    fn project_frames(&self, trace: impl Iterator<Item = TraceFrame>) -> Vec<(MethodId, u32)> {
        let (mut frames, mut was_lambda) = (Vec::<(MethodId, u32)>::new(), false);
        for frame in trace {
            let Some(method) = self.method_at(&frame) else { continue };
            // A lambda is part of the method around it.
            if !(was_lambda && frames.last().is_some_and(|&(inner, _)| inner == method)) {
                frames.push((method, frame.line));
            }
            was_lambda = frame.method.starts_with("lambda$");
        }
        frames
    }

    fn method_at(&self, frame: &TraceFrame) -> Option<MethodId> {
        let symbols = &self.symbols;
        let name = frame
            .method
            .strip_prefix("lambda$")
            .and_then(|rest| rest.rsplit_once('$'))
            .map_or(&*frame.method, |(name, _)| name);
        let name = if name == "new" { "<init>" } else { name };
        // The numbers of anonymous classes are the compiler's choice, so only the top-level name is compared.
        let wanted = top_level(&frame.class);
        let classes = symbols
            .class_ids()
            .filter(|&class| symbols[class].binary_name.starts_with(wanted) && symbols.is_main(class));
        let methods = classes
            .filter(|&class| top_level(&symbols[class].binary_name) == wanted)
            .flat_map(|class| symbols.declared(class, name));
        let holds_line = |&&method: &&MethodId| {
            let node = symbols[method]
                .span
                .as_ref()
                .zip(symbols.file_of(symbols[method].class))
                .map(|(span, file)| file.syntax.node(span));
            node.is_some_and(|node| {
                (node.start_position().row..=node.end_position().row).contains(&(frame.line as usize).wrapping_sub(1))
            }) || self.analyses.sites(method).iter().any(|site| site.at.line == frame.line)
                // Lombok gives its code the line of any of its annotations.
                || node.is_none() && !symbols[method].null_checks.is_empty()
        };
        methods.filter(holds_line).last().copied()
    }

    /// The path after each frame, from the throw outwards. The throw is at a frame's line if `exact`;
    /// else anywhere in the innermost method, as when the trace comes from an ordinary run.
    fn follow(&self, frames: &[(MethodId, u32)], throws: &[usize], exact: bool) -> Option<Vec<Path>> {
        let mut candidates = frames.iter().enumerate().take(if exact { frames.len() } else { 1 });
        let (at, start) = candidates.find_map(|(at, &(method, line))| {
            let mut here = throws.iter().copied().filter(|&throw| self.throws[throw].methods.contains(&method));
            let throw = here.find(|&throw| !exact || self.lines(throw).contains(&line))?;
            let unguarded =
                || Path { throw, frames: vec![(method, self.throws[throw].at.line)], conditions: Vec::new() };
            Some((at, self.start_of_path(throw, method).unwrap_or_else(unguarded)))
        })?;
        let mut paths = vec![start];
        for &(caller, line) in frames[at + 1..].iter().take(100) {
            let inner = paths.last()?;
            let callee = inner.entry();
            let mut sites = self.analyses.sites(caller).iter().filter(|site| site.at.line == line);
            let conditions = sites.clone().find_map(|site| {
                let declared = site
                    .call
                    .as_ref()?
                    .0
                    .method
                    .filter(|method| *method == callee || self.symbols[callee].overrides.contains(method));
                declared.and_then(|_| self.analyses.through_call(&self.symbols, site, callee, &inner.conditions))
            });
            // Through code that we cannot see, the inner conditions cannot be carried.
            let conditions = conditions.or_else(|| sites.next()?.conditions(Vec::new()));
            paths.push(inner.called_from(caller, line, conditions.unwrap_or_default()));
        }
        Some(paths)
    }
}
