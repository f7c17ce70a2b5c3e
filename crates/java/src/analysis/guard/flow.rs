//! Runs the statements of one method on symbols.

use super::state::{State, join, join_states, owners};
use super::{Analyses, Analysis, Site, Summary};
use crate::analysis::code::{Body, Call, Catch, Expr, LocalId, Op, Statement, Switch, Try};
use crate::analysis::symbols::{MethodId, Name, Symbols, Type};
use crate::analysis::syntax::Position;

pub(super) enum Jump {
    Return,
    Break(Option<Name>),
    Continue(Option<Name>),
    Yield,
    Throw(Type),
}

/// A path that has left its statement, and is waiting for the one that takes it.
pub(super) struct Exit {
    pub jump: Jump,
    pub state: State,
    pub value: Option<Expr>,
}

pub(super) struct Flow<'a> {
    pub symbols: &'a Symbols,
    pub analyses: &'a Analyses,
    pub body: &'a Body,
    pub state: State,
    pub exits: Vec<Exit>,
    pub sites: Vec<Site>,
    /// A loop's body is being run only to see what it changes.
    pub is_dry_run: bool,
    /// How many calls of code that we cannot see have been passed.
    pub blind_calls: usize,
    pub method: MethodId,
    caught: Vec<Type>,
    unknowns: usize,
}

pub(super) fn analyse(symbols: &Symbols, analyses: &Analyses, method: MethodId, body: &Body) -> Analysis {
    let parameters = symbols[method].parameters.iter().enumerate();
    let locals =
        parameters.map(|(index, parameter)| Some(Expr::leaf(Op::Local(index), parameter.ty.clone()))).collect();
    let mut flow = Flow {
        symbols,
        analyses,
        body,
        state: State { is_live: true, locals, ..State::default() },
        exits: Vec::new(),
        sites: Vec::new(),
        is_dry_run: false,
        blind_calls: 0,
        method,
        caught: Vec::new(),
        unknowns: 0,
    };
    body.statements.iter().for_each(|statement| flow.run(statement));
    let returns = flow.arrive(0, |jump| matches!(jump, Jump::Return));
    let mut throws: Vec<(Type, Expr)> = Vec::new();
    for exit in &flow.exits {
        let (Jump::Throw(ty), when) = (&exit.jump, exit.state.reach_since(0)) else { continue };
        match throws.iter_mut().find(|(own, _)| own == ty) {
            Some((_, earlier)) => *earlier = earlier.or(&when),
            None => throws.push((ty.clone(), when)),
        }
    }
    let completes = if flow.exits.is_empty() {
        Expr::boolean(true)
    } else {
        flow.state.reach_since(0).and(&Expr::boolean(flow.state.is_live))
    };
    let mut effects = flow.state.heap;
    let is_fresh = |changed: &Expr| {
        owners(changed).last().is_some_and(|root| match &root.op {
            Op::Call(call) => call.creates,
            op => matches!(op, Op::Array { .. } | Op::NewArray | Op::Unknown(_)),
        })
    };
    let is_pure = effects.written.iter().map(|(place, _)| place).chain(&effects.disturbed).all(is_fresh);
    effects.shed();
    Analysis {
        summary: Summary { completes, throws, returns, effects, is_pure, may_fail: flow.blind_calls > 0 },
        sites: flow.sites,
    }
}

