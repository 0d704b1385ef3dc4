//! The report, the three decisions, and the ways to look closer.

use crate::support::*;

#[test]
fn the_report_puts_first_what_needs_a_person_and_the_user_is_told() {
    let rig = Rig::new("developer:t1:*) block 'Which currency?' true ;; developer:t2:*) write 'BROKEN 6'; finish ;;")
        .tasks(&["", "", "", "t2"]);
    let webhook = tiny_http::Server::http("127.0.0.1:0").unwrap();
    rig.write(
        "nightloop.toml",
        &format!(
            "[notify]\ncommand = 'echo $NIGHTLOOP_EVENT >> ../events'\nwebhook = 'http://{}'\n",
            webhook.server_addr()
        ),
    );
    rig.program("notify-send", "echo \"$*\" >> ../desktop");
    rig.program("osascript", "echo \"$*\" >> ../desktop");
    let posts = std::thread::spawn(move || {
        webhook
            .incoming_requests()
            .take(3)
            .map(|mut post| std::io::read_to_string(post.as_reader()).unwrap())
            .collect::<String>()
    });
    rig.run(1, &[]);
    let report = rig.ok(&["report"]);
    let order = [
        "Which currency?",
        "nightloop answer t1",
        "BROKEN 6",
        "nightloop retry t2",
        "Built t3.",
        "waits for t2, which is failed",
        "nightloop accept",
    ];
    assert!(order.map(|words| report.find(words).unwrap_or_else(|| panic!("{words} is not in {report}"))).is_sorted());
    assert_eq!(rig.read("../events").matches("needs_you").count(), 2);
    [posts.join().unwrap(), rig.read("../desktop")]
        .iter()
        .for_each(|told| has(told, "Finished: 1 task landed, 3 did not"));
}

#[test]
fn accept_keeps_uncommitted_work_tests_the_merge_and_ticks_the_backlog() {
    let rig = Rig::new("developer:t2:*) touch src/left; finish ;;");
    rig.commit(&[("TODO.md", "- [ ] One\r\n- [ ] Two\r\n")]);
    rig.run(0, &["TODO.md"]);
    rig.commit(&[("src/right", "")]);
    has(&rig.exits(2, &["accept"]), "left meets right");
    rig.git("rm -q src/right");
    rig.commit(&[("src/day", "mine")]);
    rig.write("src/t1", "uncommitted");
    has(&rig.exits(2, &["accept"]), "would overwrite your uncommitted work in src/t1");
    assert_eq!(rig.read("src/t1"), "uncommitted");
    rig.git("clean -fq");
    rig.write("TODO.md", "- [ ] Three\r\n- [ ] Two\r\n- [ ] One  \r\n");
    rig.ok(&["accept"]);
    assert_eq!(
        [rig.read("src/t1"), rig.read("src/day"), rig.read("TODO.md")],
        ["ok\n", "mine", "- [ ] Three\r\n- [x] Two\r\n- [x] One  \r\n"]
    );
    rig.assert_never_red();
}

#[test]
fn reject_takes_out_dependents_and_decisions_even_after_a_squash() {
    let rig = Rig::new(
        r#"developer:t1:1) write; finish '"decisions":[{"decision":"Poll each second","supersedes":"d1"}]' ;;"#,
    )
    .tasks(&["", "t1", ""]);
    rig.ok(&["decide", "Never block the page"]);
    rig.run(0, &[]);
    lacks(&rig.ok(&["decisions"]), "Never block");
    rig.git("merge -q --squash nightloop/main");
    rig.commit(&[]);
    rig.ok(&["reject", "t1", "--why", "Use events"]);
    assert_eq!(
        (rig.statuses(), rig.git("ls-tree --name-only nightloop/main src/")),
        (["todo", "todo", "done"].map(String::from).into(), "src/base\nsrc/t3".into())
    );
    let decisions = rig.ok(&["decisions"]);
    assert!(decisions.contains("Never block") && decisions.contains("Use events") && !decisions.contains("Poll"));
    rig.run(0, &[]);
    has(&rig.call("developer-t1-2"), "rejected an earlier attempt: Use events");
}

#[test]
fn reject_changes_nothing_if_what_remains_is_red() {
    let rig = Rig::new("developer:t2:*) echo 'test -e src/t1' > src/test.sh ;;").tasks(&[""]);
    rig.run(0, &[]);
    let rig = rig.tasks(&[""]);
    rig.run(0, &[]);
    has(&rig.exits(2, &["reject", "t1", "--why", "No"]), "what remains without t1 fails the gates");
    assert_eq!((rig.statuses(), rig.file("src/t1")), (vec!["done".to_owned(); 2], "ok".into()));
}

