//! What is found while the user is still at the keyboard, and what needs no settings.

use crate::support::*;

#[test]
fn a_missing_login_identity_or_key_stops_before_any_agent() {
    let mut rig = Rig::new("").tasks(&[""]);
    for (name, value, words) in [
        ("AUTH", r#"{"loggedIn": false}"#, "claude auth login"),
        ("VERSION", "2.0.1", "2.0.1 is too old"),
        ("GIT_CONFIG_GLOBAL", "/dev/null", "no identity"),
    ] {
        rig.env.insert(name.into(), value.into());
        has(&rig.run(2, &[]), words);
        has(&rig.exits(2, &["doctor", "--json"]), words);
        rig.env.remove(name);
    }
    rig.write("nightloop.toml", "[agent]\nprogram = 'no-such-program'\n");
    has(&rig.run(2, &[]), "npm install -g");
    rig.write("nightloop.toml", "\u{feff}[limits]\r\nround = 2\r\n");
    has(&rig.run(2, &[]), "line 2: unknown key `round`\nhint: did you mean `rounds`?");
    rig.write("nightloop.toml", "");
    rig.git("config commit.gpgsign true");
    rig.git("config gpg.program false");
    has(&rig.run(2, &[]), "cannot sign a commit without a prompt");
    assert_eq!(rig.calls(""), 0);
}

#[test]
fn landed_commits_are_signed_if_the_users_are() {
    let rig = Rig::new("").tasks(&[""]);
    rig.program("sign", "cat >/dev/null; printf '\\n[GNUPG:] SIG_CREATED \\n' >&2; printf -- '-----BEGIN PGP SIGNATURE-----\\nmark\\n-----END PGP SIGNATURE-----\\n'");
    rig.git("config commit.gpgsign true");
    rig.git("config gpg.program sign");
    rig.run(0, &[]);
    has(&rig.git("cat-file commit nightloop/main"), "gpgsig");
}

#[test]
fn a_red_base_names_its_likely_cause_and_can_be_repaired() {
    let rig = Rig::new("developer:t3:*) rm src/old; finish ;;").tasks(&[""]);
    rig.commit(&[(".gitignore", ".env\n"), ("src/test.sh", "test -e .env"), (".env", "KEY=1\n")]);
    has(&rig.run(2, &[]), "set `copy = [\".env\"]`");
    rig.write("nightloop.toml", "copy = ['.env']\n");
    rig.run(0, &[]);
    rig.commit(&[("src/old", "BROKEN 7\n")]);
    let rig = rig.tasks(&[""]);
    has(&rig.run(2, &[]), "BROKEN 7");
    rig.run(0, &["--repair"]);
    assert_eq!(rig.landed(), ["t1", "t3", "t2"]);
    rig.assert_never_red();
}

#[test]
fn detected_checks_count_only_if_they_are_green_on_the_base() {
    let rig = Rig::new("developer:t1:1) write untidy; finish ;;").tasks(&[""]);
    rig.program("npm", "case $2 in --no-*) ;; test) grep -q base src/base ;; lint) ! grep -r untidy src ;; *) echo no bundler; exit 1 ;; esac");
    rig.commit(&[("package.json", r#"{"scripts": {"test": "x", "lint": "x", "build": "x"}}"#)]);
    let printed = rig.ok(&["run"]);
    has(&printed, "Gates: test (`npm run test`), lint (`npm run lint`).");
    has(&printed, "Not a gate: build (`npm run build`), from package.json. It exited with 1:\n    no bundler");
    has(&printed, "Untested");
    has(&rig.call("developer-t1-2"), "untidy");
}

#[test]
fn a_project_with_no_commit_gets_tests_first() {
    let rig = Rig::bare(
        r#"developer:t2:1) echo notes > README; finish ;;
           developer:t2:2) mkdir src tests; echo '! grep -r BROKEN src' > tests/all.sh; touch src/.keep; printf 'test:\n\tsh tests/all.sh\n' > Makefile; finish ;;
           developer:t1:1) write BROKEN; finish ;;"#,
    );
    rig.write("TODO.md", "- [ ] Add a greeting\n");
    rig.ok(&["run", "TODO.md"]);
    assert_eq!((rig.landed(), rig.file("src/t1")), (vec!["t2".into(), "t1".into()], "ok".into()));
    has(&rig.call("developer-t2-2"), "No test command was found");
    rig.ok(&["accept"]);
    assert_eq!((rig.read("src/t1"), rig.read("TODO.md")), ("ok\n".into(), "- [x] Add a greeting\n".into()));
}

#[test]
fn set_up_runs_again_only_when_its_inputs_change_and_each_worktree_has_its_slot() {
    let rig = Rig::new("developer:t3:*) echo changed > deps ;; developer:t1:*) write $PORT; finish ;;")
        .tasks(&["", "t1", "t2"]);
    let log = rig.root.join("log");
    rig.write("../log", "");
    let settings = format!(
        "gate_jobs = 1\nsetup = 'echo $PORT >> {0}'\nsetup_inputs = ['deps']\n[env]\nPORT = '30{{slot}}'\n[confine]\nwrite = ['{0}']\n",
        log.display()
    );
    rig.write("nightloop.toml", &settings);
    ["t2", "t3"].iter().for_each(|id| drop(rig.run(0, &["-j", "1", id])));
    assert_eq!((rig.read("../log").matches("300").count(), rig.file("src/t1")), (2, "301".into()));
}
