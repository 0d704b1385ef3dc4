//! Rejecting a task after the user, or other tasks, have moved on.

use crate::support::*;

const REJECT: &[&str] = &["reject", "t1", "--why", "Wrong API"];

#[test]
fn a_dependent_that_had_not_landed_goes_back_to_its_developer() {
    let script = "developer:t1:*) write v$N; finish ;; developer:t2:*) write \"on $(cat src/t1)\"; finish ;;
        developer:t3:*) cp src/t2 src/t3; finish ;; reviewer:t[23]:1) await never ;;";
    for is_live in [true, false] {
        let rig = Rig::new(script).tasks(&["", "t1", "t2"]);
        let mut run = rig.start(&[]);
        until("both are in review on t1", || rig.calls("reviewer") == 3 && rig.statuses()[0] == "done");
        if is_live {
            rig.ok(REJECT);
            assert_eq!(run.code(), Some(0));
        } else {
            rig.ok(&["stop"]);
            rig.ok(REJECT);
            rig.run(0, &[]);
        }
        assert_eq!(rig.file("src/t3"), "on v2", "live: {is_live}");
    }
}

#[test]
fn the_task_that_conflicts_with_the_user_can_go_even_after_an_amend() {
    for commit in ["commit -qam Mine", "commit -qa --amend -m Mine"] {
        let rig = Rig::new("developer:t1:*) echo night > src/base; finish ;;").tasks(&["", ""]);
        rig.commit(&[("src/other", "")]);
        rig.run(0, &[]);
        rig.write("src/base", "mine\n");
        rig.git(commit);
        assert_eq!(rig.exits(2, &["accept"]).contains("git merge"), !commit.contains("amend"));
        rig.ok(REJECT);
        has(&rig.ok(&["accept"]), "Accepted 1 task");
        assert_eq!([rig.read("src/base"), rig.read("src/t2")], ["mine\n", "ok\n"]);
    }
}

#[test]
fn its_changelog_line_goes_too_even_after_a_squash() {
    let rig = Rig::new("developer:*) echo \"- $TASK\" >> CHANGELOG.md ;;").tasks(&["", ""]);
    rig.commit(&[("CHANGELOG.md", "# Changes\n")]);
    rig.run(0, &[]);
    rig.ok(&["accept"]);
    rig.git("reset -q --soft HEAD~2");
    rig.git("commit -qm Squashed");
    rig.ok(REJECT);
    has(&rig.ok(&["accept"]), "Brought main up to date");
    assert_eq!(rig.read("CHANGELOG.md"), "# Changes\n- t2\n");
    assert!(!rig.repo.join("src/t1").exists());
}

#[test]
fn a_pull_request_from_before_that_brings_it_in_is_named_with_a_command_that_works() {
    let script = "developer:t1:1) sed -i.old s/^1$/old/ src/base; rm src/base.old; finish ;; developer:t1:*) ;;
        developer:t2:*) echo more >> src/base; finish ;;";
    for merge in [&["merge -q pr"][..], &["merge -q --squash pr", "commit -qm Squashed"], &["cherry-pick ..pr"]] {
        for is_redone in [false, true] {
            let rig = Rig::new(script).tasks(&["", ""]);
            rig.commit(&[("src/base", "1\n2\n3\n4\n5\n")]);
            rig.run(0, &["-j", "1"]);
            rig.git("branch pr nightloop/main");
            rig.commit(&[("src/mine", "ok")]);
            rig.ok(REJECT);
            if is_redone {
                rig.run(0, &[]);
            }
            lacks(&rig.ok(&["status"]), "you rejected");
            merge.iter().for_each(|command| drop(rig.git(command)));
            has(&rig.ok(&["report"]), "you rejected in t1");
            let reply = rig.ok(&["accept"]);
            if let Some(command) = rig.json(&["status"])["lingering"][0]["command"].as_str() {
                has(&reply, command);
                rig.git(&command.replace("git revert", "revert --no-edit"));
            }
            assert_eq!(rig.read("src/base"), "1\n2\n3\n4\n5\nmore\n", "{merge:?}");
            assert_eq!(rig.repo.join("src/t1").exists(), is_redone);
            lacks(&rig.ok(&["accept"]), "you rejected");
        }
    }
}

#[test]
fn a_revert_that_waits_for_accept_is_shown_until_the_same_change_is_made_again() {
    let rig = Rig::new("").tasks(&["", ""]);
    rig.run(0, &[]);
    rig.ok(&["accept"]);
    rig.ok(REJECT);
    has(&rig.ok(&["status"]), "rejected in t1; `nightloop accept` takes it out");
    rig.run(0, &[]);
    lacks(&rig.ok(&["status"]), "you rejected");
}

#[test]
fn no_revert_is_proposed_that_would_take_out_other_work() {
    let start = |script| {
        let rig = Rig::new(script).tasks(&["", ""]);
        rig.run(0, &["t1"]);
        rig.git("branch pr nightloop/main");
        rig.ok(REJECT);
        rig
    };
    let built_on = start("developer:t1:1) touch src/a; chmod +x src/base; finish ;;");
    built_on.git("merge -q --squash pr");
    built_on.git("commit -qm Squashed");
    built_on.run(0, &["t1"]);
    has(&built_on.ok(&["accept"]), "rejected in t1; later work builds on it");

    let made_by_another = start("developer:*) touch src/a; finish ;;");
    made_by_another.run(0, &["t2"]);
    lacks(&made_by_another.ok(&["accept"]), "you rejected");

    let moved = start("developer:t1:1) rm src/base; finish ;;");
    moved.git("mv src/base src/core");
    moved.git("commit -qm Move");
    lacks(&moved.ok(&["status"]), "you rejected");
}
