//! File patterns, and whether two of them can name the same file, even one that does not exist yet.

use anyhow::Result;

use crate::problem;

const MOST_ALTERNATIVES: usize = 64;

#[derive(Clone, Debug, PartialEq)]
enum Segment {
    /// `**`
    Folders,
    Name(Vec<Piece>),
}

#[derive(Clone, Debug, PartialEq)]
enum Piece {
    Star,
    /// `?`, or a class: guessing too wide only costs parallelism.
    Any,
    Char(char),
}

/// A path or glob from the repository's root. A folder stands for all that is in it.
#[derive(Clone, Debug)]
pub struct Glob {
    text: String,
    /// The length of [`Self::prefix`], by which nearly all pairs are told apart.
    prefix: usize,
    /// Empty for a plain path.
    alternatives: Vec<Vec<Segment>>,
}

/// A pattern as it is stored: from the root, with forward slashes.
pub fn tidy(pattern: &str) -> Result<String> {
    let tidy = pattern.trim().replace('\\', "/").trim_start_matches("./").to_owned();
    if tidy.is_empty() || tidy.len() > 1024 || tidy.starts_with('/') || tidy.split('/').any(|part| part == "..") {
        let cause = format!("`{}` is not a path in the repository", crate::text::line(pattern, 80));
        return Err(problem(cause, "write it from the repository's root, such as src/auth/**"));
    }
    Ok(if tidy == "." { "**".into() } else { tidy })
}

impl Glob {
    pub fn new(pattern: &str) -> Self {
        // Brackets alone are a route folder (`app/[id]/page.tsx`) more often than a class.
        if !pattern.contains(['*', '?', '{']) {
            return Self::path(pattern);
        }
        let text =
            if pattern.starts_with('*') && !pattern.contains('/') { format!("**/{pattern}") } else { pattern.into() };
        let alternatives = expand(&text).iter().map(|text| segments(text, true)).collect();
        let fixed = text.split(['*', '?', '{', '[']).next().unwrap_or_default();
        Self { prefix: fixed.rfind('/').unwrap_or(0), text, alternatives }
    }

    /// A real path, in which no character is special.
    pub fn path(path: &str) -> Self {
        let text = path.trim_end_matches('/');
        Self { text: text.into(), prefix: text.len(), alternatives: Vec::new() }
    }

