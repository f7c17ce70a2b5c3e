//! The project's own checks, told from its other methods by what their code does.

use std::collections::{HashMap, HashSet};

use exlong_completion::dataset::TargetKind;

use super::{Failure, library_check, thrown_if_absent, unwraps};
use crate::analysis::code::{Body, Call, Expr, Op, Part, Statement};
use crate::analysis::guard::{Analyses, only_reads};
use crate::analysis::source::SourceFile;
use crate::analysis::symbols::{Access, MethodId, Symbols, Type};
use crate::analysis::syntax::{NodeExt, Position};

/// What lies further down a chain of calls is taken to do work.
const MAX_DEPTH: usize = 24;
/// A method whose code is not in sight does work if its name starts with one of these, even in a condition.
pub(crate) const ACTIONS: &str = "accept acquire add append await call cancel close commit compareAnd consume copy create \
    decrement delete exchange exec execute flush increment insert invoke lock merge mkdir mkdirs move next offer \
    persist poll pop post publish push put read remove rename run save send set skip sleep store submit take try \
    update wait write";
const LOG_LEVELS: [&str; 10] = ["trace", "debug", "info", "warn", "warning", "error", "fine", "finer", "severe", "log"];
/// They only run the lambda that they are given.
const RUNNERS: [&str; 3] = ["forEach", "ifPresent", "ifPresentOrElse"];

/// A call that throws when its condition fails.
#[derive(Clone)]
pub(crate) struct FailingCall {
    pub kind: TargetKind,
    /// Of its name.
    pub at: Position,
    /// The usual one first.
    pub exceptions: Vec<Type>,
    /// The project's own method that it calls.
    pub helper: Option<MethodId>,
    /// The index of a boolean argument, and the value at which it fails.
    pub failing_argument: Option<(usize, bool)>,
    /// The `throw` whose expression it is, where it never returns. That statement is then the target.
    pub operand_of: Option<Position>,
}

#[derive(Clone)]
enum Role {
    /// It changes something, or may.
    Works,
    Reads,
    /// With what it throws.
    Checks(Vec<Type>),
}

pub(crate) struct OwnChecks<'a> {
    symbols: &'a Symbols,
    bodies: &'a [Body],
    analyses: &'a Analyses,
    roles: HashMap<MethodId, Role>,
    depth: usize,
}

impl<'a> OwnChecks<'a> {
    pub fn new(symbols: &'a Symbols, bodies: &'a [Body], analyses: &'a Analyses) -> Self {
        Self { symbols, bodies, analyses, roles: HashMap::new(), depth: 0 }
    }

    /// The calls in a method that are targets. One by which a helper only hands its job to a sibling is not.
    pub fn targets_in(&mut self, method: MethodId, has_callers: bool) -> Vec<FailingCall> {
        let (symbols, own, calls) = (self.symbols, &self.symbols[method], self.calls_in(method));
        let is_helper = own.modifiers.is_static || own.modifiers.access == Access::Private;
        if let [FailingCall { helper: Some(helper), operand_of: None, .. }] = calls[..]
            && is_helper
            && symbols[helper].class == own.class
            && (has_callers || symbols[helper].name == own.name || self.never_returns(method))
            && self.bodies[method.0].throws.is_empty()
            && matches!(self.role(method), Role::Checks(_))
        {
            return Vec::new();
        }
        calls
    }

    fn calls_in(&mut self, method: MethodId) -> Vec<FailingCall> {
        let Some(file) = self.symbols.file_of(self.symbols[method].class) else { return Vec::new() };
        let (mut calls, mut thrown) = (Vec::new(), HashMap::new());
        self.bodies[method.0].walk(&mut |part| {
            match part {
                Part::Statement(Statement::Throw(value, at)) => {
                    let call = call_of(value).filter(|call| call.method.is_some_and(|own| self.never_returns(own)));
                    thrown.extend(call.map(|call| (call.at, *at)));
                }
                Part::Expr(code) => calls.extend(self.failing(file, code)),
                Part::Statement(_) => {}
            }
            true
        });
        // A method reference is bound as a call, but runs in a class that the JVM makes.
        calls.retain(|call| file.syntax.invocation_at(call.at).is_some());
        calls.iter_mut().for_each(|call| call.operand_of = thrown.get(&call.at).copied());
        calls
    }

