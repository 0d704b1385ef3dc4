//! Ids, money, time, and how values are kept in columns.

use std::time::Duration;
use std::{fmt, iter, ops, str::FromStr};

use rusqlite::types::{FromSql, FromSqlResult, ToSql, ToSqlOutput, ValueRef};
use serde::{Deserialize, Serialize};

use crate::problem;

/// Keeps a newtype in a column as the value that it wraps.
macro_rules! plain_column {
    ($name:ident) => {
        impl ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<ToSqlOutput<'_>> {
                self.0.to_sql()
            }
        }
        impl FromSql for $name {
            fn column_result(value: ValueRef<'_>) -> FromSqlResult<Self> {
                FromSql::column_result(value).map(Self)
            }
        }
    };
}

/// Keeps a struct in a column as JSON.
macro_rules! json_column {
    ($name:ty) => {
        impl rusqlite::ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<rusqlite::types::ToSqlOutput<'_>> {
                let json = serde_json::to_string(self);
                Ok(json.map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))?.into())
            }
        }
        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                serde_json::from_str(value.as_str()?).map_err(rusqlite::types::FromSqlError::other)
            }
        }
    };
}

/// An enum whose variants are spelt the same in the store, in JSON, on the command line and in output.
macro_rules! word_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, serde::Deserialize, schemars::JsonSchema)]
        pub enum $name { $($(#[$doc])* #[serde(rename = $word)] $variant),+ }

        impl $name {
            pub fn word(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }
        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.word())
            }
        }
        impl std::str::FromStr for $name {
            type Err = String;
            fn from_str(word: &str) -> Result<Self, String> {
                match word {
                    $($word => Ok(Self::$variant),)+
                    _ => Err(format!("`{word}` is not one of: {}", [$($word),+].join(", "))),
                }
            }
        }
        impl rusqlite::ToSql for $name {
            fn to_sql(&self) -> rusqlite::Result<rusqlite::types::ToSqlOutput<'_>> {
                Ok(self.word().into())
            }
        }
        impl rusqlite::types::FromSql for $name {
            fn column_result(value: rusqlite::types::ValueRef<'_>) -> rusqlite::types::FromSqlResult<Self> {
                value.as_str()?.parse().map_err(|error: String| rusqlite::types::FromSqlError::Other(error.into()))
            }
        }
    };
}

macro_rules! id {
    ($name:ident, $letter:literal, $noun:literal) => {
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(into = "String", try_from = "String")]
        pub struct $name(pub u32);
        plain_column!($name);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&format!("{}{}", $letter, self.0))
            }
        }
        impl FromStr for $name {
            type Err = anyhow::Error;
            fn from_str(text: &str) -> anyhow::Result<Self> {
                // `T001` is how a backlog names its own items, whose ids here may be quite different.
                let is_key = |digits: &str| digits.starts_with('0') || (digits.len() > 2 && !text.contains($letter));
                let number = text.trim().strip_prefix([$letter, $letter.to_ascii_uppercase()]);
                let number = number.filter(|digits| *digits == "0" || !is_key(digits));
                number.and_then(|digits| digits.parse().ok()).map(Self).ok_or_else(|| {
                    let hint = format!("ids look like {}3, and stand first in each listing", $letter);
                    problem(format!("`{text}` is not a {} id", $noun), hint)
                })
            }
        }
        impl From<$name> for String {
            fn from(id: $name) -> String {
                id.to_string()
            }
        }
        impl TryFrom<String> for $name {
            type Error = anyhow::Error;
            fn try_from(text: String) -> anyhow::Result<Self> {
                text.parse()
            }
        }
        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }
            fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
                String::json_schema(generator)
            }
        }
    };
}

id!(TaskId, 't', "task");
id!(DecisionId, 'd', "decision");
id!(MemoryId, 'm', "memory");
id!(ConversationId, 'c', "conversation");
id!(RunId, 'r', "run");
id!(JobId, 'j', "job");

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Usd(pub f64);
plain_column!(Usd);

impl fmt::Display for Usd {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("${:.2}", self.0))
    }
}

