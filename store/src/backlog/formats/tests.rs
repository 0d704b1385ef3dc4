use std::path::Path;

use proptest::prelude::*;

use super::File;
use crate::backlog::{Backlog, Input};
use crate::queue::Status;
use crate::{Store, text};

fn backlog(path: &Path) -> Backlog {
    let Input::Backlog(backlog) = Input::read(path, path.parent().unwrap()).unwrap() else { panic!("an export") };
    backlog
}

/// Imports files, the first of which names the backlog, and lists `key|title|status|after`.
fn import(store: &Store, root: &Path, files: &[(&str, &str)]) -> Vec<String> {
    for (name, content) in files {
        std::fs::create_dir_all(root.join(name).parent().unwrap()).unwrap();
        std::fs::write(root.join(name), content).unwrap();
    }
    store.import(backlog(&root.join(files[0].0.split('/').next().unwrap())), root).unwrap();
    let line = |t: &crate::queue::Task| {
        format!("{}|{}|{}|{}", t.key.as_deref().unwrap_or(""), t.spec.title, t.status, text::list(&t.after))
    };
    store.tasks().unwrap().iter().map(line).collect()
}

/// Checks what a backlog yields, that importing again changes nothing, and that ticks can be written back.
fn check(files: &[(&str, &str)], expected: &[&str]) -> Store {
    let (store, root) = (Store::scratch().unwrap(), tempfile::tempdir().unwrap());
    assert_eq!(import(&store, root.path(), files), expected);
    assert_eq!(import(&store, root.path(), files), expected);

    let path = root.path().join(files[0].0.split('/').next().unwrap());
    let first = store.ready_tasks(1).unwrap().remove(0);
    store.close_task(first.id, Status::Done, None).unwrap();
    if store.write_back(backlog(&path), |_| Ok(true)).unwrap() == [first.id] {
        let fresh = Store::scratch().unwrap();
        fresh.import(backlog(&path), root.path()).unwrap();
        assert_eq!(fresh.task(first.id).unwrap().status, Status::Done);
    } else {
        assert_eq!(backlog(&path).format, "GitHub issues");
    }
    store
}

const CHECKLIST: &str = "# Garden\n\n```\n- [ ] Example\n```\n<!--\n- [ ] Hidden\n-->\n## Phase 1\n\n- [ ] Dig beds <!-- id: dig -->\n  - [x] North\n  - [ ] South\n\
    * [X] Buy seeds\n- [ ] Old job @done\n- [ ] 물 주기\n\n## Phase 2\n\n1. [ ] 種をまく\n2. [ ] Paint (optional)\n\n## Someday\n\n- [ ] Sell produce\n";
const GARDEN: &[&str] = &[
    "dig|Dig beds|todo|",
    "|Buy seeds|done|",
    "|Old job @done|done|",
    "|물 주기|todo|",
    "|種をまく|todo|t1, t4",
    "|Paint (optional)|held|t1, t4",
    "|Sell produce|held|",
];

#[test]
fn checklist_however_it_was_saved() {
    let store = check(&[("TODO.md", CHECKLIST)], GARDEN);
    assert_eq!(store.tasks().unwrap()[0].spec.criteria, ["North (already done)", "South"]);
    for variant in [
        format!("\u{feff}{}", CHECKLIST.replace('\n', "\r\n")),
        CHECKLIST.replace('\n', "\r"),
        CHECKLIST.replace("  - ", "\t+ "),
        CHECKLIST.replace("- [ ] ", "• [] "),
        CHECKLIST.replace("- [ ] ", "- [  ] "),
        CHECKLIST.replace("id: dig ", "id:\u{a0}dig\u{a0}"),
        CHECKLIST.replace("[ ]", "［　］"),
        CHECKLIST.replace("* [X]", " * [X]"),
        CHECKLIST.replace("Buy seeds", "Buy seeds\nfor the beds"),
        format!("---\n{CHECKLIST}---\n"),
        CHECKLIST.replace("[ ] ", "[\u{a0}]\u{a0}"),
    ] {
        check(&[("TODO.md", &variant)], GARDEN);
    }
}

