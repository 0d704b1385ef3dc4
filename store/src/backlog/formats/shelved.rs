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
    let qualified = format!(
        r"(?:{PARKED}|ideas)(?: (?:to|until|till|for|if|on|by|in|pending|upstream|extras?|stuff|things)\b| ?/)"
    );
    let opening = r"future(?: work| ideas| plans| \w+ments| features| versions?| releases?|\s*\(|$)|waiting (?:on|for)\b|do not do|not yet";
    let aside = format!(r"[(\[（](?:{PARKED})(?: (?:{PARKED}))?[)\]）]|(?:/|\s[—–-])\s*(?:{PARKED}|not yet)$");
    Regex::new(&format!(r"(?i)^[^\p{{L}}]*(?:{whole}|{qualified}|{opening})|{aside}")).unwrap()
});
static MARKED: LazyLock<Regex> = LazyLock::new(|| {
    let end = r"(?:$|[^\p{L}\s-]| (?:until|on|by|after|for|any) ?)";
    let label = format!(
        r"(?:[(\[（]|\*\*|\s[—–-]\s*)(?:{PARKED}){end}|[@#](?:{PARKED})(?:\s|$)|^[^\p{{L}}]*(?:(?:{PARKED})\s*(?:[:：]|\s[—–-]\s)|optionally\b)"
    );
    let condition = r"^(?:only )?if |\((?:only )?if |\((?:only (?:after|when|once)|not (?:before|until)) |\bdo not start (?:until|before|yet)|\b(?:after|not before|not until) \d{4}-\d\d-\d\d";
    let leave = r"\((?:after|once|when|needs) [^)]*\b(?:approv|sign|agree)|\b(?:once|after|when) (?:\S+ ){1,2}(?:has|have) (?:approved|signed off|agreed)\W*$|\bwaiting (?:for|on) (?:approval|sign-?off)";
    Regex::new(&format!("(?i){label}|{condition}|{leave}")).unwrap()
});
static DETAIL: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(
        r"(?im)^[^\p{L}\n]*(?:status\W+)?(?:(?:blocked|on hold|gated|deferred|shelved)\W*(?:[:：]|$)|do not start )",
    )
    .unwrap()
});

/// A bug report can start with "If" too, and then goes on to say what goes wrong.
static SYMPTOM: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?i)^if [^,]+, (?:the )?\S+ (?:crashes|fails|hangs|panics|throws|breaks|freezes)\b").unwrap()
});
/// Its group is for the words of waiting. The others are there so that whichever stands first decides.
static WAITING: LazyLock<Regex> = LazyLock::new(|| {
    let waiting =
        r"\b(?:blocked|gated|on[ -]hold|waiting|approv|sign|agree|not (?:before|until|start)|after \d)|보류|保留";
    Regex::new(&format!("(?i)({waiting})|{PARKED}")).unwrap()
});

/// Whether an item is held because it has to wait, rather than because it may never be wanted. What follows it
/// in an ordered backlog then waits too.
pub fn is_waiting(state: &State) -> bool {
    match state {
        State::Held(why) => WAITING.captures(why).is_some_and(|found| found.get(1).is_some()),
        state => matches!(state, State::Blocked(_)),
    }
}

/// Why an open item should wait for a person, if its words, the lines under it or the headings above it say so.
pub fn state(title: &str, details: &str, context: &[String]) -> State {
    if let Some(heading) = context.iter().find(|heading| HEADING.is_match(heading)) {
        return State::Held(format!("listed under \"{heading}\""));
    }
    let from = if SYMPTOM.is_match(title) { "if".len() } else { 0 };
    let marked = MARKED.find_at(title, from).map(|found| &title[found.start()..]);
    match marked.or_else(|| DETAIL.find(details).and_then(|found| details[found.start()..].lines().next())) {
        Some(words) => State::Held(format!("its text says \"{}\"", text::line(words, 60))),
        None => State::Open,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parked_headings_hold_and_those_that_only_sound_so_do_not() {
        let holds = |heading: &str| state("Task", "", &[heading.into()]) != State::Open;
        let parked = "🧊 Icebox|Someday/Maybe|Future improvements|Blocked on design|Backlog (do not start)|wontfix|Later:|\
            Deferred to v2|On hold until May|Out of scope for MVP|Won't do for now|Future (v2)|Later on|Do not do|\
            Backlog (maybe later)|Low priority / someday|Nice to have if there is time|Optional extras|Ideas / not yet";
        parked.split('|').for_each(|heading| assert!(holds(heading), "{heading}"));
        let open = "Archive/restore feature|Optional chaining|Backlog|Future-proofing|Blocked users|Deferred loading";
        open.split('|').for_each(|heading| assert!(!holds(heading), "{heading}"));
    }

    #[test]
    fn parked_titles_are_held_and_those_that_only_sound_so_are_not() {
        let is_held = |title: &str| state(title, "", &[]) != State::Open;
        let parked = "Deploy — ON HOLD|Drop v1 - blocked on legal|Publish (after Bob approves)|If it is slow, cache|\
            [gated] Rename|BLOCKED - Rename|Publish once legal has approved|Launch (not until March)|Optionally log it|\
            Drop v1 after 2030-03-01|If Bob approves, we should publish|If legal agrees, delete those that are old";
        parked.split('|').for_each(|title| assert!(is_held(title), "{title}"));
        let open = "Show blocked users|Make the title optional|Parse - optional fields too|Do not start the timer twice|\
            If the cart is empty, checkout crashes|Send a mail after sign-up";
        open.split('|').for_each(|title| assert!(!is_held(title), "{title}"));
        assert!(!is_waiting(&state("(optional) Add sign-in", "", &[])));
        assert_ne!(state("Migrate", "- Blocked: legal has to sign", &[]), State::Open);
    }
}
