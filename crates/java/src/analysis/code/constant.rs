//! Values that are known without running anything, and Java's arithmetic on them.

use std::cmp::Ordering;
use std::hash::{Hash, Hasher};

use super::Operator;
use crate::analysis::symbols::{FieldId, Name, Primitive};

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Constant {
    Null,
    Boolean(bool),
    /// Of any integral type, `char` included.
    Integer(i64, Primitive),
    Floating(f64, Primitive),
    String(Name),
    Enum(FieldId),
}

impl Hash for Constant {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::mem::discriminant(self).hash(state);
        match self {
            Self::Null => {}
            Self::Boolean(value) => value.hash(state),
            Self::Integer(value, ty) => (value, ty).hash(state),
            Self::Floating(value, ty) => (value.to_bits(), ty).hash(state),
            Self::String(text) => text.hash(state),
            Self::Enum(field) => field.hash(state),
        }
    }
}

impl Constant {
    pub fn int(value: i64) -> Self {
        Self::Integer(value, Primitive::Int)
    }

    /// What a field of this type holds before it is assigned.
    pub fn default_of(ty: Option<Primitive>) -> Self {
        ty.map_or(Self::Null, |ty| Self::int(0).cast(ty).unwrap_or(Self::Boolean(false)))
    }

    pub fn primitive(&self) -> Option<Primitive> {
        match self {
            Self::Boolean(_) => Some(Primitive::Boolean),
            Self::Integer(_, ty) | Self::Floating(_, ty) => Some(*ty),
            _ => None,
        }
    }

    /// The value of a literal, given the kind of its syntax node.
    pub fn parse(kind: &str, text: &str) -> Option<Self> {
        let digits = || text.replace('_', "").to_lowercase();
        let integer = |prefix: usize, radix| {
            let value = u64::from_str_radix(digits()[prefix..].trim_end_matches('l'), radix).ok()? as i64;
            Self::Integer(value, Primitive::Long).cast(if text.ends_with(['l', 'L']) {
                Primitive::Long
            } else {
                Primitive::Int
            })
        };
        match kind {
            "null_literal" => Some(Self::Null),
            "true" | "false" => Some(Self::Boolean(kind == "true")),
            "decimal_integer_literal" => integer(0, 10),
            "octal_integer_literal" => integer(0, 8),
            "hex_integer_literal" => integer(2, 16),
            "binary_integer_literal" => integer(2, 2),
            "decimal_floating_point_literal" => {
                let ty = if text.ends_with(['f', 'F']) { Primitive::Float } else { Primitive::Double };
                Self::Floating(digits().trim_end_matches(['f', 'd']).parse().ok()?, Primitive::Double).cast(ty)
            }
            "character_literal" => {
                Some(Self::Integer((*unescape(&text[1..text.len() - 1])?.first()?).into(), Primitive::Char))
            }
            "string_literal" => {
                let content = text
                    .strip_prefix("\"\"\"")
                    .map_or_else(|| text.get(1..text.len() - 1).map(str::to_owned), text_block)?;
                Some(Self::String(String::from_utf16(&unescape(&content)?).ok()?.into()))
            }
            _ => None,
        }
    }

    /// A constant of a JDK wrapper class, such as `Integer.MAX_VALUE`.
    pub fn of_wrapper(ty: Primitive, field: &str) -> Option<Self> {
        use Primitive::*;
        let bits = [0, 8, 16, 16, 32, 64, 32, 64][ty as usize];
        Some(match (field, ty) {
            ("TRUE" | "FALSE", _) => Self::Boolean(field == "TRUE"),
            ("SIZE", _) => Self::int(bits),
            ("BYTES", _) => Self::int(bits / 8),
            ("NaN", _) => Self::Floating(f64::NAN, ty),
            ("POSITIVE_INFINITY", _) => Self::Floating(f64::INFINITY, ty),
            ("NEGATIVE_INFINITY", _) => Self::Floating(f64::NEG_INFINITY, ty),
            ("MAX_VALUE", Float) => Self::Floating(f32::MAX.into(), ty),
            ("MAX_VALUE", Double) => Self::Floating(f64::MAX, ty),
            ("MAX_VALUE", Char) => Self::Integer(0xffff, ty),
            ("MAX_VALUE", _) => Self::Integer(i64::MAX >> (64 - bits), ty),
            ("MIN_VALUE", Byte | Short | Int | Long) => Self::Integer(i64::MIN >> (64 - bits), ty),
            _ => return None,
        })
    }

    pub fn cast(&self, to: Primitive) -> Option<Self> {
        use Primitive::*;
        let (integer, floating) = match *self {
            Self::Boolean(_) if to == Boolean => return Some(self.clone()),
            Self::Integer(value, _) => (value, value as f64),
            Self::Floating(value, _) => (if to == Long { value as i64 } else { (value as i32).into() }, value),
            _ => return None,
        };
        Some(match to {
            Boolean => return None,
            Byte => Self::Integer((integer as i8).into(), to),
            Short => Self::Integer((integer as i16).into(), to),
            Char => Self::Integer((integer as u16).into(), to),
            Int => Self::Integer((integer as i32).into(), to),
            Long => Self::Integer(integer, to),
            Float => Self::Floating((floating as f32).into(), to),
            Double => Self::Floating(floating, to),
        })
    }

