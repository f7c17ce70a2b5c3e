//! The last condition before a throw, in words.

use super::{Behaviour, after_word, capitalised, is};
use crate::Project;
use crate::analysis::code::{Constant, Expr, Op, Operator};
use crate::analysis::symbols::{MethodId, Primitive};
use crate::generate::solver::solution::conditions;

/// Of a longer chain of getters, only the last is named.
const MAX_NOUN_WORDS: usize = 4;

pub(super) fn of_guard(project: &Project, throw: usize) -> Option<Behaviour> {
    let (method, conditions) = conditions(project, throw)?;
    let last = conditions.last()?;
    let syntax = &project.symbols[project.throws[throw].file].syntax;
    let block = project.statement(throw).parent()?;
    let around = if block.kind() == "block" { block.parent()? } else { block };
    // Of several tests in one `if`, the last is the point only if the others just make it safe.
    let is_safeguard = |test: &str| test.trim_end().ends_with("!= null");
    let is_the_point = match around.kind() {
        "if_statement" => syntax.field_text(around, "condition").rsplit("&&").skip(1).all(is_safeguard),
        "method_declaration" => conditions.len() == 1 || last.any(&mut |part| matches!(part.op, Op::InstanceOf(_))),
        _ => false,
    };
    Phrases { project, method }.condition(last).filter(|_| is_the_point)
}

/// Puts the terms of one method into words.
struct Phrases<'a> {
    project: &'a Project,
    method: MethodId,
}

impl Phrases<'_> {
    fn condition(&self, condition: &Expr) -> Option<Behaviour> {
        let (holds, term) =
            if matches!(condition.op, Op::Not) { (false, &condition.operands[0]) } else { (true, condition) };
        let not = if holds { "" } else { "Not" };
        Some(Behaviour::when(match &term.op {
            Op::InstanceOf(ty) => {
                let class = capitalised(&self.project.symbols.simple_name(ty).replace("[]", "Array"));
                let phrase = format!("Rejects{}{class}", if holds { "" } else { "Non" });
                return Some(Behaviour::new(phrase, format!("ValueIs{not}{class}")));
            }
            Op::Binary(operator) if holds => self.comparison(*operator, &term.operands[0], &term.operands[1])?,
            Op::Field(..) | Op::Local(_) => {
                let flag = self.noun(term)?;
                format!("{not}{}", after_word(&flag, "Is").unwrap_or(&flag))
            }
            Op::Call(call) => {
                let (receiver, arguments) = term.call_parts();
                let subject =
                    match (receiver.filter(|receiver| !matches!(receiver.op, Op::This | Op::Outer)), arguments) {
                        (None, []) => String::new(),
                        (Some(subject), []) | (None, [subject]) if subject.constant().is_none() => {
                            self.noun(subject)?
                        }
                        _ => return None,
                    };
                match (after_word(&call.name, "is"), after_word(&call.name, "has")) {
                    (Some(quality), _) if subject.is_empty() => format!("{not}{quality}"),
                    (Some(quality), _) => format!("{}{not}{quality}", is(&subject)),
                    (_, Some(thing)) => format!("ThereIs{}{thing}", if holds { "" } else { "No" }),
                    _ => return None,
                }
            }
            _ => return None,
        }))
    }

    fn comparison(&self, operator: Operator, left: &Expr, right: &Expr) -> Option<String> {
        let is_zero = matches!(right.op, Op::Literal(Constant::Integer(0, _)));
        let noun = self.noun(left)?;
        let whole = noun.strip_suffix("Size").or(noun.strip_suffix("Length")).filter(|_| !left.operands.is_empty());
        let whole = whole.filter(|own| !own.is_empty() && !matches!(left.op, Op::Field(..)));
        let relation = match operator {
            Operator::Less if is_zero => return Some(noun + "IsNegative"),
            Operator::LessOrEqual if is_zero => return Some(noun + "IsNotPositive"),
            Operator::Equal if is_zero && whole.is_some() => return Some(is(whole?) + "Empty"),
            Operator::Equal if matches!(right.op, Op::Literal(Constant::Null)) => return Some(is(&noun) + "Null"),
            Operator::NotEqual if matches!(right.op, Op::Literal(Constant::Null)) => return Some(is(&noun) + "Set"),
            Operator::Equal => "Is",
            Operator::NotEqual => "IsNot",
            Operator::Less => "IsBelow",
            Operator::LessOrEqual => "IsAtMost",
            Operator::Greater => "Exceeds",
            Operator::GreaterOrEqual => "Reaches",
            _ => return None,
        };
        let object = match &right.op {
            Op::Literal(Constant::Integer(0, _)) => "Zero".to_owned(),
            Op::Literal(Constant::Integer(value @ 1.., ty)) if *ty != Primitive::Char => value.to_string(),
            _ => self.noun(right)?,
        };
        Some(format!("{noun}{relation}{object}"))
    }

    fn noun(&self, term: &Expr) -> Option<String> {
        let symbols = &self.project.symbols;
        let of = |owner: Option<&Expr>, part: &str| match owner
            .filter(|owner| !matches!(owner.op, Op::This | Op::Outer))
        {
            Some(owner) => {
                let whole = self.noun(owner)? + &capitalised(part);
                Some(if whole.matches(char::is_uppercase).count() > MAX_NOUN_WORDS { capitalised(part) } else { whole })
            }
            None => Some(capitalised(part)),
        };
        match &term.op {
            Op::Local(local) => Some(capitalised(&self.project.bodies[self.method.0].locals.get(*local)?.name)),
            Op::Field(field, _) if symbols[*field].modifiers.is_static => {
                of(None, &symbols[*field].name.to_lowercase())
            }
            Op::Field(field, _) => of(None, &symbols[*field].name),
            Op::Member(member) => of(term.operands.first(), member),
            Op::Cast { .. } => self.noun(&term.operands[0]),
            Op::Call(call) if !call.creates && term.call_parts().1.is_empty() => {
                of(term.call_parts().0, after_word(&call.name, "get").unwrap_or(&call.name))
            }
            _ => None,
        }
    }
}