#[test]
fn importing_again_follows_the_file_and_reopens_nothing() {
    let (store, root) = (Store::scratch().unwrap(), tempfile::tempdir().unwrap());
    import(
        &store,
        root.path(),
        &[("TODO.md", "- [ ] Add CSV export\n- [ ] Add a serch box\n- [ ] Fix login\n- [ ] Drop me\n")],
    );
    store.close_task(crate::TaskId(1), Status::Done, None).unwrap();
    let edited = "- [x] Fix login\n- [ ] Add a search box at the top\n- [ ] Add PDF export\n";
    let expected = [
        "|Add CSV export|done|",
        "|Add a search box at the top|todo|",
        "|Fix login|done|",
        "|Drop me|skipped|",
        "|Add PDF export|todo|",
    ];
    assert_eq!(import(&store, root.path(), &[("TODO.md", edited)]), expected);
    std::fs::remove_file(root.path().join("TODO.md")).unwrap();
    assert_eq!(import(&store, root.path(), &[("PLAN.md", &edited.replace("[x]", "[ ]"))]), expected);
}

#[test]
fn a_tick_changes_one_character_even_in_utf16() {
    let (store, root) = (Store::scratch().unwrap(), tempfile::tempdir().unwrap());
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let path = root.path().join("TODO.md");
    std::fs::write(&path, utf16("- [ ] 하나\r\n- [ ] 둘  \r\n")).unwrap();
    store.import(backlog(&path), root.path()).unwrap();
    store.close_task(crate::TaskId(2), Status::Done, None).unwrap();
    store.write_back(backlog(&path), |_| Ok(true)).unwrap();
    assert_eq!(std::fs::read(&path).unwrap(), utf16("- [ ] 하나\r\n- [x] 둘  \r\n"));
}

#[test]
fn spec_kit() {
    let text = "- [P] means parallel\n## Phase 1\n- [ ] T001 Base\n- [ ] **T002** [P] [US1] Left\n- [ ] T003 [P] Right\n\
        - [ ] T004 [P] Join (depends on T002-T003)\n## Phase 2\n#### T005: Ship\n- [ ] It runs\n";
    check(
        &[("tasks.md", text)],
        &[
            "T001|Base|todo|",
            "T002|Left|todo|t1",
            "T003|Right|todo|t1",
            "T004|Join (depends on T002-T003)|todo|t1, t2, t3",
            "T005|Ship|todo|t2, t3, t4",
        ],
    );
    check(&[("tasks.md", "### T001: Ship\r\nNow.\r\n")], &["T001|Ship|todo|"]);
}

#[test]
fn kiro() {
    let text = "- [ ] 1. Model\n  - [-] 1.1 Types\n    - _Requirements: 2.1_\n  - [ ]* 1.2 Tests\n- [ ] 2. View\n- [ ] 2.1 List\n";
    check(&[("tasks.md", text)], &["1.1|Types|todo|", "1.2|Tests|held|t1", "2.1|List|todo|t1"]);
}

#[test]
fn task_master() {
    let text = r#"{"master": {"tasks": [{"id": 1, "title": "A", "status": "pending", "subtasks": [{"id": 1, "title": "x", "dependencies": [2]}]},
        {"id": "2", "title": "B", "status": "deferred", "dependencies": [1.1]}]},
        "web": {"tasks": [{"id": 1, "title": "C", "status": "done", "subtasks": [{"id": 1, "title": "y", "status": "pending"}]}]}}"#;
    check(&[("tasks.json", text)], &["1|A|todo|", "2|B|held|t1", "web:1|C|done|"]);
}

#[test]
fn beads() {
    let text = r#"{"id":"e","title":"Epic","status":"open","issue_type":"epic"}
{"id":"a","title":"A","status":"open","dependencies":[{"depends_on_id":"e","type":"parent-child"}]}
{"id":"b","title":"B","status":"open","priority":3,"dependencies":[{"depends_on_id":"e","type":"blocks"},{"depends_on_id":"c","type":"related"}]}
{"id":"c","title":"C","status":"deferred"}
{"id":"d","title":"D","status":"tombstone"}"#;
    let store = check(&[("issues.jsonl", text)], &["a|A|todo|", "b|B|todo|t1", "c|C|held|"]);
    assert_eq!(store.tasks().unwrap()[0].spec.priority.0, 0);
}

#[test]
fn ralph() {
    let text = r#"{"userStories": [{"id": "2", "title": "B", "priority": 10, "passes": false}, {"id": "1", "title": "A", "priority": 9, "passes": false}]}"#;
    check(&[("prd.json", text)], &["1|A|todo|", "2|B|todo|t1"]);
}