    fn failing(&mut self, file: &SourceFile, code: &Expr) -> Option<FailingCall> {
        let (symbols, Op::Call(call)) = (self.symbols, &code.op) else { return None };
        let helper = self.analyses.sure_callee(symbols, call);
        let summary = helper.and_then(|helper| self.analyses.summary(helper));
        let (kind, exceptions, failing_argument) = if unwraps(call, code) {
            let mut exceptions = thrown_if_absent(symbols, call, code);
            if code.call_parts().1.is_empty() {
                exceptions.extend(summary.iter().flat_map(|summary| &summary.throws).map(|(ty, _)| ty.clone()));
            }
            (TargetKind::Absent, exceptions, None)
        } else if let Some(check) = library_check(symbols, file, call, code).filter(|check| !check.is_guessed) {
            let is_boolean = matches!(check.failure, Failure::False | Failure::True);
            (TargetKind::Check, check.exceptions, is_boolean.then_some((check.subject, check.failure == Failure::True)))
        } else {
            let Role::Checks(exceptions) = self.role(helper?) else { return None };
            let argument = |term: &Expr| if let Op::Local(index) = term.op { Some(index) } else { None };
            let passes = &summary?.completes;
            let failing = [(argument(passes), false), (argument(&passes.not()), true)];
            (TargetKind::Check, exceptions, failing.into_iter().find_map(|(index, value)| Some((index?, value))))
        };
        let call = FailingCall { kind, at: call.at, exceptions, helper, failing_argument, operand_of: None };
        (!call.exceptions.is_empty()).then_some(call)
    }

    fn never_returns(&self, method: MethodId) -> bool {
        self.analyses.summary(method).is_some_and(|summary| summary.completes.truth() == Some(false))
            || self.symbols[method].check.as_ref().is_some_and(|check| check.failure == Failure::Always)
    }

    fn role(&mut self, method: MethodId) -> Role {
        if let Some(role) = self.roles.get(&method) {
            return role.clone();
        } else if self.depth == MAX_DEPTH {
            return Role::Works;
        }
        // A recursive call adds nothing to what the method does.
        self.roles.insert(method, Role::Reads);
        self.depth += 1;
        let role = match self.works(method) {
            true => Role::Works,
            false => self.as_check(method).map_or(Role::Reads, Role::Checks),
        };
        self.depth -= 1;
        self.roles.insert(method, role.clone());
        role
    }

    /// What a method that does no work throws, if that is its whole purpose.
    fn as_check(&mut self, method: MethodId) -> Option<Vec<Type>> {
        let (symbols, own, body) = (self.symbols, &self.symbols[method], &self.bodies[method.0]);
        let syntax = &symbols.file_of(own.class)?.syntax;
        let node = syntax.node(own.span.as_ref().filter(|_| !own.is_constructor())?);
        let calls = self.calls_in(method);
        let is_fit = if self.never_returns(method) {
            // An operation that a class does not support is no helper.
            let is_inherited = !own.overrides.is_empty() || syntax.annotations(node).contains(&"Override");
            let has_message = !own.parameters.is_empty() || own.modifiers.access == Access::Private;
            own.modifiers.is_static || !is_inherited && own.modifiers.access != Access::Public && has_message
        } else {
            let returned = body.statements.iter().flat_map(|statement| Part::Statement(statement).returned());
            let given: HashSet<_> = returned.map(|value| argument_given(value, &calls)).collect();
            let is_parameter = |local: usize| local < own.parameters.len() && !body.locals[local].is_assigned;
            own.result == Type::Void || given.len() == 1 && given.into_iter().all(|only| only.is_some_and(is_parameter))
        };
        let thrown = body.throws.iter().map(|(at, types)| (at, types));
        let mut exceptions = Vec::new();
        for (at, types) in thrown.chain(calls.iter().map(|call| (&call.at, &call.exceptions))) {
            let site = self.analyses.sites(method).iter().find(|site| site.at == *at);
            let caught = site.map_or(&[][..], |site| &site.caught);
            for ty in types.iter().filter(|ty| !caught.iter().any(|caught| symbols.catches(caught, ty))) {
                exceptions.extend((!exceptions.contains(ty)).then(|| ty.clone()));
            }
        }
        (is_fit && !exceptions.is_empty() && node.field("body").is_some()).then_some(exceptions)
    }

