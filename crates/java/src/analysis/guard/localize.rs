//! Rewrites conditions so that they compile at the start of the entry method, and leaves out what is unknown.

use super::calls::{Substitution, exact_summary};
use super::{Analyses, Heap, simplify};
use crate::analysis::code::{Body, Call, Expr, Op, Operator};
use crate::analysis::symbols::{Access, ClassId, FieldId, MethodId, Scope, Symbols, Type};

const MAX_INLINING: usize = 4;

/// The guard's conjuncts. `None` if they turn out to contradict each other.
pub(crate) fn localize(
    symbols: &Symbols,
    analyses: &Analyses,
    (entry, body): (MethodId, &Body),
    conditions: &[Expr],
) -> Option<Vec<Expr>> {
    let localizer = Localizer { symbols, analyses, entry, body, scope: symbols.method_scope(entry) };
    let local: Vec<_> = conditions.iter().map(|condition| localizer.rewrite(condition, 0)).collect();
    simplify(&simplify(&local)?.iter().map(|condition| weaken(condition, true)).collect::<Vec<_>>())
}

/// A term without unknowns that is true at least (`upward`), or at most, where `term` is.
fn weaken(term: &Expr, upward: bool) -> Expr {
    if !term.has_unknown {
        return term.clone();
    }
    match (&term.op, term.operands.as_slice()) {
        (Op::Binary(Operator::And | Operator::Or), _) => term.map(|side| weaken(side, upward)),
        (Op::Not, [operand]) => weaken(operand, !upward).not(),
        (Op::Conditional, [test, yes, no]) => {
            let [yes, no] = [yes, no].map(|side| weaken(side, upward));
            match test.has_unknown {
                true => weaken(test, upward).and(&yes).or(&weaken(&test.not(), upward).and(&no)),
                false => test.choose(&yes, &no),
            }
        }
        (Op::Search, [variable, domain, stops, test]) if !domain.has_unknown => Expr::fold(
            Op::Search,
            vec![variable.clone(), domain.clone(), weaken(stops, !upward), weaken(test, upward)],
            Type::BOOLEAN,
        ),
        _ => Expr::boolean(upward),
    }
}

struct Localizer<'a> {
    symbols: &'a Symbols,
    analyses: &'a Analyses,
    entry: MethodId,
    body: &'a Body,
    scope: Scope<'a>,
}

