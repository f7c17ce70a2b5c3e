//! When a library's check fails, and when an `Optional` is empty, as terms.

use super::flow::{Flow, Jump};
use crate::analysis::checks::{Check, Failure, thrown_if_absent};
use crate::analysis::code::{Call, Constant, Expr, Op, Operator};
use crate::analysis::symbols::Type;

impl Flow<'_> {
    /// `made` is the call, with terms for operands.
    pub fn check(&mut self, check: &Check, call: &Call, made: &Expr) -> Expr {
        let arguments = made.call_parts().1;
        let subject = &arguments.get(check.subject).map_or_else(|| self.unknown(&made.ty), |own| own.uncast().clone());
        let fails = self.failure(check.failure, subject, arguments).unwrap_or_else(|| self.unknown(&Type::BOOLEAN));
        self.fail_if(&fails, call, &check.exceptions);
        let is_given_back =
            check.failure != Failure::Other && (made.ty == Type::Unknown || made.ty.erased() == subject.ty.erased());
        if is_given_back || check.failure == Failure::Null { subject.clone() } else { self.unknown(&made.ty) }
    }

    /// `optional.orElseThrow(…)`
    pub fn unwrap(&mut self, call: &Call, code: &Expr) -> Expr {
        let optional = self.value(&code.operands[0]);
        let supplier = code.operands.get(1);
        supplier.iter().for_each(|supplier| drop(self.stored_value(supplier)));
        let wrapped = match (&optional.op, optional.call_parts().1) {
            (Op::Call(maker), [value]) if &*maker.name == "ofNullable" => Some(value.uncast().clone()),
            _ => None,
        };
        let is_optional =
            call.method.is_some_and(|method| self.symbols[self.symbols[method].class].name.contains("Optional"))
                || call.method.is_none() && &*call.name == "orElseThrow";
        let is_absent = match &wrapped {
            Some(value) => value.not_null().not(),
            None if is_optional => self.ask(&optional, "isPresent", Type::BOOLEAN).not(),
            None => self.unknown(&Type::BOOLEAN),
        };
        if let Some(Op::Lambda(lambda)) = supplier.map(|supplier| &supplier.op) {
            let (before, mark) = (self.state.clone(), self.exits.len());
            self.state.assume(&is_absent);
            self.forget(&lambda.parameters);
            self.run(&lambda.body);
            self.arrive(mark, |jump| matches!(jump, Jump::Return));
            self.state = before;
        }
        self.fail_if(&is_absent, call, &thrown_if_absent(self.symbols, call, code));
        wrapped.unwrap_or_else(|| match &*self.symbols.simple_name(&optional.ty) {
            "Optional" => self.ask(&optional, "get", code.ty.clone()),
            _ => self.unknown(&code.ty),
        })
    }

    /// The call gets a site, as a throw does.
    fn fail_if(&mut self, fails: &Expr, call: &Call, exceptions: &[Type]) {
        let before = self.state.clone();
        self.state.assume(fails);
        self.record(call.at, None);
        exceptions.iter().take(1).for_each(|exception| self.leave(Jump::Throw(exception.clone()), None));
        self.state = before;
        if !self.is_dry_run {
            self.state.assume(&fails.not());
        }
    }

    fn failure(&mut self, failure: Failure, subject: &Expr, arguments: &[Expr]) -> Option<Expr> {
        use Operator::*;
        let is_null = subject.not_null().not();
        let is_text = self.symbols.jdk_name(&subject.ty) == Some("String");
        let against = |operator, index: usize| {
            let limit = arguments.get(index).filter(|limit| self.symbols.unboxed(&limit.ty).is_some())?;
            Some(subject.compare(operator, limit))
        };
        Some(match failure {
            Failure::Null => is_null,
            Failure::NotNull => subject.not_null(),
            Failure::False => subject.not(),
            Failure::True => subject.clone(),
            Failure::Index => subject.compare(Less, &Expr::int(0)).or(&against(GreaterOrEqual, 1)?),
            Failure::Position => subject.compare(Less, &Expr::int(0)).or(&against(Greater, 1)?),
            Failure::Outside => against(Less, 0)?.or(&against(Greater, 1)?),
            Failure::NotInside => against(LessOrEqual, 0)?.or(&against(GreaterOrEqual, 1)?),
            Failure::NotInstance => match &arguments[0].uncast().op {
                Op::ClassLiteral(ty) => {
                    Expr::fold(Op::InstanceOf(ty.clone()), vec![subject.clone()], Type::BOOLEAN).not()
                }
                _ => return None,
            },
            Failure::Empty if subject.ty.element().is_some() => {
                let length = Expr::fold(Op::Member("length".into()), vec![subject.clone()], Type::INT);
                is_null.or(&length.compare(Equal, &Expr::int(0)))
            }
            Failure::Empty | Failure::Blank if matches!(subject.constant(), Some(Constant::String(_))) => {
                let text = subject.constant()?.text()?;
                Expr::boolean(if failure == Failure::Blank { text.trim() } else { &text }.is_empty())
            }
            Failure::Empty
                if is_text || ["Collection", "Map"].iter().any(|name| self.symbols.is_a(&subject.ty, name)) =>
            {
                is_null.or(&self.ask(subject, "isEmpty", Type::BOOLEAN))
            }
            Failure::Blank if is_text => {
                let trimmed = self.ask(subject, "trim", subject.ty.clone());
                is_null.or(&self.ask(&trimmed, "isEmpty", Type::BOOLEAN))
            }
            Failure::Empty | Failure::Blank | Failure::NullElement => is_null.or(&self.unknown(&Type::BOOLEAN)),
            Failure::Always => Expr::boolean(true),
            Failure::Other => return None,
        })
    }

    /// What a method without parameters says of an object now.
    fn ask(&mut self, object: &Expr, name: &str, result: Type) -> Expr {
        let symbols = self.symbols;
        if self.state.heap.touches(object) {
            return self.unknown(&result);
        }
        let overloads = object.ty.class().map(|class| symbols.overloads(class, name)).unwrap_or_default();
        let method = overloads.into_iter().find(|&method| symbols[method].parameters.is_empty());
        let call = Call {
            name: name.into(),
            method,
            has_receiver: true,
            is_virtual: true,
            creates: false,
            at: Default::default(),
        };
        Expr::new(Op::Call(call), vec![object.clone()], result)
    }
}
