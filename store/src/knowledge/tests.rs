use std::path::Path;

use super::*;
use crate::Store;

fn ruling(decision: &str) -> Ruling {
    Ruling { decision: decision.into(), ..Ruling::default() }
}

fn told(store: &Store, moment: Moment) -> String {
    store.context_for(&Cue { session: "day".into(), subagent: None, moment }, Some(Path::new("/shop"))).unwrap()
}

#[test]
fn saying_a_decision_again_loses_nothing_and_a_deleted_successor_blocks_nothing() {
    let store = Store::scratch().unwrap();
    let decide = |ruling: &Ruling| store.decide(ruling, Author::default());
    let full = Ruling {
        reason: "One file".into(),
        rejected: vec!["Redis".into()],
        confidence: Confidence::Confirmed,
        ..ruling("Use SQLite")
    };
    let id = decide(&full).unwrap();
    assert_eq!(store.decision(decide(&ruling("Use SQLite")).unwrap()).unwrap().ruling, full);
    let replacing = |words| Ruling { supersedes: Some(id.to_string()), ..ruling(words) };
    let second = decide(&replacing("Use Postgres")).unwrap();
    assert!(decide(&replacing("Use files")).is_err());
    store.forget_decision(second).unwrap();
    assert!(decide(&replacing("Use files")).is_ok());
}

#[test]
fn a_decision_too_old_for_the_brief_is_told_once_when_a_prompt_is_about_it() {
    let store = Store::scratch().unwrap();
    let old = Ruling { rejected: vec!["Redis sessions".into()], ..ruling("Keep logins in signed cookies") };
    let newer = (0..50).map(|n| ruling(&format!("Widget {n} is blue")));
    [old].into_iter().chain(newer).for_each(|ruling| drop(store.decide(&ruling, Author::default())));
    let brief = told(&store, Moment::Start);
    assert!(brief.contains("11 older ones") && !brief.contains("cookies"));
    let prompt = || told(&store, Moment::Prompt("Shall we move sessions to Redis?".into()));
    assert!(prompt().contains("signed cookies"));
    assert_eq!(prompt(), "");
}

#[test]
fn a_whole_path_in_a_prompt_finds_its_memories() {
    let store = Store::scratch().unwrap();
    store.insert_memory("Amounts are cents", &["billing/".into()], None).unwrap();
    assert!(told(&store, Moment::Prompt("Look at /shop/billing/a.rs".into())).contains("cents"));
}

#[test]
fn the_brief_keeps_the_steps_of_parallel_conversations_and_drops_those_taken_over() {
    let store = Store::scratch().unwrap();
    for (name, started, saved) in [("old", 1, 2), ("left", 3, 6), ("right", 4, 5)] {
        let id = store.join_conversation(name).unwrap();
        let questions = (name == "old").then(|| vec!["Which bank?".into()]);
        store
            .save_handoff(id, Handoff { next: Some(vec![format!("step {name}")]), questions, ..Handoff::default() })
            .unwrap();
        store.execute("UPDATE conversations SET started = ?, saved = ? WHERE id = ?", (started, saved, id)).unwrap();
    }
    let brief = store.brief(None).unwrap();
    assert_eq!(
        ["step old", "step left", "step right", "Which bank?"].map(|words| brief.contains(words)),
        [false, true, true, true]
    );
}
