//! GitHub's `${{ }}` expressions. What only a real run could know has no value, and nor has what depends on it.

use std::iter::Peekable;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::files::scalar;

static TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"'(?:[^']|'')*'|-?\d[\d.]*|[A-Za-z_][\w-]*|&&|\|\||[=!<>]=|\S").unwrap());
static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)\$\{\{(.*?)\}\}").unwrap());

/// A longer expression has no value, which also bounds how deeply one can nest.
const MOST_TOKENS: usize = 400;
/// In these, a name that is missing is null. In the other contexts it is unknown.
const COMPLETE: &[&str] = &["matrix", "inputs", "env"];

/// Fills in each `${{ }}` of `text`, if all are known.
pub fn interpolate(text: &str, contexts: &Value) -> Option<String> {
    let (mut filled, mut done) = (String::new(), 0);
    for found in PLACEHOLDER.captures_iter(text) {
        let whole = found.get(0)?;
        filled += &text[done..whole.start()];
        filled += &as_text(&evaluate(&found[1], contexts)?);
        done = whole.end();
    }
    Some(filled + &text[done..])
}

/// The value of a field that may be one expression, which then keeps its type.
pub fn value_of(field: &Value, contexts: &Value) -> Option<Value> {
    let Some(text) = field.as_str() else { return Some(field.clone()) };
    match PLACEHOLDER.captures(text).filter(|found| found[0].len() == text.trim().len()) {
        Some(found) => evaluate(&found[1], contexts),
        None => interpolate(text, contexts).map(Value::String),
    }
}

/// Whether an `if` holds. A missing one does.
pub fn holds(condition: &Value, contexts: &Value) -> Option<bool> {
    match condition {
        Value::Null => Some(true),
        Value::String(text) if !text.contains("${{") => evaluate(text, contexts).as_ref().map(is_true),
        other => value_of(other, contexts).as_ref().map(is_true),
    }
}

fn evaluate(expression: &str, contexts: &Value) -> Option<Value> {
    let tokens: Vec<&str> = TOKEN.find_iter(expression).map(|token| token.as_str()).take(MOST_TOKENS).collect();
    if tokens.len() == MOST_TOKENS {
        return None;
    }
    let mut parser = Parser { tokens: tokens.into_iter().peekable(), contexts };
    let value = parser.either();
    value.filter(|_| parser.tokens.next().is_none())
}

fn is_true(value: &Value) -> bool {
    !(value.is_null() || *value == false || *value == "" || value.as_f64() == Some(0.0))
}

fn as_text(value: &Value) -> String {
    scalar(value).unwrap_or_default()
}

/// Each method reads all of its operands before it looks at them, so that an unknown one leaves no tokens behind.
struct Parser<'a> {
    tokens: Peekable<std::vec::IntoIter<&'a str>>,
    contexts: &'a Value,
}

