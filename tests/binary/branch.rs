//! The landing branch from one night to the next.

use crate::support::*;

fn second_night(by_day: impl Fn(&Rig)) -> Rig {
    let rig = Rig::new("").tasks(&[""]);
    rig.run(0, &[]);
    by_day(&rig);
    rig.tasks(&["t1"])
}

#[test]
fn it_follows_the_user_whatever_they_did() {
    for steps in [
        &[][..],
        &["merge -q nightloop/main"],
        &["merge -q --squash nightloop/main", "commit -qm Squash"],
        &["cherry-pick nightloop/main"],
    ] {
        let rig = second_night(|rig| {
            rig.commit(&[("src/day", "mine\n")]);
            steps.iter().for_each(|step| drop(rig.git(step)));
        });
        rig.run(0, &[]);
        assert_eq!(["t1", "t2", "day"].map(|name| rig.file(&format!("src/{name}"))), ["ok", "ok", "mine"], "{steps:?}");
        assert_eq!(rig.calls("developer-t1"), 1);
    }
}

#[test]
fn a_squash_resets_it_even_if_the_same_lines_changed_since() {
    let rig = second_night(|rig| {
        rig.git("merge -q --squash nightloop/main");
        rig.commit(&[]);
        rig.commit(&[("src/t1", "polished\n")]);
    });
    let old = rig.git("rev-parse nightloop/main");
    rig.run(0, &[]);
    assert_eq!((rig.landed(), rig.file("src/t1")), (vec!["t2".into()], "polished".into()));
    has(&rig.git("for-each-ref refs/nightloop/backup"), &old);
}

#[test]
fn a_prerequisite_counts_only_on_a_branch_that_has_it() {
    let rig = second_night(|rig| drop(rig.git("switch -qc other")));
    has(&rig.run(1, &[]), "needs t1, which landed on nightloop/main");
    assert_eq!(rig.calls("developer-t2"), 0);
    rig.git("merge -q nightloop/main");
    rig.run(0, &[]);
    assert_eq!(rig.git("show nightloop/other:src/t2"), "ok");
}

#[test]
fn a_conflict_with_the_users_commits_stops_the_run_or_is_repaired_first() {
    let rig = second_night(|rig| rig.commit(&[("src/t1", "mine\n")]));
    has(&rig.run(2, &[]), "conflicts with your new commits on main, in src/t1");
    rig.script("developer:t3:2) echo both > src/t1; finish ;;");
    rig.run(0, &["--repair"]);
    assert_eq!((rig.landed(), rig.file("src/t1")), (["t1", "t3", "t2"].map(String::from).into(), "both".into()));
}

#[test]
fn a_detached_head_and_a_checked_out_landing_branch_are_refused() {
    let rig = second_night(|rig| drop(rig.git("worktree add -q ../look nightloop/main")));
    has(&rig.run(2, &[]), "git switch --detach");
    rig.git("switch -q --detach");
    has(&rig.run(2, &[]), "HEAD is detached");
}

#[test]
fn submodules_and_filters_work() {
    let library = Rig::new("");
    let rig = Rig::new("developer:*) cat lib/src/base secret.rot > src/t1; echo new > secret.rot; finish ;;");
    rig.git(&format!("-c protocol.file.allow=always submodule add -q {} lib", library.repo.display()));
    rig.program("rot", "exec tr a-z n-za-m");
    ["clean", "smudge"].iter().for_each(|side| drop(rig.git(&format!("config filter.rot.{side} rot"))));
    rig.commit(&[
        (".gitattributes", "*.rot filter=rot\n"),
        ("secret.rot", "plain\n"),
        ("src/test.sh", "test -e lib/src/base"),
    ]);
    drop(library);
    let rig = rig.tasks(&["", "t1"]);
    rig.run(0, &[]);
    assert_eq!((rig.file("src/t1"), rig.file("secret.rot")), ("base\nnew".into(), "arj".into()));
    has(&rig.git("ls-tree nightloop/main lib"), "160000");
}

#[test]
fn a_sparse_checkout_loses_no_file() {
    let rig = Rig::new("").tasks(&[""]);
    rig.commit(&[("docs/far", "kept\n")]);
    rig.git("sparse-checkout set src");
    rig.run(0, &[]);
    assert_eq!((rig.file("docs/far"), rig.file("src/t1")), ("kept".into(), "ok".into()));
}

