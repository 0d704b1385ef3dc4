//! The loop: order, gates, review, rework, blockers and what is handed on.

use serde_json::json;

use crate::support::*;

#[test]
fn tasks_land_in_order_and_the_checkout_is_untouched() {
    let rig = Rig::new("developer:t2:*) cat src/t1 > src/t2; finish ;;").tasks(&["", "t1", ""]);
    rig.write("src/base", "half-written");
    let look = || rig.git("status --porcelain --branch --ignored") + &rig.git("diff");
    let before = look();
    has(&rig.run(0, &["t2"]), "uncommitted changes are left alone");
    assert_eq!(
        (rig.landed(), rig.file("src/t2"), rig.file("src/base")),
        (vec!["t1".into(), "t2".into()], "ok".into(), "base".into())
    );
    assert_eq!((look(), rig.statuses()[2].as_str()), (before, "todo"));
    has(&rig.call("developer-t2-1"), "Built t1.");
}

#[test]
fn rework_resumes_with_only_the_evidence_and_the_last_round_starts_afresh() {
    let rig = Rig::new(
        "developer:t1:1) write 'BROKEN 41'; finish ;;
         developer:t1:2) write second; echo kept > src/other; finish ;;
         reviewer:t1:1) judge request_changes major 'Handle zero' ;;
         reviewer:t1:2) judge approve minor 'Odd name' ;;",
    )
    .tasks(&[""]);
    rig.run(0, &[]);
    let (second, last, review) = (rig.call("developer-t1-2"), rig.call("developer-t1-3"), rig.call("reviewer-t1-2"));
    ["BROKEN 41", "--resume", "--model sonnet"].iter().for_each(|words| has(&second, words));
    lacks(&second, "How to work");
    ["Handle zero", "How to work", "--session-id", "--model opus"].iter().for_each(|words| has(&last, words));
    ["Handle zero", "-second", "--tools Read,Glob,Grep "].iter().for_each(|words| has(&review, words));
    lacks(&review, "+kept");
    assert_eq!(rig.landed(), ["t1"]);
    has(&rig.ok(&["show", "t1"]), "Odd name");
    has(&rig.ok(&["logs", "t1"]), "BROKEN 41");
}

#[test]
fn a_task_out_of_rounds_keeps_its_work_and_holds_only_its_dependents() {
    let rig = Rig::new(r#"developer:t1:[123]) write BROKEN; finish '"decisions":[{"decision":"Use XML"}]' ;;"#)
        .tasks(&["", "t1", ""]);
    rig.run(1, &[]);
    assert_eq!(rig.statuses(), ["failed", "todo", "done", "held"]);
    assert_eq!(rig.git(&format!("show {}:src/t1", rig.json(&["show", "t1"])["ref"].as_str().unwrap())), "BROKEN");
    assert_eq!((rig.calls("reviewer-t1"), rig.json(&["decisions"])), (0, json!([])));
    rig.ok(&["retry", "t1"]);
    rig.run(0, &[]);
    assert_eq!(rig.statuses(), ["done", "done", "done", "skipped"]);
    rig.assert_never_red();
}

#[test]
fn nothing_lands_without_a_change_or_a_clear_approval() {
    let rig = Rig::new(
        "developer:t1:*) finish ;; reviewer:t2:*) exit 0 ;; reviewer:t3:*) judge approve blocker 'Loses data' ;;",
    )
    .tasks(&["", "", ""]);
    rig.run(1, &[]);
    assert_eq!((&rig.statuses()[..3], rig.landed().len()), (&["failed"; 3].map(String::from)[..], 0));
    rig.script("");
    rig.ok(&["retry", "t2"]);
    rig.run(0, &[]);
    assert_eq!((rig.landed(), rig.calls("developer-t2")), (vec!["t2".into()], 1));
}

#[test]
fn tasks_that_pass_alone_and_fail_together_do_not_both_land() {
    let rig = Rig::new(
        "developer:t1:1) touch src/left; finish ;; developer:t2:1) touch src/right; finish ;;
         developer:t[12]:2) git diff --name-only HEAD | xargs rm ;;
         reviewer:*:1) for other in t1 t2 t3; do await calls/reviewer-$other-1; done ;;",
    )
    .tasks(&["", "", ""]);
    rig.run(0, &[]);
    assert_eq!((rig.landed().len(), rig.calls("developer")), (3, 4));
    has(&(rig.call("developer-t1-2") + &rig.call("developer-t2-2")), "left meets right");
    rig.assert_never_red();
}