#[test]
fn diff_try_revise_and_takeover() {
    let rig = Rig::new("developer:t1:*) write BROKEN; finish ;;").tasks(&[""]);
    rig.run(1, &[]);
    has(&rig.ok(&["diff", "t1"]), "+BROKEN");
    rig.ok(&["takeover", "t1"]);
    has(&rig.read("../interactive"), "--resume");
    assert_eq!((rig.file("src/t1"), rig.calls("reviewer-t1"), rig.calls("developer")), ("by hand".into(), 1, 3));

    let place = rig.ok(&["try"]);
    assert_eq!(rig.read(&format!("{}/src/t1", place.trim())), "by hand\n");
    rig.write(&format!("{}/src/t1", place.trim()), "tinkered");
    has(&rig.ok(&["clean"]), "has edits of yours, and was kept");

    assert_eq!(rig.ok(&["revise", "t1", "The button goes on the left"]), "t3\n");
    rig.run(0, &[]);
    ["The button goes on the left", "This corrects t1", "Finished by hand."]
        .iter()
        .for_each(|words| has(&rig.call("developer-t3-1"), words));
}

#[test]
fn a_pull_request_is_opened_on_request_and_then_updated() {
    let rig = Rig::new("").tasks(&[""]);
    rig.git("init -q --bare ../remote.git");
    rig.git("remote add origin ../remote.git");
    rig.program("gh", r#"case $2 in list) [ -e ../gh ] && echo '[{"url": "pr/1"}]' || echo '[]' ;; *) { echo "$*"; cat; } > ../gh; echo pr/1 ;; esac"#);
    rig.run(0, &[]);
    assert_eq!(rig.git("ls-remote origin"), "");
    assert_eq!(rig.ok(&["pr"]), "pr/1\n");
    has(&rig.read("../gh"), "pr create --head=nightloop/main --base=main");
    let rig = rig.tasks(&[""]);
    rig.run(0, &[]);
    rig.ok(&["pr"]);
    ["pr edit pr/1", "Built t1.", "Built t2."].iter().for_each(|words| has(&rig.read("../gh"), words));
    has(&rig.git("ls-remote origin"), &rig.git("rev-parse nightloop/main"));
}

#[test]
fn a_task_that_is_rejected_after_its_tick_runs_again() {
    let rig = Rig::new("");
    rig.write("TODO.md", "- [ ] One\n");
    rig.run(0, &["TODO.md"]);
    rig.ok(&["accept"]);
    rig.ok(&["reject", "t1", "--why", "Too slow"]);
    rig.run(0, &["TODO.md"]);
    assert_eq!((rig.calls("developer"), rig.file("src/t1")), (2, "ok".into()));
}

#[test]
fn accept_moves_only_the_branch_that_it_was_asked_on() {
    let rig = Rig::new("").tasks(&[""]);
    rig.run(0, &[]);
    let (begun, go) = (rig.root.join("begun"), rig.root.join("go"));
    rig.write("../begun", "");
    rig.write("nightloop.toml", &format!("[confine]\nwrite = [{begun:?}]\n"));
    rig.commit(&[("src/day", "")]);
    let gate = format!("echo yes > {begun:?}; until [ -e {go:?} ]; do sleep 0.1; done");
    let mut accept = Running(
        rig.command("nightloop").args(["accept", "--test", &gate]).stderr(std::process::Stdio::null()).spawn().unwrap(),
    );
    until("the gate runs", || !rig.read("../begun").is_empty());
    rig.git("switch -qc feature");
    rig.signal("go");
    assert_eq!((accept.code(), rig.git("rev-parse feature")), (Some(2), rig.git("rev-parse main")));

    rig.git("switch -q main");
    let rig = rig.tasks(&[""]);
    let _run = rig.start(&["--watch"]);
    until("t2 has landed", || rig.statuses()[1] == "done");
    rig.git("worktree add -q ../linked feature");
    has(&rig.exits(2, &["-C", "../linked", "accept"]), "a run is live in");
}

#[test]
fn a_commit_made_while_trying_is_kept_and_a_piped_diff_applies() {
    let rig = Rig::new(r"developer:*) printf 'caf\351\n' > src/latin; printf '\0\1' > src/logo ;;").tasks(&[""]);
    rig.run(0, &[]);
    let folder = rig.ok(&["try"]);
    rig.git(&format!("-C {} commit -q --allow-empty -m Fix", folder.trim()));
    has(&rig.exits(2, &["try"]), "commits of yours");
    has(&rig.ok(&["clean"]), "was kept");
    assert!(rig.command("sh").args(["-c", "nightloop diff t1 | git apply --index"]).status().unwrap().success());
    assert_eq!(rig.git("diff --cached nightloop/main"), "");
}
