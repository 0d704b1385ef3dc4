//! The structure of a Markdown file: its sections, and the boxes that are not in code or comments.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};
use regex::Regex;

static BULLET: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(\s*)(?:([-*+•·・‣◦▪–—]|\d+[.)])\s*)?(?:[\[［]( ?[xX] ?| {2,3}|[^\]］\n]?)[\]］](\*?)(?:\s+|$|([^\s(:\[]))|([☐☑☒])\s*)?")
        .unwrap()
});
/// A line that people use as a heading: all bold, a few words and a colon, or the summary of a folded part.
static LABEL: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\*\*([^*]{1,40})\*\*:?$|^(\w[^:]{0,30}):$|<summary>(.{1,60})</summary>").unwrap());
static COMMENT: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)<!--(.*?)-->").unwrap());

/// A heading and what stands under it.
#[derive(Clone, Debug)]
pub struct Part<'a> {
    pub heading: String,
    /// As GitHub makes it.
    pub anchor: String,
    pub level: usize,
    /// Where the heading is.
    pub range: Range<usize>,
    /// The heading, its text and its subsections.
    pub whole: &'a str,
    /// The same without the heading.
    pub body: &'a str,
}

/// A checkbox and the lines that belong to it.
#[derive(Debug, Default)]
pub struct Checkbox {
    /// What is between the brackets, and where.
    pub mark: String,
    pub mark_range: Range<usize>,
    /// Followed by `*`, as Kiro marks what is optional.
    pub starred: bool,
    pub text: String,
    /// What its HTML comments say.
    pub comment: String,
    /// The lines under it that are not boxes.
    pub details: String,
    pub parent: Option<usize>,
    /// The headings and plain bullets above it, outermost first.
    pub context: Vec<String>,
    /// The place in [`parts`] of the nearest heading.
    pub part: Option<usize>,
}

impl Checkbox {
    pub fn is_ticked(&self) -> bool {
        matches!(self.mark.as_str(), "x" | "X" | "ｘ" | "✓" | "✔" | "☑" | "☒")
    }

    pub fn criterion(&self) -> String {
        format!("{}{}", self.text, if self.is_ticked() { " (already done)" } else { "" })
    }
}

fn events(markdown: &str) -> impl Iterator<Item = (Event<'_>, Range<usize>)> {
    // Two rules with a list between them are not front matter.
    let is_keyed = front_matter(markdown).is_some_and(|(head, _)| head.trim_start().starts_with(char::is_alphabetic));
    let options = if is_keyed { Options::ENABLE_YAML_STYLE_METADATA_BLOCKS } else { Options::empty() };
    Parser::new_ext(markdown, options).into_offset_iter()
}

pub fn parts(markdown: &str) -> Vec<Part<'_>> {
    let (mut parts, mut in_heading) = (Vec::<Part>::new(), false);
    for (event, range) in events(markdown) {
        match (event, parts.last_mut()) {
            (Event::Start(Tag::Heading { level, .. }), _) => {
                let (heading, anchor) = Default::default();
                parts.push(Part { heading, anchor, level: level as usize, range, whole: "", body: "" });
                in_heading = true;
            }
            (Event::End(TagEnd::Heading(_)), _) => in_heading = false,
            (Event::Text(text) | Event::Code(text), Some(part)) if in_heading => part.heading += &text,
            _ => {}
        }
    }
    let mut seen: HashMap<String, usize> = HashMap::new();
    for place in 0..parts.len() {
        let next = parts[place + 1..].iter().find(|later| later.level <= parts[place].level);
        let end = next.map_or(markdown.len(), |later| later.range.start);
        let part = &mut parts[place];
        (part.whole, part.body) = (&markdown[part.range.start..end], &markdown[part.range.end.min(end)..end]);
        let anchor = anchor(&part.heading);
        let repeats = seen.entry(anchor.clone()).and_modify(|count| *count += 1).or_default();
        part.anchor = if *repeats == 0 { anchor } else { format!("{anchor}-{repeats}") };
    }
    parts
}

pub fn anchor(heading: &str) -> String {
    heading.trim().to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-' && c != '_', "")
}

/// The Markdown parser says what is code, a comment or a heading. Nesting follows indentation, because
/// people indent and bullet their lists more freely than CommonMark allows.
pub fn checkboxes(markdown: &str) -> Vec<Checkbox> {
    let found = checkboxes_outside(markdown, |_| true);
    // A list that is indented as a whole is code to CommonMark, but not to its author.
    if found.is_empty() { checkboxes_outside(markdown, CodeBlockKind::is_fenced) } else { found }
}