#[test]
fn a_conflict_goes_back_until_its_markers_are_gone_but_a_changelog_merges_by_itself() {
    let rig = Rig::new(
        "developer:*:1) await calls/developer-t1-1; await calls/developer-t2-1; echo $TASK > src/base; echo $TASK >> CHANGELOG.md; finish ;;
         developer:*:2) finish ;;
         developer:*:3) echo both > src/base; finish ;;",
    )
    .tasks(&["", ""]);
    rig.commit(&[("CHANGELOG.md", "# Changes\n")]);
    rig.run(0, &[]);
    assert_eq!((rig.file("src/base"), rig.file("CHANGELOG.md").lines().count()), ("both".into(), 3));
    has(&(rig.call("developer-t1-2") + &rig.call("developer-t2-2")), "remove every marker: src/base\n");
}

#[test]
fn a_lock_file_is_regenerated_without_a_model() {
    let rig = Rig::new("developer:*) await calls/developer-t1-1; await calls/developer-t2-1; echo $TASK > uv.lock ;;")
        .tasks(&["", ""]);
    rig.program("uv", "[ \"$1\" != lock ] || ls src > uv.lock");
    rig.commit(&[("uv.lock", "base\n")]);
    rig.run(0, &[]);
    assert_eq!((rig.file("uv.lock"), rig.calls("developer"), rig.calls("reviewer")), ("base\nt1\nt2".into(), 2, 2));
}

#[test]
fn a_task_starts_on_a_candidate_and_survives_its_rework_or_failure() {
    let rig = Rig::new(
        "reviewer:t1:1) await calls/reviewer-t2-1; judge request_changes major Again ;;
         developer:t1:2) write second; finish ;;
         reviewer:t3:[123]) await calls/reviewer-t4-1; judge request_changes major Never ;;",
    )
    .tasks(&["", "t1", "", "t3"]);
    rig.run(1, &["-j", "4"]);
    assert_eq!((rig.landed(), rig.file("src/t1")), (vec!["t1".into(), "t2".into()], "second".into()));
    rig.ok(&["retry", "t3"]);
    rig.run(0, &[]);
    assert_eq!(rig.landed(), ["t1", "t2", "t3", "t4"]);
    assert_eq!((rig.calls("developer-t2"), rig.calls("developer-t4")), (1, 1));
}

#[test]
fn blockers_run_tonight_questions_wait_and_follow_ups_are_for_later() {
    let rig = Rig::new(
        r#"developer:t[12]:1) await calls/developer-t1-1; await calls/developer-t2-1; echo begun > src/$TASK-part; block 'Add the parser' false ;;
           developer:t3:1) block 'Which currency?' true ;;
           developer:t1:2) write; finish '"follow_ups":[{"title":"Cache the index"},{"title":"cache the indexes"}]' ;;"#,
    )
    .tasks(&["", "", ""]);
    rig.run(1, &[]);
    assert_eq!(rig.statuses(), ["done", "done", "blocked", "done", "todo"]);
    assert_eq!((rig.landed()[0].as_str(), rig.file("src/t1-part")), ("t4", "begun".into()));
    rig.ok(&["answer", "t3", "Use euros"]);
    rig.run(0, &[]);
    has(&rig.call("developer-t3-2"), "Use euros");
}

#[test]
fn a_night_cannot_feed_itself() {
    let rig = Rig::new("developer:*) block \"Build the piece under $TASK\" false ;;").tasks(&[""]);
    rig.run(1, &[]);
    assert_eq!(rig.statuses(), ["todo", "todo", "blocked"]);
}

#[test]
fn decisions_lessons_and_local_rules_are_handed_on() {
    let rig = Rig::new(
        r#"developer:t1:1) write; finish '"decisions":[{"decision":"Keep cents","reason":"Floats round"}],"lessons":[{"text":"Mind the cache","paths":["src"]}]' ;;
           *:t2:1) cat CLAUDE.local.md >> "$PROMPT" ;;"#,
    )
    .tasks(&["", "t1"]);
    rig.write("CLAUDE.local.md", "Prefer tabs");
    rig.write(".nightloop/prompts/reviewer.md", "Be terse. {% include 'task.md' %}");
    rig.run(0, &["t1"]);
    rig.run(0, &[]);
    for call in ["developer-t2-1", "reviewer-t2-1"] {
        ["[unverified] Keep cents (why: Floats round)", "Mind the cache", "Prefer tabs"]
            .iter()
            .for_each(|words| has(&rig.call(call), words));
    }
    has(&rig.call("reviewer-t2-1"), "Be terse.");
    assert_eq!(rig.file("CLAUDE.local.md"), "");
    has(&rig.json(&["report", "r1"])["sessions"][0]["decisions"].to_string(), "Keep cents");
}

