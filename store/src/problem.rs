use std::fmt;

/// An error that the user can mend: what is wrong, and what to do next.
#[derive(Debug)]
pub struct Problem {
    pub cause: String,
    pub hint: String,
}

pub fn problem(cause: impl Into<String>, hint: impl Into<String>) -> anyhow::Error {
    Problem { cause: cause.into(), hint: hint.into() }.into()
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\nhint: {}", self.cause, self.hint)
    }
}

impl std::error::Error for Problem {}