    /// `None` where Java would throw, or where the result depends on identity.
    pub fn binary(&self, operator: Operator, other: &Self) -> Option<Self> {
        use Operator::*;
        let truth = |value| Some(Self::Boolean(value));
        match (self, operator, other) {
            (Self::String(_), Add, _) | (_, Add, Self::String(_)) => {
                Some(Self::String((self.text()? + &other.text()?).into()))
            }
            (Self::Boolean(a), And | BitAnd, Self::Boolean(b)) => truth(a & b),
            (Self::Boolean(a), Or | BitOr, Self::Boolean(b)) => truth(a | b),
            (Self::Boolean(a), Xor, Self::Boolean(b)) => truth(a ^ b),
            (Self::Integer(..) | Self::Floating(..), _, Self::Integer(..) | Self::Floating(..)) => {
                self.arithmetic(operator, other)
            }
            (_, Equal | NotEqual, _) => truth((self == other) == (operator == Equal)),
            _ => None,
        }
    }

    fn arithmetic(&self, operator: Operator, other: &Self) -> Option<Self> {
        use Operator::*;
        let ty = operator.promoted(self.primitive()?, other.primitive()?);
        let compare = |order: Option<Ordering>| {
            Some(Self::Boolean(match operator {
                Equal | NotEqual => (order == Some(Ordering::Equal)) == (operator == Equal),
                Less => order?.is_lt(),
                LessOrEqual => order?.is_le(),
                Greater => order?.is_gt(),
                _ => order?.is_ge(),
            }))
        };
        match (self.cast(ty)?, other.cast(ty)?) {
            (Self::Integer(a, _), Self::Integer(b, _)) => {
                let (distance, mask) =
                    if ty == Primitive::Long { (b & 63, u64::MAX) } else { (b & 31, u32::MAX.into()) };
                let value = match operator {
                    Add => a.wrapping_add(b),
                    Subtract => a.wrapping_sub(b),
                    Multiply => a.wrapping_mul(b),
                    Divide | Remainder if b == 0 => return None,
                    Divide => a.wrapping_div(b),
                    Remainder => a.wrapping_rem(b),
                    BitAnd => a & b,
                    BitOr => a | b,
                    Xor => a ^ b,
                    ShiftLeft => a << distance,
                    ShiftRight => a >> distance,
                    ShiftRightUnsigned => ((a as u64 & mask) >> distance) as i64,
                    _ => return compare(Some(a.cmp(&b))),
                };
                Self::Integer(value, ty).cast(ty)
            }
            (Self::Floating(a, _), Self::Floating(b, _)) => {
                let value = match operator {
                    Add => a + b,
                    Subtract => a - b,
                    Multiply => a * b,
                    Divide => a / b,
                    Remainder => a % b,
                    _ => return compare(a.partial_cmp(&b)).or(Some(Self::Boolean(false))),
                };
                Self::Floating(value, ty).cast(ty)
            }
            _ => None,
        }
    }

    /// What string concatenation makes of it, where that is simple to say.
    pub fn text(&self) -> Option<String> {
        match self {
            Self::Null => Some("null".into()),
            Self::Boolean(value) => Some(value.to_string()),
            Self::Integer(unit, Primitive::Char) => char::from_u32(*unit as u32).map(String::from),
            Self::Integer(value, _) => Some(value.to_string()),
            Self::String(text) if text.len() < 1 << 16 => Some(text.to_string()),
            _ => None,
        }
    }
}

/// The content of a text block, given what follows its opening quotes (JLS 3.10.6).
fn text_block(text: &str) -> Option<String> {
    let lines: Vec<_> = text.strip_suffix("\"\"\"")?.split('\n').skip(1).collect();
    let significant = lines.iter().enumerate().filter(|(at, line)| !line.trim().is_empty() || at + 1 == lines.len());
    let margin = significant.map(|(_, line)| line.len() - line.trim_start().len()).min()?;
    Some(lines.iter().map(|line| line.get(margin..).unwrap_or("").trim_end()).collect::<Vec<_>>().join("\n"))
}

fn unescape(text: &str) -> Option<Vec<u16>> {
    let (mut units, mut rest) = (Vec::new(), text);
    while let Some((plain, escape)) = rest.split_once('\\') {
        units.extend(plain.encode_utf16());
        let longest_octal = if escape.starts_with(['0', '1', '2', '3']) { 3 } else { 2 };
        let octal = escape.bytes().take(longest_octal).take_while(|digit| (b'0'..=b'7').contains(digit)).count();
        if escape.starts_with('u') {
            let digits;
            (digits, rest) = escape.trim_start_matches('u').split_at_checked(4)?;
            units.push(u16::from_str_radix(digits, 16).ok()?);
        } else if octal > 0 {
            units.push(u16::from_str_radix(&escape[..octal], 8).ok()?);
            rest = &escape[octal..];
        } else {
            let letter;
            (letter, rest) = escape.split_at_checked(1)?;
            let meaning = "btnfrs".find(letter).map_or(letter, |at| &"\u{8}\t\n\u{c}\r "[at..=at]);
            units.extend(meaning.encode_utf16().filter(|_| letter != "\n"));
        }
    }
    units.extend(rest.encode_utf16());
    Some(units)
}
