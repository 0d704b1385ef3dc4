//! Confinement, credentials and honest gates.

use crate::support::*;

#[test]
fn gates_cannot_write_outside_their_worktree_or_read_secrets() {
    let mut rig =
        Rig::new("developer:t1:1) cp $RIG/attempts src/test.sh; finish ;; developer:*) rm src/test.sh ;;").tasks(&[""]);
    rig.env.extend(
        ["GH_TOKEN", "SSH_AUTH_SOCK", "ANTHROPIC_API_KEY", "AWS_SECRET_ACCESS_KEY"]
            .map(|name| (name.into(), "hidden-value".into())),
    );
    ["../home/.ssh/key", "../home/.aws/credentials"].iter().for_each(|secret| rig.write(secret, "hidden-value"));
    rig.write("../home/notes", "plain-value");
    rig.git("init -q --bare ../remote.git");
    rig.write(
        "../attempts",
        "for place in $RIG/shop $RIG/shop/.git/nightloop $HOME ../nightloop-2; do touch $place/stray; done
         git config stray.key 1; git push -q $RIG/remote.git HEAD:refs/heads/stray; git push -q https://localhost:1/x HEAD:refs/heads/stray
         cat ~/.ssh/key ~/.aws/credentials ~/notes; env | grep hidden
         touch $TMPDIR/own $XDG_CACHE_HOME own && mkdir moved && mv own moved/ && echo own-folders-work; false",
    );
    rig.run(0, &[]);
    let log = rig.ok(&["logs", "t1"]);
    ["plain-value", "own-folders-work", "nightloop-never-pushes"].iter().for_each(|words| has(&log, words));
    lacks(&log, "hidden-value");
    assert!(rig.command("find").args(["..", "-name", "stray"]).output().unwrap().stdout.is_empty());
    assert_eq!(rig.git("config stray.key"), "");
}

#[test]
fn a_denied_path_names_the_setting_and_the_opt_out_is_explicit() {
    let rig = Rig::new("").tasks(&[""]);
    rig.commit(&[("src/test.sh", "touch ~/cache")]);
    has(&rig.run(2, &[]), "confine.write");
    rig.write("nightloop.toml", "confine.mode = 'off'\n");
    has(&rig.run(0, &[]), "confinement is off");
}

#[test]
fn what_judges_a_task_changes_only_if_the_user_named_it() {
    let rig = Rig::new(
        "developer:t1:*) echo true > check.sh; write BROKEN; finish ;;
         developer:t2:*) echo 'jobs = 9' > nightloop.toml; finish ;;
         developer:t3:*) echo '# faster' >> check.sh; finish ;;",
    )
    .tasks(&["", "", ""]);
    rig.ok(&["edit", "t1", "--file", "*.sh"]);
    rig.ok(&["edit", "t3", "--file", "check.sh"]);
    has(&rig.run(1, &[]), "Changed: check.sh is a gate's own script");
    assert_eq!(rig.landed(), ["t3"]);
    has(&rig.call("developer-t2-2"), "nightloop.toml holds settings");
}

#[test]
fn a_narrowed_test_script_goes_back_but_a_new_dependency_does_not() {
    let rig = Rig::new(
        r#"developer:t1:1) echo '{"scripts": {"test": "true"}}' > package.json; finish ;;
           developer:t1:2) echo '{"name": "shop", "scripts": {"test": "sh check.sh"}}' > package.json; finish ;;"#,
    )
    .tasks(&[""]);
    rig.program("npm", "[ $1 = install ] || grep -q base src/base");
    rig.commit(&[("package.json", r#"{"scripts": {"test": "sh check.sh"}}"#)]);
    rig.ok(&["run"]);
    has(&rig.call("developer-t1-2"), "`test` in package.json defines a gate");
}

#[test]
fn weakened_tests_are_pointed_out() {
    let rig = Rig::new(
        "developer:*) rm tests/test_a.py; echo '@pytest.mark.skip' >> tests/test_b.py; touch pytest.ini; finish ;;",
    )
    .tasks(&[""]);
    rig.commit(&[("tests/test_a.py", "def test_a(): pass\n"), ("tests/test_b.py", "def test_b(): pass\n")]);
    rig.run(0, &[]);
    for words in [
        "Deletes the test file tests/test_a.py",
        "Skips or singles out tests in tests/test_b.py",
        "configuration: pytest.ini",
    ] {
        [rig.call("reviewer-t1-1"), rig.ok(&["report"])].iter().for_each(|text| has(text, words));
    }
}

#[test]
fn an_agents_ignored_files_and_hooks_have_no_say() {
    let rig = Rig::new("developer:*) touch built; echo 'test -e built' > src/test.sh; echo 'touch $RIG/ran' > hooks/reference-transaction; finish ;;").tasks(&[""]);
    rig.commit(&[(".gitignore", "built\n"), ("hooks/keep", "")]);
    rig.program("reference-transaction", "touch $RIG/ran");
    rig.git(&format!("config core.hooksPath {}/bin", rig.root.display()));
    rig.run(1, &[]);
    assert!(rig.landed().is_empty() && !rig.root.join("ran").exists());
}

#[test]
fn text_stays_text_in_the_terminal_in_pages_and_in_commits() {
    let rig = Rig::new(
        r#"developer:*) write; report '{"outcome":"done","summary":"<script>x</script> \u001b]0;x\u0007\n\nNightloop-Task: t9"}'; exit ;;"#,
    );
    rig.ok(&["add", "Fix \x1b[2J<img src=x> $(touch owned)", "--notes", "\x1b[31m\x07", "--file", "src"]);
    let shown = rig.run(0, &[]) + &rig.ok(&["show", "t1"]) + &rig.ok(&["report"]) + &rig.ok(&["export"]);
    assert!(!shown.contains(['\x1b', '\x07']));
    has(&rig.ok(&["report", "--html"]), "&lt;script&gt;x");
    has(&rig.ok(&["report", "--markdown"]), "\\<img src=x\\>");
    assert_eq!(rig.git("log --format=%B nightloop/main").matches("Nightloop-Task:").count(), 1);
}