fn checkboxes_outside<'a>(markdown: &'a str, is_code: impl Fn(&CodeBlockKind<'a>) -> bool) -> Vec<Checkbox> {
    let (mut literal, mut lists) = (Vec::new(), 0);
    for (event, range) in events(markdown) {
        match event {
            Event::Start(Tag::List(_)) => lists += 1,
            Event::End(TagEnd::List(_)) => lists -= 1,
            Event::Start(Tag::CodeBlock(kind)) if kind.is_fenced() || (lists == 0 && is_code(&kind)) => {
                literal.push(range)
            }
            Event::Start(Tag::MetadataBlock(_)) if range.start == 0 => literal.push(range),
            Event::Start(Tag::HtmlBlock) if markdown[range.clone()].trim_start().starts_with("<!--") => {
                literal.push(range)
            }
            _ => {}
        }
    }
    let parts = parts(markdown);
    let (mut literal, mut headings) = (literal.iter().peekable(), parts.iter().enumerate().peekable());
    let mut boxes: Vec<Checkbox> = Vec::new();
    let mut above: Vec<(usize, &Part)> = Vec::new();
    // The list items that are open, outermost first: indentation, and a box or a plain bullet's text.
    let mut open: Vec<(usize, Result<usize, &str>)> = Vec::new();
    let (mut end, mut label, mut title_end) = (0, None, None);
    for raw in markdown.split_inclusive('\n') {
        let (start, line) = (end, raw.trim_end());
        end += raw.len();
        while literal.next_if(|range| range.end <= start + raw.len() - raw.trim_start().len()).is_some() {}
        let is_literal = literal.peek().is_some_and(|range| range.start < end);
        if let Some((place, part)) = headings.next_if(|(_, part)| part.range.start < end) {
            above.retain(|(_, outer)| outer.level < part.level);
            above.push((place, part));
            open.clear();
            label = None;
        }
        let Some(found) = BULLET.captures(line).filter(|_| !line.is_empty()) else { continue };
        let indent: usize = found[1].chars().map(|c| if c == '\t' { 4 } else { 1 }).sum();
        let rest = &line[found.get(5).map_or(found[0].len(), |first| first.start())..];
        // A wrapped line belongs to its box even if it is not indented.
        let is_wrapped = found[0].is_empty() && rest.starts_with(char::is_lowercase) && !LABEL.is_match(rest);
        if let Some(checkbox) = boxes.last_mut().filter(|_| is_wrapped && title_end == Some(start)) {
            checkbox.details += &format!("{rest}\n");
            title_end = Some(end);
            continue;
        }
        // One stray space before a bullet does not nest it.
        let least_step = if found.get(2).is_some() { 2 } else { 1 };
        open.retain(|(outer, _)| outer + least_step <= indent);
        let parent = open.iter().rev().find_map(|(_, item)| item.ok());
        // Without a bullet, `[1] Some source` is a footnote.
        let is_box = |mark: &regex::Match| found.get(2).is_some() || "xX☐☑☒".contains(mark.as_str().trim());
        match found.get(3).or(found.get(6)).filter(|mark| !is_literal && is_box(mark)) {
            Some(mark) => {
                let bullets = open.iter().filter_map(|(_, item)| item.err());
                boxes.push(Checkbox {
                    mark: mark.as_str().trim().replace('☐', ""),
                    mark_range: start + mark.start()..start + mark.end(),
                    starred: found.get(4).is_some_and(|star| !star.is_empty()),
                    text: COMMENT.replace_all(rest, "").trim().into(),
                    comment: COMMENT.captures_iter(rest).map(|comment| format!("{} ", &comment[1])).collect(),
                    details: String::new(),
                    parent,
                    context: above
                        .iter()
                        .map(|(_, part)| &*part.heading)
                        .chain(label)
                        .chain(bullets)
                        .map(Into::into)
                        .collect(),
                    part: above.last().map(|(place, _)| *place),
                });
                open.push((indent, Ok(boxes.len() - 1)));
                title_end = Some(end);
            }
            None => match parent {
                Some(parent) => {
                    boxes[parent].details += &format!("{}\n", if is_literal { line } else { line.trim_start() })
                }
                None if found.get(2).is_some() && !is_literal => open.push((indent, Err(rest))),
                None if line.contains("</details>") => label = None,
                None if !is_literal => {
                    label = LABEL
                        .captures(line)
                        .and_then(|found| found.iter().skip(1).flatten().next())
                        .map(|words| words.as_str())
                        .or(label)
                }
                None => {}
            },
        }
    }
    boxes
}

/// Says of each line that looks like an open box, but is not among `boxes`, that it was left out.
pub fn stray_boxes(markdown: &str, boxes: &[Checkbox]) -> Vec<String> {
    static OPEN: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?m)^[^\w\n]*(?:\d+[.)] *)?\[ \] +\S.*").unwrap());
    let is_stray = |line: &regex::Match| {
        let next = boxes.partition_point(|checkbox| checkbox.mark_range.start < line.start());
        boxes.get(next).is_none_or(|checkbox| checkbox.mark_range.start >= line.end())
    };
    let remark = |line: regex::Match| {
        format!("\"{}\": it is in code, a comment, a quotation or a heading", crate::text::line(line.as_str(), 60))
    };
    OPEN.find_iter(markdown).filter(is_stray).map(remark).collect()
}

/// Splits a file into its YAML front matter and its body.
pub fn front_matter(markdown: &str) -> Option<(&str, &str)> {
    let rest = markdown.strip_prefix("---")?;
    let (head, body) = rest.split_once("\n---")?;
    Some((head, body.trim_start_matches('-')))
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn sections_hold_their_subsections_and_repeat_anchors_as_github_does() {
        let parts = parts("# Shop\n## Refunds & `tax`\nA\n### Notes\nB\n## Notes\nC\n```\n# no\n```\n");
        assert_eq!(parts.iter().map(|p| &*p.anchor).collect::<Vec<_>>(), ["shop", "refunds--tax", "notes", "notes-1"]);
        assert_eq!(parts[1].body, "A\n### Notes\nB\n");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(2), ..Default::default() })]

        #[test]
        fn every_mark_is_where_it_is_said_to_be(text in r"(( |\t|- |\* |1\. |\[ \]|\[x\]|```|<!--|-->|# |---|é|한|a|\r){0,5}\n){0,12}") {
            for found in checkboxes(&text) {
                prop_assert_eq!(text[found.mark_range.clone()].trim(), &found.mark);
            }
        }
    }
}