#[test]
fn commits_that_the_user_dropped_do_not_come_back() {
    let rig = Rig::new("").tasks(&[""]);
    rig.commit(&[("secret", "oops")]);
    rig.run(0, &[]);
    rig.git("reset -q --hard HEAD~");
    rig.commit(&[("src/day", "mine")]);
    let rig = rig.tasks(&["t1"]);
    rig.run(0, &[]);
    has(&rig.ok(&["accept"]), "Accepted 2 tasks");
    assert_eq!((rig.git("log --format=%s -- secret"), rig.landed()), (String::new(), vec!["t1".into(), "t2".into()]));

    rig.git("reset -q --hard HEAD~");
    let rig = rig.tasks(&[""]);
    rig.run(0, &[]);
    assert_eq!(rig.landed(), ["t1", "t3"]);
}

#[test]
fn a_prerequisite_still_counts_after_an_amend_or_with_the_branch_deleted() {
    let squash = ["merge -q --squash nightloop/main", "commit -qm Squash", "branch -D nightloop/main"];
    for steps in [&squash[..], &["merge -q nightloop/main", "rm -q src/base", "commit -q --amend --no-edit"]] {
        let rig = second_night(|rig| steps.iter().for_each(|step| drop(rig.git(step))));
        rig.run(0, &[]);
        assert_eq!((rig.file("src/t1"), rig.file("src/t2")), ("ok".into(), "ok".into()), "{steps:?}");
    }
}

#[test]
fn it_does_not_move_under_a_user_who_checks_it_out_during_the_run() {
    let rig = Rig::new("reviewer:*) git -C $RIG/shop switch -q nightloop/main ;;").tasks(&[""]);
    has(&rig.run(1, &[]), "is checked out in");
    assert_eq!(rig.git("status --porcelain"), "");
    rig.git("switch -q main");
    rig.run(0, &[]);
    assert_eq!((rig.landed().len(), rig.calls("")), (1, 2));
}

#[test]
fn a_lock_file_that_conflicts_with_the_users_commits_is_regenerated() {
    let rig = Rig::new("developer:*) echo night > uv.lock ;;").tasks(&[""]);
    rig.program("uv", "[ \"$1\" != lock ] || ls src > uv.lock");
    rig.commit(&[("uv.lock", "base\n")]);
    rig.run(0, &[]);
    rig.commit(&[("uv.lock", "day\n"), ("src/day", "")]);
    rig.ok(&["accept"]);
    assert_eq!(rig.read("uv.lock"), "base\nday\nt1\n");
}

#[test]
fn other_kinds_of_repository_work() {
    let origin = Rig::new("");
    origin.git("config uploadpack.allowFilter true");
    let clone = format!("clone -q --filter=blob:none file://{} .", origin.repo.display());
    // Older versions of git have no reftable, and make no repository for that case.
    for create in ["init -qb main --object-format=sha256", "init -qb main --ref-format=reftable", &clone] {
        let mut rig = Rig::bare("");
        std::fs::remove_dir_all(rig.repo.join(".git")).unwrap();
        rig.git(create);
        rig.git("init -qb main");
        rig.commit(&[("check.sh", GATE), ("src/own", "own")]);
        rig.git("switch -qc other");
        rig.git("worktree add -q ../linked main");
        rig.repo = rig.root.join("linked");
        let rig = rig.tasks(&["", "t1"]);
        rig.run(0, &[]);
        rig.ok(&["accept"]);
        assert_eq!(rig.read("src/t2"), "ok\n", "{create}");
    }
}

#[test]
fn a_run_that_watches_follows_the_users_commits_and_outlives_its_branch() {
    let rig = Rig::new("developer:t2:*) cp src/api src/t2; finish ;;").tasks(&[""]);
    let _run = rig.start(&["--watch"]);
    until("t1 has landed", || rig.statuses() == ["done"]);
    rig.git("branch -D nightloop/main");
    rig.commit(&[("src/api", "by day\n")]);
    let rig = rig.tasks(&[""]);
    until("t2 has landed", || rig.statuses() == ["done", "done"]);
    assert_eq!([rig.file("src/t1"), rig.file("src/t2")], ["ok", "by day"]);
}

#[test]
fn a_commit_made_by_hand_keeps_its_author_when_it_is_made_again() {
    let rig = Rig::new("").tasks(&[""]);
    rig.commit(&[("src/other", "")]);
    rig.run(0, &[]);
    rig.git("switch -q nightloop/main");
    rig.write("src/t1", "mended\n");
    rig.git("-c user.name=Other commit -qam Mend --author=Other<other@example.com> --date=2020-01-02T03:04:05-0330");
    let author = rig.git("log -1 --format=%an,%ae,%aI");
    rig.git("switch -q main");
    rig.git("commit -q --amend -m Amended");
    rig.ok(&["accept"]);
    assert_eq!(rig.git("log -1 --format=%an,%ae,%aI"), author);
    has(&author, "other@example.com");
}