impl Localizer<'_> {
    fn rewrite(&self, term: &Expr, depth: usize) -> Expr {
        let (symbols, entry) = (self.symbols, &self.symbols[self.entry]);
        let deeper = || term.map(|operand| self.rewrite(operand, depth));
        let local = match &term.op {
            Op::This => entry.needs_receiver().then(|| Expr::leaf(Op::This, symbols.this_type(entry.class))),
            Op::Outer => {
                let mut inner = symbols.enclosing(entry.class).take_while(|&class| Some(class) != term.ty.class());
                let is_around = symbols.enclosing(entry.class).any(|class| Some(class) == term.ty.class());
                (is_around && inner.all(|class| !symbols[class].modifiers.is_static)).then(|| term.clone())
            }
            Op::Field(field, value) if !self.allows(symbols[*field].modifiers.access, symbols[*field].class) => {
                match value {
                    Some(value) if !symbols[*field].is_enum_constant => Some(Expr::literal(value.clone(), &term.ty)),
                    _ => self
                        .getter(*field)
                        .map(|call| Expr::new(Op::Call(call), deeper().operands.clone(), term.ty.clone())),
                }
            }
            Op::Call(call) if !self.can_call(call) => {
                let returns = exact_summary(symbols, self.analyses, call).and_then(|summary| summary.returns.as_ref());
                let inlined = |value| Substitution::new(symbols, self.analyses, &Heap::default(), term).apply(value);
                returns.filter(|_| depth < MAX_INLINING).map(|value| self.rewrite(&inlined(value), depth + 1))
            }
            Op::Cast { implicit: true } if !self.can_name(&term.ty) => Some(self.rewrite(&term.operands[0], depth)),
            Op::Cast { .. } | Op::Array { packed: false } | Op::NewArray | Op::TypeName => {
                self.can_name(&term.ty).then(deeper)
            }
            Op::InstanceOf(ty) if self.is_never(term.operands[0].uncast(), ty) => Some(Expr::boolean(false)),
            Op::InstanceOf(ty) | Op::ClassLiteral(ty) => self.can_name(ty).then(deeper),
            Op::Search => Some(deeper()).filter(|search| !self.captures_assigned(search)),
            _ => Some(deeper()),
        };
        local.unwrap_or_else(|| Expr::unknown(term.fingerprint, term.ty.clone()))
    }

    /// Once arguments have replaced parameters, a test may be one that javac rejects as impossible.
    fn is_never(&self, value: &Expr, ty: &Type) -> bool {
        let symbols = self.symbols;
        let Some((own, wanted)) = value.ty.class().zip(ty.class()) else { return false };
        let is_exact = symbols[own].modifiers.is_final || matches!(&value.op, Op::Call(call) if call.creates);
        let are_classes = !symbols.is_interface(own) && !symbols.is_interface(wanted);
        !symbols[own].has_unknown_ancestor
            && !symbols[wanted].has_unknown_ancestor
            && !symbols.inherits(own, wanted)
            && (is_exact || (are_classes && !symbols.inherits(wanted, own)))
    }

    fn allows(&self, access: Access, owner: ClassId) -> bool {
        let is_inherited = self.symbols.inherits(self.symbols[self.entry].class, owner);
        self.symbols.allows(access, owner, self.scope) && (is_inherited || self.symbols.can_name(owner, self.scope))
    }

    fn can_name(&self, ty: &Type) -> bool {
        let is_hidden = |part: &Type| part.class().is_some_and(|class| !self.symbols.can_name(class, self.scope));
        *ty != Type::Unknown && !ty.erased().any(&mut |part| is_hidden(part))
    }

    /// Whether the entry method may make this call, and outside any `try`.
    fn can_call(&self, call: &Call) -> bool {
        let symbols = self.symbols;
        let is_handled = |thrown: &Type| {
            !symbols.is_checked(thrown) || symbols[self.entry].throws.iter().any(|own| symbols.catches(own, thrown))
        };
        call.method.map(|method| &symbols[method]).is_none_or(|method| {
            self.allows(method.modifiers.access, method.class) && method.throws.iter().all(is_handled)
        })
    }

    fn getter(&self, field: FieldId) -> Option<Call> {
        let symbols = self.symbols;
        let gives_field = |value: &Expr| {
            matches!(value.uncast().op, Op::Field(own, _) if own == field)
                && value.uncast().operands.iter().all(|object| matches!(object.op, Op::This))
        };
        let has_receiver = !symbols[field].modifiers.is_static;
        symbols[symbols[field].class].methods.iter().find_map(|&method| {
            let summary =
                self.analyses.summary(method).filter(|summary| summary.is_pure && summary.throws.is_empty())?;
            let name = symbols[method].name.clone();
            let call = Call {
                name,
                method: Some(method),
                has_receiver,
                is_virtual: has_receiver,
                creates: false,
                at: Default::default(),
            };
            let fits = symbols[method].parameters.is_empty() && symbols[method].needs_receiver() == has_receiver;
            (fits && gives_field(summary.returns.as_ref()?) && self.can_call(&call)).then_some(call)
        })
    }

    /// A lambda cannot use a parameter that the method assigns, nor throw a checked exception.
    fn captures_assigned(&self, search: &Expr) -> bool {
        let mut is_barred = |part: &Expr| match &part.op {
            Op::Local(parameter) => self.body.locals[*parameter].is_assigned,
            Op::Call(call) => call
                .method
                .is_some_and(|method| self.symbols[method].throws.iter().any(|ty| self.symbols.is_checked(ty))),
            _ => false,
        };
        matches!(search.op, Op::Search) && search.operands[2..].iter().any(|lambda| lambda.any(&mut is_barred))
    }
}
