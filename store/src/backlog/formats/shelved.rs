//! The words with which people park an item. Holding one by mistake costs a `retry`; running one may publish.

use std::sync::LazyLock;

use regex::Regex;

use crate::backlog::item::State;

const PARKED: &str = "ice ?box|someday|maybe|later|shelved|parked|parking lot|on hold|deferred|postponed|gated|blocked|\
optional|stretch(?: goals?)?|nice[ -]to[ -]haves?|won.?t (?:do|fix)|out of scope|not now|wish ?list|\
보류|나중에|선택 ?사항|保留|いつか|後回し|任意|オプション";

static HEADING: LazyLock<Regex> = LazyLock::new(|| {
    let words = format!("{PARKED}|future(?: work| ideas)?|ideas|done|completed|archived?|cancell?ed|완료|完了");
    Regex::new(&format!(r"(?i)^[^\p{{L}}]*(?:{words})(?: (?:tasks|items|work|features))?\s*(?:$|[^\p{{L}}\s-]|- )|[(\[（](?:{PARKED})[)\]）]")).unwrap()
});
static MARKED: LazyLock<Regex> = LazyLock::new(|| {
    let label = format!(
        r"(?:[(\[（]|\*\*)(?:{PARKED})(?:[^\p{{L}}\s]| (?:until|on|by|after|for) )|[@#](?:{PARKED})(?:\s|$)|^[^\p{{L}}]*(?:{PARKED})\s*[:：]"
    );
    let condition = r"^(?:only )?if |\((?:only )?if |\(only (?:after|when|once) |\bdo not start |\bwaiting (?:for|on) (?:approval|sign-?off)";
    Regex::new(&format!("(?i){label}|{condition}")).unwrap()
});

/// Why an open item should wait for a person, if its words or the headings above it say so.
pub fn state(text: &str, context: &[String]) -> State {
    if let Some(heading) = context.iter().find(|heading| HEADING.is_match(heading)) {
        return State::Held(format!("listed under \"{heading}\""));
    }
    match MARKED.find(text) {
        Some(found) => State::Held(format!("its text says \"{}\"", crate::text::line(&text[found.start()..], 60))),
        None => State::Open,
    }
}
