//! The queue, importing, planning and drafting. Each format's reader has its own tests in the store.

use serde_json::json;

use crate::support::*;

#[test]
fn a_bad_file_is_refused_whole_with_the_tasks_or_the_line() {
    let rig = Rig::new("");
    for (text, words) in [
        (
            r#"{"tasks": [{"title": "Fine"}, {"key": "a", "title": "A", "after": ["b"]}, {"key": "b", "title": "B", "after": ["a"]}]}"#,
            "cycle: \"a\", \"b\"",
        ),
        (r#"{"tasks": [{"title": "Fine"}, {"key": "a", "title": "A", "after": ["z"]}]}"#, "\"a\" comes after \"z\""),
        ("{\"tasks\": [\n{\"title\": \"A\", \"afer\": []}]}", "line 2: unknown field `afer`"),
        (r#"{"tasks": [{"title": "A", "files": ["../up"]}]}"#, "not a path in the repository"),
        (&format!(r#"[{}{{"title": "x"}}]"#, "{\"title\":\"x\"},".repeat(100_001)), "over the limit of 100,000 tasks"),
    ] {
        rig.write("tasks.json", text);
        has(&rig.exits(2, &["import", "tasks.json"]), words);
    }
    std::fs::File::create(rig.repo.join("big.md")).unwrap().set_len(51 << 20).unwrap();
    has(&rig.exits(2, &["import", "big.md"]), "50 MB");
    assert!(rig.statuses().is_empty());
    has(&rig.run(2, &[]), "`nightloop run tasks.json`");
}

#[test]
fn the_plan_keeps_apart_what_overlaps_and_says_why() {
    let rig = Rig::new("");
    rig.commit(&[("src/cart.rs", "fn total_price() {}"), ("TODO.md", "- [ ] Round total_price")]);
    for arguments in [
        &["A", "--file", "src/new/**", "--file", "Cargo.lock", "--estimate", "2h"][..],
        &["B", "--file", "src/*/a.rs"],
        &["C", "--file", "Cargo.lock", "--file", "src/cart.rs", "--priority", "high"],
        &["Round total_price"],
        &["E", "--after", "t1", "--when", "legal agrees"],
    ] {
        rig.ok(&[&["add"], arguments].concat());
    }
    assert_eq!(rig.json(&["plan"])["sessions"][0]["tasks"], json!(["t3", "t1"]));
    let plan = rig.ok(&["-C", "src", "plan"]);
    ["shares src/*/a.rs with t1", "shares src/cart.rs with t3", "held: starts when: legal agrees"]
        .iter()
        .for_each(|words| has(&plan, words));
    lacks(&rig.json(&["plan"]).to_string(), "TODO.md");
    has(&rig.exits(2, &["edit", "t1", "--after", "t5"]), "cycle");
    has(&rig.exits(2, &["plan", "t9"]), "there is no task t9");
}

#[test]
fn conditions_claims_labels_and_skips_decide_what_runs() {
    let rig = Rig::new("").tasks(&["", "", "", "", "", "", "t6", ""]);
    for (id, when) in [("t1", "2001-01-01"), ("t2", "2999-01-01"), ("t3", "$ test -e src/base"), ("t4", "$ false")] {
        rig.ok(&["edit", id, "--when", when]);
    }
    rig.ok(&["timer", "start", "t5"]);
    rig.ok(&["skip", "t6"]);
    rig.ok(&["edit", "t8", "--label", "web"]);
    rig.run(0, &["--label", "web"]);
    assert_eq!(rig.landed(), ["t8"]);
    rig.run(0, &[]);
    assert_eq!(rig.statuses(), ["done", "held", "done", "held", "todo", "skipped", "done", "done"]);
    rig.ok(&["timer", "stop"]);
    assert!(["t5", "t8"].iter().all(|id| rig.json(&["show", id])["actual_minutes"].as_f64() > Some(0.0)));
    assert_eq!(rig.json(&["plan"])["pace"]["measured"], 4);
}

#[test]
fn a_dry_run_changes_nothing_and_agents_leave_the_backlog_alone() {
    let rig = Rig::new(
        "developer:t1:1) echo '- [x] One' > TODO.md; write; finish ;; developer:t1:2) git show HEAD:TODO.md > TODO.md ;;",
    );
    rig.commit(&[("TODO.md", "- [ ] One\n\n## Icebox\n- [ ] Two\n")]);
    has(&rig.ok(&["import", "TODO.md", "--dry-run"]), "held     t2 Two: listed under \"Icebox\"");
    has(&rig.ok(&["plan", "TODO.md"]), "t1 One");
    assert!(!rig.repo.join(".git/nightloop").exists());
    rig.run(0, &["TODO.md"]);
    has(&rig.call("developer-t1-2"), "TODO.md is the backlog");
    rig.ok(&["import", "TODO.md", "--write-back"]);
    assert_eq!(rig.read("TODO.md"), "- [x] One\n\n## Icebox\n- [ ] Two\n");
}

#[test]
fn the_planner_is_asked_once_never_overrides_and_may_fail() {
    let rig = Rig::new(
        r#"planner:all:1) report '{"tasks":[{"id":"t1","files":["x"],"after":["t2"]},{"id":"t2","files":["src/b"],"after":["t3"]},
           {"id":"t3","after":["t2"]},{"id":"t4","question":"Deploy where?"}]}' | tr -d '\n'; exit ;;
           planner:all:2) exit 1 ;;"#,
    )
    .tasks(&[""]);
    ["Second", "Third", "Deploy"].iter().for_each(|title| drop(rig.ok(&["add", title])));
    has(&rig.run(1, &[]), "question: t4 Deploy: Deploy where?");
    lacks(&rig.call("planner-all-1"), "Build t1");
    let tasks = rig.json(&["tasks"]);
    assert_eq!([&tasks[0]["after"], &tasks[1]["after"], &tasks[2]["after"]], [&json!([]), &json!(["t3"]), &json!([])]);
    rig.ok(&["answer", "t4", "Staging"]);
    rig.run(0, &[]);
    assert_eq!(rig.calls("planner"), 1);
    rig.ok(&["add", "Fifth"]);
    has(&rig.run(0, &[]), "going on without it");
}

#[test]
fn a_draft_is_shown_before_it_is_added_and_links_its_spec() {
    let rig = Rig::new(
        r#"planner:*) report '{"tasks":[{"id":"a","title":"Write CSV","sections":["export"]},{"id":"b","title":"Add the button","after":["a"]}]}'; exit ;;"#,
    );
    rig.write("SPEC.md", "# Shop\n## Export\nOrders leave as CSV.\n");
    has(&rig.ok(&["draft", "SPEC.md"]), "Nothing was added");
    has(&rig.call("planner-all-1"), "Orders leave as CSV");
    assert!(rig.statuses().is_empty());
    has(&rig.ok(&["draft", "--yes"]), "Added t1, t2.");
    assert_eq!(
        (&rig.json(&["tasks"])[1]["after"], &rig.json(&["spec", "status"])[0]["section"]),
        (&json!(["t1"]), &json!("SPEC.md#export"))
    );
}

#[test]
fn plan_tells_ids_from_files_and_imports_nothing() {
    let rig = Rig::new("").tasks(&["", ""]);
    has(&rig.ok(&["plan", ""]), "2 tasks in");
    has(&rig.ok(&["plan", " t1"]), "1 task in");
    has(&rig.exits(2, &["plan", "T001"]), "is not a task id");
    rig.write("t9", "- [ ] From a file\n");
    has(&rig.ok(&["plan", "t9"]), "From a file");
    assert_eq!(rig.statuses().len(), 2);
}