    fn works(&mut self, method: MethodId) -> bool {
        let Some(file) = self.symbols.file_of(self.symbols[method].class) else { return true };
        let (mut works, mut discarded, mut fresh) = (false, HashSet::new(), HashSet::new());
        self.bodies[method.0].walk(&mut |part| {
            let code = match part {
                // Making the exception is part of failing.
                Part::Statement(Statement::Throw(..)) => return false,
                Part::Statement(Statement::Evaluate(value)) => {
                    discarded.extend(call_of(value).map(|call| call.at));
                    return !works;
                }
                Part::Statement(_) => return !works,
                Part::Expr(code) => code,
            };
            match (&code.op, code.operands.as_slice()) {
                (Op::Assign { .. }, [place, value]) => match place.op {
                    Op::Local(local) if is_fresh(value, &fresh) => drop(fresh.insert(local)),
                    Op::Local(local) => drop(fresh.remove(&local)),
                    _ => works |= !place.operands.first().is_some_and(|object| is_fresh(object, &fresh)),
                },
                (Op::Call(call), [_, rest @ ..]) if RUNNERS.contains(&&*call.name) => {
                    for action in rest {
                        let Op::Lambda(lambda) = &action.op else { continue };
                        let results = Part::Statement(&lambda.body).returned().into_iter().filter_map(call_of);
                        discarded.extend(results.map(|call| call.at));
                    }
                    works |= rest.iter().any(|action| !matches!(action.op, Op::Lambda(_)));
                }
                (Op::Call(call), _) if !call.creates && !is_logging(self.symbols, call, code) => {
                    let is_on_fresh = code.call_parts().0.is_some_and(|receiver| is_fresh(receiver, &fresh));
                    let is_scratch = is_on_fresh && self.symbols.is_scratch(&code.operands[0].ty);
                    works |= !is_scratch && self.call_works(file, call, code, discarded.contains(&call.at));
                }
                _ => {}
            }
            !works
        });
        works
    }

    fn call_works(&mut self, file: &SourceFile, call: &Call, code: &Expr, is_discarded: bool) -> bool {
        let symbols = self.symbols;
        if unwraps(call, code) || library_check(symbols, file, call, code).is_some() {
            return false;
        } else if let Some(callee) = self.analyses.sure_callee(symbols, call) {
            return matches!(self.role(callee), Role::Works);
        }
        let starts =
            |verb: &str| call.name.strip_prefix(verb).is_some_and(|rest| !rest.starts_with(char::is_lowercase));
        let is_void = call.method.is_some_and(|method| symbols[method].result == Type::Void);
        !only_reads(symbols, call, code)
            && (is_discarded || is_void || starts("getAnd") || ACTIONS.split_whitespace().any(starts))
    }
}

impl Symbols {
    /// Whether a new object of this type is only memory, in which a check may collect its findings.
    fn is_scratch(&self, ty: &Type) -> bool {
        ["Collection", "Map", "CharSequence", "StringJoiner", "Throwable"].iter().any(|name| self.is_a(ty, name))
    }
}

fn call_of(code: &Expr) -> Option<&Call> {
    if let Op::Call(call) = &code.uncast().op { Some(call) } else { None }
}

/// The local that a value is, or that it is after passing checks.
fn argument_given(value: &Expr, calls: &[FailingCall]) -> Option<usize> {
    let value = value.uncast();
    match &value.op {
        Op::Local(local) => Some(*local),
        Op::Call(call) if calls.iter().any(|own| own.at == call.at && own.kind == TargetKind::Check) => {
            argument_given(value.call_parts().1.first()?, calls)
        }
        _ => None,
    }
}

/// Whether the method itself made the object.
fn is_fresh(object: &Expr, fresh: &HashSet<usize>) -> bool {
    let object = object.uncast();
    match &object.op {
        Op::Local(local) => fresh.contains(local),
        Op::Call(call) if &*call.name == "append" => object.operands.first().is_some_and(|own| is_fresh(own, fresh)),
        Op::Call(call) => call.creates,
        op => matches!(op, Op::Array { .. } | Op::NewArray),
    }
}

fn is_logging(symbols: &Symbols, call: &Call, code: &Expr) -> bool {
    // Lombok's `log` has no declaration in the sources.
    let is_logger = |receiver: &Expr| {
        receiver.ty == Type::Unknown
            || ["Logger", "Log"].iter().any(|end| symbols.simple_name(&receiver.ty).ends_with(end))
    };
    LOG_LEVELS.contains(&&*call.name) && code.call_parts().0.is_some_and(is_logger)
}
