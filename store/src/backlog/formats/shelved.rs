//! The words with which people park an item. Holding one by mistake costs a `retry`; running one may publish.

use std::sync::LazyLock;

use regex::Regex;

use crate::backlog::item::State;
use crate::text;

const PARKED: &str = "ice ?box|someday|maybe|later|shelved|parked|parking lot|on[ -]hold|deferred|postponed|gated|blocked|\
optional|stretch(?: goals?)?|nice[ -]to[ -]haves?|won.?t ?(?:do|fix)|out of scope|not (?:now|planned|needed)|do not start|wish ?list|\
보류|나중에|선택 ?사항|保留|いつか|後回し|任意|オプション";

static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    let words = format!("{PARKED}|ideas|done|completed|archived?|cancell?ed|rejected|duplicate|invalid|완료|完了");
    let whole =
        format!(r"(?:{words})(?:\s*/\s*(?:{words}))*(?: (?:tasks|items|work|features))?\s*(?:$|[^\p{{L}}\s/-]|- )");
    let opening = r"(?:future(?: work| ideas| plans| \w+ments| features|$)|ideas for |(?:blocked|waiting) (?:on|by|for|upstream)\b)";
    Regex::new(&format!(r"(?i)^[^\p{{L}}]*(?:{whole}|{opening})|[(\[（](?:{PARKED})[)\]）]")).unwrap()
});
static MARKED: LazyLock<Regex> = LazyLock::new(|| {
    let end = r"(?:$|[^\p{L}\s-]| (?:until|on|by|after|for|any) ?)";
    let label = format!(
        r"(?:[(\[（]|\*\*|\s[—–-]\s*)(?:{PARKED}){end}|[@#](?:{PARKED})(?:\s|$)|^[^\p{{L}}]*(?:{PARKED})\s*[:：]"
    );
    let condition = r"^(?:only )?if |\((?:only )?if |\((?:only (?:after|when|once)|not before) |\((?:after|once|when|needs) [^)]*\b(?:approv|sign|agree)|\bdo not start (?:until|before|yet)|\bwaiting (?:for|on) (?:approval|sign-?off)";
    Regex::new(&format!("(?i){label}|{condition}")).unwrap()
});
static DETAIL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?im)^[^\p{L}\n]*(?:status\W+)?(?:(?:blocked|on hold|gated|deferred|shelved)\W*(?:[:：]|$)|do not start )",
    )
    .unwrap()
});

/// Why an open item should wait for a person, if its words, the lines under it or the headings above it say so.
pub fn state(title: &str, details: &str, context: &[String]) -> State {
    if let Some(heading) = context.iter().find(|heading| HEADING.is_match(heading)) {
        return State::Held(format!("listed under \"{heading}\""));
    }
    let marked = MARKED.find(title).map(|found| &title[found.start()..]);
    match marked.or_else(|| DETAIL.find(details).and_then(|found| details[found.start()..].lines().next())) {
        Some(words) => State::Held(format!("its text says \"{}\"", text::line(words, 60))),
        None => State::Open,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parked_work_is_held_and_work_that_only_sounds_so_is_not() {
        let under = |heading: &str| state("Task", "", &[heading.into()]) != State::Open;
        assert!(
            [
                "🧊 Icebox",
                "Someday/Maybe",
                "Future improvements",
                "Blocked on design",
                "Backlog (do not start)",
                "wontfix",
                "Later:"
            ]
            .into_iter()
            .all(under)
        );
        assert!(!["Archive/restore feature", "Optional chaining", "Backlog", "Future-proofing"].into_iter().any(under));
        let says = |title: &str| state(title, "", &[]) != State::Open;
        assert!(
            [
                "Deploy — ON HOLD",
                "Drop v1 - blocked on legal",
                "Publish (after Bob approves)",
                "If it is slow, cache",
                "[gated] Rename"
            ]
            .into_iter()
            .all(says)
        );
        assert!(
            ![
                "Show blocked users",
                "Make the title optional",
                "Parse - optional fields too",
                "Do not start the timer twice"
            ]
            .into_iter()
            .any(says)
        );
        assert_ne!(state("Migrate", "- Blocked: legal has to sign", &[]), State::Open);
    }
}