impl Parser<'_> {
    fn take(&mut self, token: &str) -> bool {
        self.tokens.next_if_eq(&token).is_some()
    }

    fn either(&mut self) -> Option<Value> {
        let mut left = self.both();
        while self.take("||") {
            let right = self.both();
            left = match left {
                Some(value) if is_true(&value) => Some(value),
                Some(_) => right,
                None => right.filter(|value| *value == true),
            };
        }
        left
    }

    fn both(&mut self) -> Option<Value> {
        let mut left = self.comparison();
        while self.take("&&") {
            let right = self.comparison();
            left = match left {
                Some(value) if is_true(&value) => right,
                Some(value) => Some(value),
                None => right.filter(|value| !is_true(value)),
            };
        }
        left
    }

    fn comparison(&mut self) -> Option<Value> {
        let left = self.operand();
        let Some(operator) = self.tokens.next_if(|token| ["==", "!=", "<", "<=", ">", ">="].contains(token)) else {
            return left;
        };
        let right = self.operand();
        let (left, right) = (left?, right?);
        let number = |value: &Value| match value {
            Value::Null => Some(0.0),
            Value::Bool(is_true) => Some(f64::from(*is_true)),
            other => as_text(other).parse::<f64>().ok(),
        };
        let order = match (left.as_str(), right.as_str()) {
            (Some(left), Some(right)) => Some(left.to_lowercase().cmp(&right.to_lowercase())),
            (Some(""), None) | (None, Some("")) => Some(is_true(&left).cmp(&is_true(&right))),
            _ => number(&left).zip(number(&right)).and_then(|(left, right)| left.partial_cmp(&right)),
        };
        let result = order.map_or(operator == "!=", |order| match operator {
            "==" => order.is_eq(),
            "!=" => order.is_ne(),
            "<" => order.is_lt(),
            "<=" => order.is_le(),
            ">" => order.is_gt(),
            _ => order.is_ge(),
        });
        Some(result.into())
    }

    fn operand(&mut self) -> Option<Value> {
        let token = self.tokens.next()?;
        let value = match token {
            "!" => return self.operand().map(|value| (!is_true(&value)).into()),
            "(" => {
                let inner = self.either();
                self.take(")");
                inner
            }
            _ if token.len() > 1 && token.starts_with('\'') => {
                Some(token[1..token.len() - 1].replace("''", "'").into())
            }
            _ if self.take("(") => self.call(token),
            _ => serde_json::from_str(token).ok().or_else(|| self.contexts.get(token).cloned()),
        };
        self.fields(value, COMPLETE.contains(&token))
    }

    fn fields(&mut self, mut value: Option<Value>, is_complete: bool) -> Option<Value> {
        loop {
            let name = if self.take(".") {
                self.tokens.next().map(String::from)
            } else if self.take("[") {
                let name = self.either();
                self.take("]");
                name.as_ref().map(as_text)
            } else {
                return value;
            };
            let field =
                |(value, name): (Value, String)| value.get(name).cloned().or(is_complete.then_some(Value::Null));
            value = value.zip(name).and_then(field);
        }
    }

    fn call(&mut self, function: &str) -> Option<Value> {
        let mut arguments = Vec::new();
        while self.tokens.peek().is_some() && !self.take(")") {
            arguments.push(self.either());
            self.take(",");
        }
        let arguments: Vec<Value> = arguments.into_iter().collect::<Option<_>>()?;
        let lower = |value: &Value| as_text(value).to_lowercase();
        Some(match (function.to_lowercase().as_str(), &arguments[..]) {
            ("success" | "always", []) => true.into(),
            ("failure" | "cancelled", []) => false.into(),
            ("contains", [Value::Array(items), item]) => items.iter().any(|one| lower(one) == lower(item)).into(),
            ("contains", [text, part]) => lower(text).contains(&lower(part)).into(),
            ("startswith", [text, part]) => lower(text).starts_with(&lower(part)).into(),
            ("endswith", [text, part]) => lower(text).ends_with(&lower(part)).into(),
            ("fromjson", [text]) => serde_json::from_str(&as_text(text)).ok()?,
            ("format", [template, values @ ..]) => {
                let fill = |text: String, (place, value)| text.replace(&format!("{{{place}}}"), &as_text(value));
                values.iter().enumerate().fold(as_text(template), fill).into()
            }
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn known_values_are_filled_in_and_unknown_ones_spread() {
        let contexts = json!({"matrix": {"python": "3.12", "n": 20}, "github": {"event_name": "pull_request"}});
        for (text, expected) in [
            ("tox -e ${{ matrix.tox || format('py{0}', matrix.python) }}", Some("tox -e py3.12")),
            ("${{ matrix['n'] >= 18 && '--new' || '' }}${{matrix.none}}", Some("--new")),
            ("${{ !(matrix.n == '20') }} ${{ matrix.none == '' }} ${{ 'it''s' }}", Some("false true it's")),
            ("${{ contains(fromJSON('[\"3.12\"]'), matrix.python) }}", Some("true")),
            ("${{ needs.a.outputs.b && github.event_name == 'push' }}", Some("false")),
            ("${{ needs.a.outputs.b || 'x' }}", None),
            ("${{ secrets.TOKEN }}", None),
            ("${{ hashFiles('a', }}", None),
        ] {
            assert_eq!(interpolate(text, &contexts).as_deref(), expected, "{text}");
        }
        assert_eq!(evaluate(&"(".repeat(100_000), &contexts), None);
    }
}
