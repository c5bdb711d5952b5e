//! `$((...))`: whole numbers, with C's operators.

use std::iter::repeat;

use super::Shell;
use crate::import::{Word, name_length};

const MAX_DEPTH: usize = 32;
/// The operators, from those that bind most loosely.
const LEVELS: [&str; 11] = ["||", "&&", "|", "^", "&", "== !=", "<= >= < >", "<< >>", "+ -", "* / %", "**"];

impl Shell<'_, '_> {
    /// The number, from the lines of all that went into it. `None` if any part is unknown or not understood.
    pub(super) fn calculate(&mut self, expression: &Word) -> Option<Word> {
        let text = expression.trim();
        let (name, rest) = match text.strip_prefix("++").or(text.strip_prefix("--")) {
            Some(name) => (name.trim(), &text[..2]),
            None => (&text[..name_length(text)], text[name_length(text)..].trim()),
        };
        let assigned = match rest.split_once('=') {
            _ if rest == "++" || rest == "--" => format!("{name} {} 1", &rest[..1]),
            Some(("", value)) if !value.starts_with('=') => value.into(),
            Some((operator @ ("+" | "-" | "*" | "/"), value)) => format!("{name} {operator} ({value})"),
            _ => return self.evaluate(expression),
        };
        let value = self.evaluate(&expression.with_text(assigned));
        self.set(name, value.clone().unwrap_or_else(|| uncalculated(expression)));
        value
    }

    fn evaluate(&mut self, expression: &Word) -> Option<Word> {
        let mut sum = Sum { shell: self, rest: expression, sources: expression.with_text(""), depth: 0 };
        let number = sum.choice().filter(|_| sum.rest.trim().is_empty())?;
        Some(sum.sources.with_text(number.to_string()))
    }
}

/// Stands for a result that is not known, and keeps the cause if one of its terms had one.
pub fn uncalculated(expression: &Word) -> Word {
    use crate::import::unknown::{Unknown, shown};
    expression.with_text(Unknown::Output(format!("$(({}))", shown(expression))).to_text())
}

struct Sum<'s, 'r, 'f> {
    shell: &'s mut Shell<'r, 'f>,
    rest: &'s str,
    sources: Word,
    depth: usize,
}

impl Sum<'_, '_, '_> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn choice(&mut self) -> Option<i64> {
        let condition = self.binary(1)?;
        if !self.eat("?") {
            return Some(condition);
        }
        let (chosen, other) = (self.binary(1).filter(|_| self.eat(":"))?, self.deeper(Self::choice)?);
        Some(if condition != 0 { chosen } else { other })
    }

    fn deeper(&mut self, read: impl FnOnce(&mut Self) -> Option<i64>) -> Option<i64> {
        self.depth += 1;
        let number = if self.depth < MAX_DEPTH { read(self) } else { None };
        self.depth -= 1;
        number
    }

    fn binary(&mut self, loosest: u8) -> Option<i64> {
        let mut left = self.deeper(Self::term)?;
        loop {
            let all =
                LEVELS.into_iter().zip(1..).flat_map(|(level, tightness)| level.split(' ').zip(repeat(tightness)));
            let next = all.filter(|(operator, _)| self.rest.trim_start().starts_with(operator));
            let next = next.max_by_key(|(operator, _)| operator.len());
            let Some((operator, tightness)) = next.filter(|(_, tightness)| *tightness >= loosest) else {
                return Some(left);
            };
            self.eat(operator);
            left = apply(operator, left, self.binary(tightness + 1)?)?;
        }
    }

    fn term(&mut self) -> Option<i64> {
        if self.eat("(") {
            return self.choice().filter(|_| self.eat(")"));
        } else if let Some(sign) = ["-", "+"].into_iter().find(|sign| self.eat(sign)) {
            return apply(sign, 0, self.deeper(Self::term)?);
        } else if self.eat("!") {
            return apply("==", 0, self.deeper(Self::term)?);
        }
        let rest = self.rest.trim_start();
        let (token, after) =
            rest.split_at(rest.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(rest.len()));
        self.rest = after;
        if name_length(token) == 0 {
            return number(token);
        }
        let value = self.shell.scalar(token)?;
        self.sources.push(&value.with_text(""));
        value.trim().parse().ok()
    }
}

fn number(token: &str) -> Option<i64> {
    match token.strip_prefix("0x") {
        Some(digits) => i64::from_str_radix(digits, 16).ok(),
        None => i64::from_str_radix(token, if token.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

fn apply(operator: &str, left: i64, right: i64) -> Option<i64> {
    match operator {
        "+" => left.checked_add(right),
        "-" => left.checked_sub(right),
        "*" => left.checked_mul(right),
        "/" => left.checked_div(right),
        "%" => left.checked_rem(right),
        "**" => left.checked_pow(right.try_into().ok()?),
        "<<" => left.checked_shl(right.try_into().ok()?),
        ">>" => left.checked_shr(right.try_into().ok()?),
        "&" => Some(left & right),
        "|" => Some(left | right),
        "^" => Some(left ^ right),
        "&&" => Some((left != 0 && right != 0).into()),
        "||" => Some((left != 0 || right != 0).into()),
        _ => compare(operator, left.cmp(&right)).map(i64::from),
    }
}

/// An operator of arithmetic, or of `test`.
pub fn compare(operator: &str, order: std::cmp::Ordering) -> Option<bool> {
    Some(match operator {
        "==" | "-eq" => order.is_eq(),
        "!=" | "-ne" => order.is_ne(),
        "<" | "-lt" => order.is_lt(),
        "<=" | "-le" => order.is_le(),
        ">" | "-gt" => order.is_gt(),
        ">=" | "-ge" => order.is_ge(),
        _ => return None,
    })
}