#[test]
fn prompts_do_not_grow_with_the_project() {
    let rig = Rig::new("").tasks(&[""]);
    let memories: Vec<_> =
        (0..500).map(|n| json!({"text": format!("Build rule {n} for t1"), "paths": ["src/"]})).collect();
    rig.load(json!({"memories": memories}));
    let mut mcp = rig.mcp();
    (0..200).for_each(|n| {
        drop(mcp.call("decide", json!({"decision": format!("Build t1 in manner {n}"), "reason": "x".repeat(300)})))
    });
    rig.run(0, &[]);
    assert!(rig.call("developer-t1-1").split("ARGUMENTS").next().unwrap().len() < 8_000);
}

#[test]
fn profiles_choose_the_agents() {
    let rig = Rig::new("tester:t2:1) echo junk > src/junk; judge request_changes major Crashes ;; reviewer:all:1) fail server_error ;; reviewer:all:2) judge approve major 'Merge the two parsers' ;;").tasks(&["", ""]);
    rig.ok(&["edit", "t2", "--profile", "full", "--model", "haiku"]);
    rig.run(0, &["--profile", "express"]);
    assert_eq!([rig.calls("reviewer-t1"), rig.calls("tester-t2"), rig.calls("reviewer-t2")], [0, 2, 1]);
    has(&rig.call("developer-t2-2"), "--model haiku");
    assert_eq!(
        (rig.file("src/junk"), &rig.json(&["show", "t3"])["title"]),
        (String::new(), &json!("Merge the two parsers"))
    );
}

#[test]
fn commits_and_repositories_that_an_agent_makes_lose_nothing() {
    let rig = Rig::new(
        "developer:*) write; git add -A; git commit -qm mine; git init -q src/new; echo x > src/new/file; finish ;;",
    )
    .tasks(&[""]);
    rig.run(0, &[]);
    assert_eq!(
        (rig.file("src/t1"), rig.file("src/new/file"), rig.git("rev-list --count nightloop/main")),
        ("ok".into(), "x".into(), "2".into())
    );
}

#[test]
fn the_demo_shows_a_rework_and_a_blocker() {
    let printed = Rig::bare("").ok(&["demo"]);
    ["scripted", "tests failed", "changes requested", "blocked", "7 tasks landed"]
        .iter()
        .for_each(|words| has(&printed, words));
}

#[test]
fn the_same_blocker_twice_is_a_question() {
    let rig = Rig::new("developer:t1:*) block 'Add the parser' false ;; reviewer:t2:*) await calls/developer-t1-2 ;;")
        .tasks(&[""]);
    has(&rig.run(1, &[]), "t2 was for this, and did not help");
    assert_eq!(rig.calls("developer-t1"), 2);
}

#[test]
fn what_the_set_up_writes_is_not_a_change() {
    let rig = Rig::new("developer:t1:*) finish ;;").tasks(&["", ""]);
    rig.commit(&[("nightloop.toml", "setup = 'touch generated'"), ("src/test.sh", "test -e generated")]);
    rig.run(1, &[]);
    assert_eq!((rig.landed(), rig.git("ls-tree nightloop/main generated")), (vec!["t2".into()], String::new()));
}

#[test]
fn a_lock_file_is_never_left_for_an_agent_to_merge() {
    let rig = Rig::new(
        "developer:*:1) await calls/developer-t1-1; await calls/developer-t2-1; echo $TASK | tee go.sum > src/base ;;
         developer:*:2) wc -l < go.sum > src/base ;;",
    )
    .tasks(&["", ""]);
    rig.commit(&[("go.sum", "base\n")]);
    rig.run(0, &[]);
    has(&(rig.call("developer-t1-2") + &rig.call("developer-t2-2")), "run `go mod tidy`");
    assert_eq!(rig.file("src/base"), "1");
}