    pub fn is_path(&self) -> bool {
        self.alternatives.is_empty()
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// The folder or file that every match is in.
    pub fn prefix(&self) -> &str {
        &self.text[..self.prefix]
    }

    pub fn matches(&self, path: &str) -> bool {
        self.overlaps(&Self::path(path))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        if !contains(self.prefix(), other.prefix()) && !contains(other.prefix(), self.prefix()) {
            return false;
        }
        match (self.is_path(), other.is_path()) {
            (true, true) => true,
            (true, false) => other.overlaps(self),
            (false, true) => self.meets(&segments(&other.text, false)),
            (false, false) => other.alternatives.iter().any(|theirs| self.meets(theirs)),
        }
    }

    fn meets(&self, theirs: &[Segment]) -> bool {
        let names_meet = |a: &Segment, b: &Segment| match (a, b) {
            (Segment::Name(a), Segment::Name(b)) => {
                intersect(a, b, &Piece::Star, |a, b| a == b || *a == Piece::Any || *b == Piece::Any)
            }
            _ => true,
        };
        self.alternatives.iter().any(|ours| intersect(ours, theirs, &Segment::Folders, names_meet))
    }
}

fn contains(folder: &str, path: &str) -> bool {
    folder.is_empty() || path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Whether some sequence matches both patterns, where `wild` matches any run of elements.
fn intersect<T: PartialEq>(a: &[T], b: &[T], wild: &T, agree: impl Fn(&T, &T) -> bool) -> bool {
    let width = b.len() + 1;
    let mut reached = vec![false; (a.len() + 1) * width];
    reached[0] = true;
    for (i, j) in (0..=a.len()).flat_map(|i| (0..width).map(move |j| (i, j))) {
        if !reached[i * width + j] {
            continue;
        }
        if a.get(i) == Some(wild) || b.get(j) == Some(wild) {
            reached[(i + 1).min(a.len()) * width + j] = true;
            reached[i * width + (j + 1).min(b.len())] = true;
        } else if i < a.len() && j < b.len() && agree(&a[i], &b[j]) {
            reached[(i + 1) * width + j + 1] = true;
        }
    }
    reached[reached.len() - 1]
}

fn segments(text: &str, wild: bool) -> Vec<Segment> {
    let name = |part: &str| match part {
        "**" if wild => Segment::Folders,
        _ if wild => Segment::Name(pieces(part)),
        _ => Segment::Name(part.chars().map(Piece::Char).collect()),
    };
    let mut segments: Vec<_> = text.split('/').filter(|part| !part.is_empty()).map(name).collect();
    let last = text.rsplit('/').next().unwrap_or(text);
    let may_be_folder = !last.contains(['.', '*']);
    if may_be_folder {
        segments.push(Segment::Folders);
    }
    segments
}

fn pieces(mut name: &str) -> Vec<Piece> {
    let mut pieces = Vec::new();
    while let Some(first) = name.chars().next() {
        let (piece, length) = match (first, name.find(']')) {
            ('*', _) => (Piece::Star, 1),
            ('?', _) => (Piece::Any, 1),
            ('[', Some(end)) => (Piece::Star, end + 1),
            _ => (Piece::Char(first), first.len_utf8()),
        };
        pieces.push(piece);
        name = &name[length..];
    }
    pieces
}

/// Spells out `{a,b}`. Past the limit, the pattern stands for everything.
fn expand(pattern: &str) -> Vec<String> {
    let (mut open, mut done) = (vec![pattern.to_owned()], Vec::new());
    while let Some(text) = open.pop() {
        let braces = text.find('}').and_then(|end| Some((text[..end].rfind('{')?, end)));
        match braces {
            Some((start, end)) => open.extend(
                text[start + 1..end].split(',').map(|choice| format!("{}{choice}{}", &text[..start], &text[end + 1..])),
            ),
            None => done.push(text),
        }
        if open.len() + done.len() > MOST_ALTERNATIVES {
            return vec!["**".into()];
        }
    }
    done
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn overlap_of_patterns_over_files_that_do_not_exist() {
        for (a, b, expected) in [
            ("src/lib/**", "src/lib/new.rs", true),
            ("src/**/*.rs", "src/auth/**", true),
            ("src/*.rs", "src/*.ts", false),
            ("src/*.rs", "src/auth/a.rs", false),
            ("src/a*", "src/*b", true),
            ("src", "src/a.rs", true),
            ("src/k1", "src/k10", false),
            ("*.md", "docs/a.md", true),
            ("**/*.md", "src/a.rs", false),
            ("src/{a,b}.rs", "src/b.rs", true),
            ("src/{a,b}.rs", "src/c.rs", false),
            ("app/[id]/**", "app/[id]/page.tsx", true),
        ] {
            assert_eq!(Glob::new(a).overlaps(&Glob::new(b)), expected, "{a} and {b}");
            assert_eq!(Glob::new(b).overlaps(&Glob::new(a)), expected, "{b} and {a}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), cases: 3000, ..Default::default() })]

        #[test]
        fn patterns_that_share_a_file_overlap(
            a in r"((a|b|\*|\*\*|a\*|\{a,b\})/){0,2}(a\.x|\*\.x|\?\.x|\*)",
            b in r"((a|b|\*|\*\*|\*b|\?)/){0,2}(b\.x|\*\.x|a\.\*|\*\*)",
            path in r"((a|b|ab)/){0,2}[ab]\.x",
        ) {
            let matches = |pattern: &str| {
                globset::GlobBuilder::new(pattern).literal_separator(true).build().unwrap().compile_matcher().is_match(&path)
            };
            prop_assert!(!matches(&a) || Glob::new(&a).matches(&path));
            prop_assert!(!(matches(&a) && matches(&b)) || Glob::new(&a).overlaps(&Glob::new(&b)));
        }
    }
}