impl Flow<'_> {
    pub fn unknown(&mut self, ty: &Type) -> Expr {
        self.unknowns += 1;
        Expr::unknown((self.method, self.unknowns), ty.clone())
    }

    pub fn forget(&mut self, locals: &[LocalId]) {
        for &local in locals {
            let value = self.unknown(&self.body.locals[local].ty);
            self.state.set(local, value);
        }
    }

    /// Goes on where `test` holds, and gives the state where it does not.
    pub fn split(&mut self, test: &Expr) -> State {
        // A dry run must see every branch that a later iteration might take.
        let test = if self.is_dry_run { self.unknown(&Type::BOOLEAN) } else { test.clone() };
        let mut otherwise = self.state.clone();
        otherwise.assume(&test.not());
        self.state.assume(&test);
        otherwise
    }

    pub fn record(&mut self, at: Position, call: Option<(Call, Vec<Expr>)>) {
        if self.state.is_live && !self.is_dry_run {
            let (reach, heap) = (self.state.reach.clone(), self.state.heap.clone());
            self.sites.push(Site { at, call, caught: self.caught.clone(), reach, loops: Vec::new(), heap });
        }
    }

    pub fn leave(&mut self, jump: Jump, value: Option<Expr>) {
        let state = std::mem::take(&mut self.state);
        if state.is_live {
            self.exits.push(Exit { jump, state, value });
        }
    }

    /// Joins the present path with the chosen exits from number `mark` on, and gives their value.
    pub fn arrive(&mut self, mark: usize, takes: impl Fn(&Jump) -> bool) -> Option<Expr> {
        let taken = self.exits.extract_if(mark.., |exit| takes(&exit.jump)).map(|exit| (exit.state, exit.value));
        let value;
        (self.state, value) = join(taken.chain([(std::mem::take(&mut self.state), None)]));
        value
    }

    pub fn run(&mut self, statement: &Statement) {
        if !self.state.is_live {
            return;
        }
        match statement {
            Statement::Evaluate(expression) => drop(self.value(expression)),
            Statement::Block(statements) => statements.iter().for_each(|statement| self.run(statement)),
            Statement::If(test, yes, no) => {
                let test = self.value(test);
                let otherwise = self.split(&test);
                self.run(yes);
                let after_yes = std::mem::replace(&mut self.state, otherwise);
                self.run(no);
                self.state = join_states([after_yes, std::mem::take(&mut self.state)]);
            }
            Statement::Loop(repetition) => self.repeat(repetition),
            Statement::Switch(switch) => drop(self.switch(switch, false)),
            Statement::Try(attempt) => self.attempt(attempt),
            Statement::Labelled(label, inner) => {
                let mark = self.exits.len();
                self.run(inner);
                self.arrive(mark, |jump| matches!(jump, Jump::Break(Some(own)) if own == label));
            }
            Statement::Break(label) => self.leave(Jump::Break(label.clone()), None),
            Statement::Continue(label) => self.leave(Jump::Continue(label.clone()), None),
            Statement::Return(value) => {
                let value = value.as_ref().map(|value| self.stored_value(value));
                self.leave(Jump::Return, value);
            }
            Statement::Yield(value) => {
                let value = self.value(value);
                self.leave(Jump::Yield, Some(value));
            }
            Statement::Throw(thrown, at) => {
                // Building the message is no part of the way here, whatever it calls.
                let (before, blind_calls, mark) = (self.state.clone(), self.blind_calls, self.exits.len());
                self.value(thrown);
                self.exits.truncate(mark);
                (self.state, self.blind_calls) = (before, blind_calls);
                self.record(*at, None);
                self.leave(Jump::Throw(thrown.ty.erased()), None);
            }
        }
    }

    pub fn switch(&mut self, switch: &Switch, gives_value: bool) -> Option<Expr> {
        let (selector, mark) = (self.value(&switch.selector), self.exits.len());
        let mut entries = Vec::new();
        for case in &switch.cases {
            entries.push(case.test.as_ref().map(|test| {
                let test = self.value(test);
                let otherwise = self.split(&test);
                std::mem::replace(&mut self.state, otherwise)
            }));
        }
        let mut unmatched = std::mem::take(&mut self.state);
        for (case, entry) in switch.cases.iter().zip(entries) {
            let entry = entry.unwrap_or_else(|| {
                if switch.rejects_null && matches!(case.body.last(), Statement::Throw(..)) {
                    unmatched.assume(&selector.not_null());
                }
                std::mem::take(&mut unmatched)
            });
            self.state = join_states([std::mem::take(&mut self.state), entry]);
            self.run(&case.body);
        }
        self.leave(Jump::Break(None), None);
        self.state = unmatched;
        self.arrive(mark, |jump| matches!(jump, Jump::Break(None)) || (gives_value && matches!(jump, Jump::Yield)))
    }

    fn attempt(&mut self, attempt: &Try) {
        let (before, mark, blind_calls) = (self.state.clone(), self.exits.len(), self.blind_calls);
        let depth = self.caught.len();
        self.caught
            .extend(attempt.catches.iter().filter(|catch| !catch.rethrows()).flat_map(|catch| catch.types.clone()));
        self.run(&attempt.body);
        self.caught.truncate(depth);
        let is_blind = self.blind_calls > blind_calls;
        let after_body = self.state.heap.clone();
        let mut ends = vec![std::mem::take(&mut self.state)];
        let mut entries = Vec::new();
        for catch in &attempt.catches {
            let symbols = self.symbols;
            let is_caught = |exit: &mut Exit| matches!(&exit.jump, Jump::Throw(ty) if catch.types.iter().any(|own| symbols.catches(own, ty)));
            let mut ways: Vec<_> = self.exits.extract_if(mark.., is_caught).map(|exit| exit.state).collect();
            if ways.is_empty() || self.may_catch_unseen(catch, is_blind) {
                // Something unseen may throw anywhere in the body, and then nothing else in it happens.
                let unseen = self.unknown(&Type::BOOLEAN);
                let others = ways
                    .iter_mut()
                    .chain(&mut ends)
                    .chain(&mut entries)
                    .chain(self.exits[mark..].iter_mut().map(|exit| &mut exit.state));
                others
                    .filter(|state| state.is_live)
                    .for_each(|state| state.reach.insert(before.reach.len().min(state.reach.len()), unseen.not()));
                self.state = before.clone();
                self.state.assume(&unseen);
                self.forget(&attempt.assigned);
                self.forget_changes(&after_body);
                ways.push(std::mem::take(&mut self.state));
            }
            entries.push(join_states(ways));
        }
        for (catch, entry) in attempt.catches.iter().zip(entries) {
            self.state = entry;
            self.forget(&[catch.variable]);
            self.run(&catch.body);
            ends.push(std::mem::take(&mut self.state));
        }
        self.state = join_states(ends);
        if let Some(finally) = &attempt.finally {
            self.finally(finally, &attempt.assigned, before, mark);
        }
    }

    /// Whether the JVM, or code that we cannot see, may throw what `catch` takes.
    fn may_catch_unseen(&self, catch: &Catch, is_blind: bool) -> bool {
        const FROM_THE_JVM: [&str; 6] = [
            "NullPointerException",
            "ArithmeticException",
            "ArrayIndexOutOfBoundsException",
            "StringIndexOutOfBoundsException",
            "ClassCastException",
            "NoSuchElementException",
        ];
        catch
            .types
            .iter()
            .any(|ty| is_blind || FROM_THE_JVM.iter().any(|name| self.symbols.catches(ty, &self.symbols.jdk(name))))
    }

    /// The block is run once, from a state that covers every way into it.
    fn finally(&mut self, block: &Statement, assigned: &[LocalId], before: State, mark: usize) {
        let mut normal = std::mem::replace(&mut self.state, before);
        self.forget(assigned);
        self.forget_changes(&normal.heap);
        let (entry, own_exits) = (self.state.clone(), self.exits.len());
        self.run(block);
        let after = std::mem::take(&mut self.state);
        let passes = after.reach_since(entry.reach.len()).and(&Expr::boolean(after.is_live));
        for state in self.exits[mark..own_exits].iter_mut().map(|exit| &mut exit.state).chain([&mut normal]) {
            state.assume(&passes);
            let changed =
                after.locals.iter().enumerate().filter(|&(local, value)| entry.locals.get(local) != Some(value));
            changed
                .filter_map(|(local, value)| Some((local, value.clone()?)))
                .for_each(|(local, value)| state.set(local, value));
            let written = after.heap.written.iter().filter(|&write| !entry.heap.written.contains(write));
            written.for_each(|(place, value)| state.heap.write(place.clone(), value.clone()));
            after.heap.disturbed.iter().for_each(|object| state.heap.disturb(object));
        }
        self.state = normal;
    }

    /// Makes unknown whatever differs in `later`.
    pub fn forget_changes(&mut self, later: &super::Heap) {
        for write in &later.written {
            if !self.state.heap.written.contains(write) {
                let value = self.unknown(&write.0.ty);
                self.state.heap.write(write.0.clone(), value);
            }
        }
        for object in &later.disturbed {
            if !self.state.heap.disturbed.contains(object) {
                self.state.heap.scramble(object, self.symbols);
            }
        }
    }
}