impl FromStr for Usd {
    type Err = String;
    fn from_str(text: &str) -> Result<Self, String> {
        let amount = text.trim().trim_start_matches('$').parse().ok().filter(|n: &f64| n.is_finite() && *n > 0.0);
        amount.map(Self).ok_or_else(|| "give an amount in dollars above zero, such as 20 or 7.50".into())
    }
}

impl ops::Add for Usd {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl ops::AddAssign for Usd {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl ops::Sub for Usd {
    type Output = Self;
    /// What is left, which is never less than nothing.
    fn sub(self, other: Self) -> Self {
        Self((self.0 - other.0).max(0.0))
    }
}

impl iter::Sum for Usd {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self(0.0), ops::Add::add)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Minutes(pub f64);
plain_column!(Minutes);

impl Minutes {
    /// A year. Anything longer is a slip, and would overflow the clock in a forecast.
    pub const MOST: Self = Self(525_600.0);

    pub fn duration(self) -> Duration {
        Duration::try_from_secs_f64(self.0.min(Self::MOST.0) * 60.0).unwrap_or_default()
    }
}

impl From<Duration> for Minutes {
    fn from(duration: Duration) -> Self {
        Self(duration.as_secs_f64() / 60.0)
    }
}

impl FromStr for Minutes {
    type Err = String;
    /// Reads `90`, `45m`, `1h 30m` or `2d`.
    fn from_str(text: &str) -> Result<Self, String> {
        let span = || {
            let days = jiff::SpanRelativeTo::days_are_24_hours();
            text.trim().parse::<jiff::Span>().ok()?.total((jiff::Unit::Minute, days)).ok()
        };
        let minutes = text.trim().parse().ok().or_else(span).filter(|n| *n > 0.0 && *n <= Self::MOST.0);
        minutes.map(Self).ok_or_else(|| "give a length of time up to a year, such as 45m, 2h or 1h30m".into())
    }
}

impl fmt::Display for Minutes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let seconds = (self.0 * 60.0).round() as u64;
        f.pad(&match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
            (0, 0, s) => format!("{s}s"),
            (0, m, s) if m < 10 && s > 0 => format!("{m}m{s:02}s"),
            (0, m, _) => format!("{m}m"),
            (h, 0, _) => format!("{h}h"),
            (h, m, _) => format!("{h}h{m:02}m"),
        })
    }
}

/// Wall-clock time, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "jiff::Timestamp", from = "jiff::Timestamp")]
pub struct Time(pub i64);
plain_column!(Time);

impl Time {
    pub fn now() -> Self {
        jiff::Timestamp::now().into()
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis((self.0 - earlier.0).max(0) as u64)
    }

    pub fn local(self) -> jiff::Zoned {
        jiff::Timestamp::from(self).to_zoned(jiff::tz::TimeZone::system())
    }
}

impl From<jiff::Timestamp> for Time {
    fn from(stamp: jiff::Timestamp) -> Self {
        Self(stamp.as_millisecond())
    }
}

impl From<Time> for jiff::Timestamp {
    fn from(time: Time) -> Self {
        Self::from_millisecond(time.0).unwrap_or(Self::MAX)
    }
}

impl FromStr for Time {
    type Err = String;
    /// Reads a date or a date and time, local unless it names an offset.
    fn from_str(text: &str) -> Result<Self, String> {
        let local = || text.parse::<jiff::civil::DateTime>()?.to_zoned(jiff::tz::TimeZone::system());
        let stamp = text.parse::<jiff::Timestamp>().or_else(|_| local().map(|zoned| zoned.timestamp()));
        stamp.map(Self::from).map_err(|_| "give a date such as 2030-01-31, or 2030-01-31 22:00".into())
    }
}

impl ops::Add<Duration> for Time {
    type Output = Self;
    fn add(self, duration: Duration) -> Self {
        Self(self.0 + duration.as_millis() as i64)
    }
}

impl ops::Sub<Duration> for Time {
    type Output = Self;
    fn sub(self, duration: Duration) -> Self {
        Self(self.0 - duration.as_millis() as i64)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.local().strftime("%a %-d %b %H:%M").to_string())
    }
}