#[test]
fn github() {
    let text = r#"[{"number": 9, "title": "B", "body": "Depends on #4", "labels": []}, {"number": 4, "title": "A", "body": null},
        {"number": 12, "title": "C", "labels": [{"name": "icebox"}]}]"#;
    check(&[("issues.json", text)], &["#4|A|todo|", "#9|B|todo|t1", "#12|C|held|"]);
}

#[test]
fn backlog_md() {
    check(
        &[
            (
                "backlog/tasks/b.md",
                "---\nid: APP-2\ntitle: >-\n  Folded\n  title\nstatus: To Do\ndependencies:\n  - task-01\n---\n- [ ] Works\n",
            ),
            ("backlog/completed/a.md", "---\nid: APP-1\ntitle: Old\nstatus: Done\n---\n"),
            ("backlog/tasks/readme.md", "# Tasks\n"),
        ],
        &["APP-1|Old|done|", "APP-2|Folded title|todo|t1"],
    );
}

#[test]
fn handoff() {
    let store = check(
        &[
            (".handoff/tasks/t1-a/_task.todo.json", r#"{"id": "t1", "title": "Parent"}"#),
            (".handoff/tasks/t1-a/t1.1-b/_task.in_progress.json", r#"{"id": "t1.1", "title": "Child"}"#),
            (".handoff/tasks/t1-c/_task.blocked.json", r#"{"id": "t1", "title": "Twin"}"#),
            (
                ".handoff/sessions/1.closed.json",
                r#"{"summary": "Planned", "decisions": [{"decision": "Use files", "confidence": "estimated"}]}"#,
            ),
            (".handoff/memory/m.json", r#"{"text": "Mind the cache", "scope_paths": ["cache"]}"#),
        ],
        &["t1|Parent|todo|t2", "t1.1|Child|todo|", "t1~2|Twin|blocked|"],
    );
    assert_eq!(store.all_decisions().unwrap().len(), 1);
    assert_eq!(store.memories_for("", &["src/page_cache/a.rs".into()]).unwrap()[0].text, "Mind the cache");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(3), ..Default::default() })]

    /// Whatever a file holds, it is refused, or imports to the same queue twice.
    #[test]
    fn any_markdown_imports_the_same_way_twice(
        text in r"(( |\t|# |## Phase 1|- \[ \] |- \[x\] |- \[ \]\* |T001 |T002 |\[P\] |1\. |1\.1 |after T001|한|a|b|```){0,4}\n){0,10}",
    ) {
        let store = Store::scratch().unwrap();
        let import = || match Input::parse(&File { path: "tasks.md".into(), text: text.clone() }) {
            Ok(Input::Backlog(backlog)) => store.import(backlog, Path::new("/")).ok(),
            _ => None,
        };
        if let Some(first) = import() {
            let second = import().unwrap();
            prop_assert_eq!(first.tasks, second.tasks);
            prop_assert!(second.added.is_empty() && second.updated.is_empty());
        }
    }

    #[test]
    fn damaged_json_is_refused_with_its_line(cut in 1usize..60, format in 0usize..4) {
        let whole = [
            "{\"tasks\": [\n{\"key\": \"a\", \"title\": \"A\", \"after\": [], \"files\": [\"src/a\"]}]}",
            "{\"userStories\": [\n{\"id\": \"1\", \"title\": \"A\", \"priority\": 1, \"passes\": false}]}",
            "{\"master\": {\"tasks\": [\n{\"id\": 1, \"title\": \"A\", \"status\": \"pending\"}]}}",
            "[\n{\"number\": 4, \"title\": \"A\", \"body\": \"text\", \"labels\": [{\"name\": \"x\"}]}]",
        ][format];
        let error = Input::parse(&File { path: "tasks.json".into(), text: whole[..cut].into() }).err().unwrap();
        prop_assert!(error.to_string().contains("tasks.json, line "));
    }
}

#[test]
fn new_work_is_never_taken_for_finished_work() {
    let story = |title| format!(r#"{{"userStories": [{{"id": "US-1", "title": "{title}", "passes": false}}]}}"#);
    for (name, old, new) in [
        ("TODO.md", "- [ ] Add tests".into(), "- [ ] Add tests for the API".into()),
        ("TODO.md", "- [ ] Add metrics".into(), "- [ ] Add metrics http endpoint".into()),
        ("TODO.md", "- [ ] Turn on caching".into(), "- [ ] Turn off caching".into()),
        ("TODO.md", "- [ ] Build part 1".into(), "- [ ] Build part 2".into()),
        ("TODO.md", "## Web\n- [x] Write tests".into(), "## Server\n- [ ] Write tests".into()),
        ("tasks.md", "- [ ] T001 Add login".into(), "- [ ] T001 Add rate limits\n- [ ] T002 Add login".into()),
        ("prd.json", story("Add login"), story("Export invoices")),
    ] {
        let (store, root) = (Store::scratch().unwrap(), tempfile::tempdir().unwrap());
        import(&store, root.path(), &[(name, &old)]);
        store.set_status(crate::TaskId(1), Status::Done, None).unwrap();
        import(&store, root.path(), &[(name, &new)]);
        assert_eq!(
            store.tasks().unwrap().iter().map(|task| task.status).collect::<Vec<_>>(),
            [Status::Done, Status::Todo],
            "{new}"
        );
    }
}

#[test]
fn the_users_edits_outlast_other_changes_and_a_late_criterion_is_not_ticked() {
    let (store, root) = (Store::scratch().unwrap(), tempfile::tempdir().unwrap());
    import(&store, root.path(), &[("TODO.md", "- [ ] One\n- [ ] Two\n")]);
    store
        .edit_task(crate::TaskId(1), crate::queue::Edit { when: Some("legal agrees".into()), ..Default::default() })
        .unwrap();
    store.close_task(crate::TaskId(2), Status::Done, None).unwrap();
    let edited = "**Now**\n- [ ] One\n- [ ] Two\n  - [ ] And more\n\nLater:\n- [ ] Three\n";
    assert_eq!(import(&store, root.path(), &[("TODO.md", edited)]), ["|One|held|", "|Two|done|", "|Three|held|"]);
    assert_eq!(store.write_back(backlog(&root.path().join("TODO.md")), |_| Ok(true)).unwrap(), []);
}

#[test]
fn large_phases_keep_their_order_with_few_links() {
    let (store, root) = (Store::scratch().unwrap(), tempfile::tempdir().unwrap());
    let phase =
        |n| format!("## Phase {n}\n") + &(0..50).map(|item| format!("- [ ] Item {n}.{item}\n")).collect::<String>();
    import(&store, root.path(), &[("TODO.md", &(phase(1) + &phase(2)))]);
    assert!(store.tasks().unwrap().iter().map(|task| task.after.len()).sum::<usize>() < 100);
    assert!((1..=50).all(|id| store.dependents(crate::TaskId(id)).unwrap().len() >= 50));
}

#[test]
fn an_item_that_may_be_a_closed_task_in_other_words_waits_for_a_person() {
    for (closed, old, new, expected) in [
        (Status::Done, "Add a serch box", "Add a search box", &[Status::Done, Status::Held][..]),
        (Status::Done, "Fix the login test", "Fix the logic test", &[Status::Done, Status::Held]),
        (Status::Done, "Add a search box", "Add a search box #12", &[Status::Done]),
        (Status::Done, "Add a search box", "Add a search box(thanks)", &[Status::Done]),
        (Status::Done, "検索を足す", "検索を足す(済)", &[Status::Done]),
        (Status::Todo, "로그인 화면 추가", "로그인 화면 추가하기", &[Status::Todo]),
        (Status::Done, "로그인 화면 추가", "로그인 화면 삭제", &[Status::Done, Status::Held]),
        (Status::Skipped, "Add CSV export", "Add PDF export", &[Status::Skipped, Status::Held]),
        (Status::Skipped, "T001 Add login", "T001 Export invoices", &[Status::Skipped, Status::Todo]),
        (Status::Failed, "T001 Add login", "T001 Export invoices", &[Status::Skipped, Status::Todo]),
    ] {
        let (store, root) = (Store::scratch().unwrap(), tempfile::tempdir().unwrap());
        import(&store, root.path(), &[("TODO.md", &format!("- [ ] {old}"))]);
        store.set_status(crate::TaskId(1), closed, None).unwrap();
        (0..2).for_each(|_| drop(import(&store, root.path(), &[("TODO.md", &format!("- [ ] {new}"))])));
        assert_eq!(store.tasks().unwrap().iter().map(|task| task.status).collect::<Vec<_>>(), expected, "{new}");
    }
    assert!(["T001", "T100", "t07"].iter().all(|key| key.parse::<crate::TaskId>().is_err()));
}

#[test]
fn what_waits_holds_back_what_follows_it() {
    let text = "- [ ] T001 Base\n- [ ] T002 Migrate (blocked on legal)\n- [ ] T003 Drop\n";
    check(&[("tasks.md", text)], &["T001|Base|todo|", "T002|Migrate (blocked on legal)|held|t1", "T003|Drop|todo|t2"]);
    let text = "- [ ] 1. Base\n- [ ]* 2. Extras\n  - [ ] 2.1 Themes\n    - [ ] 2.1.1 Dark\n";
    check(&[("tasks.md", text)], &["1|Base|todo|", "2.1.1|Dark|held|t1"]);
    let text = r#"{"id":"a","title":"A","status":"open","issue_type":"docs"}
{"id":"g","title":"Sign-off","status":"open","issue_type":"gate"}
{"id":"b","title":"B","status":"open","dependencies":[{"depends_on_id":"g","type":"blocks"}]}
{"id":"e","title":"Epic","status":"deferred","issue_type":"epic"}
{"id":"c","title":"C","status":"open","dependencies":[{"depends_on_id":"e","type":"parent-child"}]}"#;
    check(&[("issues.jsonl", text)], &["a|A|todo|", "g|Sign-off|held|", "b|B|todo|t2", "c|C|held|"]);
}

#[test]
fn order_is_read_as_people_write_it() {
    let text = "## Phase 2\n- [ ] Form <!-- id: form, after: db, api -->\n## Phase 1\n- [ ] Base\n\
        ## T1000 support\n- [ ] Tables <!-- id: db -->\n- [ ] Show a ✅ <!-- id=api -->\n";
    check(
        &[("TODO.md", text)],
        &["form|Form|todo|t2, t3, t4", "|Base|todo|", "db|Tables|todo|", "api|Show a ✅|todo|"],
    );
    let text = r#"[{"number": 1, "title": "A"}, {"number": 2, "title": "B", "body": "No longer blocked by #1"},
        {"number": 3, "title": "C", "body": "**Depends on:**\n- [ ] #1\n- #2"},
        {"number": 4, "title": "D", "body": "Blocked by https://example.com/a/b/issues/2"}]"#;
    check(&[("issues.json", text)], &["#1|A|todo|", "#2|B|todo|", "#3|C|todo|t1, t2", "#4|D|held|"]);
}

#[test]
fn a_mark_after_an_item_or_a_note_under_it_counts() {
    check(
        &[("TODO.md", "- [ ] Base\n- [ ] Fix the bug ✅\n- [ ] Drop it\n  on hold\n")],
        &["|Base|todo|", "|Fix the bug ✅|done|", "|Drop it|held|"],
    );
}

#[test]
fn a_box_that_is_not_read_is_named() {
    let text = "- [x] Done\n  - [ ] Left over\n\n## [ ] Heading\n> - [ ] Quoted\n\n```\n- [ ] Fenced\n";
    let Ok(Input::Backlog(backlog)) = Input::parse(&File { path: "TODO.md".into(), text: text.into() }) else {
        panic!()
    };
    let skipped = backlog.skipped.join("\n");
    assert!(["under \"Done\"", "Heading", "Quoted", "Fenced"].iter().all(|words| skipped.contains(words)), "{skipped}");
}

#[test]
fn knowledge_that_was_deleted_here_does_not_come_back() {
    let (store, root) = (Store::scratch().unwrap(), tempfile::tempdir().unwrap());
    let files = [
        (".handoff/tasks/t1-a/_task.todo.json", r#"{"id": "t1", "title": "A"}"#),
        (".handoff/sessions/1.closed.json", r#"{"decisions": [{"decision": "Use files"}]}"#),
        (".handoff/memory/m.json", r#"{"text": "Mind the cache"}"#),
    ];
    import(&store, root.path(), &files);
    store.forget_memory(crate::MemoryId(1)).unwrap();
    store.forget_decision(crate::DecisionId(1)).unwrap();
    import(&store, root.path(), &files);
    assert!(store.memories(0, 9).unwrap().is_empty() && store.all_decisions().unwrap().is_empty());
}
