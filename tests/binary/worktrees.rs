//! What works in the checkout works in a worktree, and never by way of the checkout.

use crate::support::*;

const FINES: &[(&str, &str)] = &[
    (".gitignore", "env\n__pycache__\n"),
    ("requirements.txt", ""),
    ("src/fines/__init__.py", "FINE = 2\n"),
    (
        "tests/test_fines.py",
        "import unittest, fines\nclass T(unittest.TestCase):\n  def test(self): assert fines.FINE == 2\n",
    ),
    ("Makefile", "test:\n\tpython3 -m unittest discover -s tests\n"),
];
const SPOILS: &str = "developer:t2:*) echo FINE = 9 > src/fines/__init__.py; finish ;;";

#[test]
fn no_way_of_installing_the_checkout_leads_an_import_back_to_it() {
    let point = "echo $PWD/src > $(echo $1/lib/python*/site-packages)/fines.pth";
    let ways = [
        (format!("set -- env; python3 -m venv --without-pip env; {point}"), None),
        (format!("set -- ../env; python3 -m venv --without-pip ../env; {point}"), Some(("VIRTUAL_ENV", "env"))),
        ("site=$(python3 -m site --user-site); mkdir -p $site; echo $PWD/src > $site/fines.pth".into(), None),
        ("true".into(), Some(("PYTHONPATH", "shop/src"))),
    ];
    for (install, variable) in ways {
        let mut rig = Rig::bare(SPOILS).tasks(&["", ""]);
        rig.commit(FINES);
        rig.shell(&install);
        rig.env.extend(variable.map(|(name, path)| (name.into(), rig.root.join(path).display().to_string())));
        has(&rig.exits(1, &["run"]), "AssertionError");
        assert_eq!(rig.landed(), ["t1"], "{install}");
    }
}

#[test]
fn a_gate_that_reads_the_checkout_by_its_path_is_stopped_and_named() {
    let rig = Rig::new("").tasks(&[""]);
    rig.commit(&[("src/test.sh", &format!("cat {}/src/base", rig.repo.display()))]);
    has(&rig.run(2, &[]), "from your checkout, so it would test your files and not the change");
}

#[test]
fn dependencies_are_installed_once_and_no_agent_shares_a_file_with_a_gate() {
    let rig = Rig::new("developer:*) sh node_modules/where > src/$TASK; echo edited >> node_modules/linked; finish ;;");
    let (rig, install) = (rig.tasks(&["", ""]), "mkdir node_modules; cd node_modules; echo \"echo $PWD\" > where");
    let log = rig.root.join("log");
    rig.write("../log", "");
    rig.program("npm", &format!("echo ran >> {log:?}; {install}; echo fine > linked; ln linked stored"));
    rig.commit(&[
        ("package.json", "{}"),
        ("src/test.sh", "grep -x fine node_modules/linked && ! grep edited node_modules/linked"),
    ]);
    rig.write("nightloop.toml", &format!("confine.write = [{log:?}]\n"));
    rig.run(0, &[]);
    assert_eq!(rig.read("../log"), "ran\n");
    assert_ne!(rig.file("src/t1"), rig.file("src/t2"), "each copy names its own worktree");
    lacks(&rig.file("src/t1"), "nightloop-0");
}

#[test]
fn a_worktree_has_no_hidden_folder_above_it_and_a_short_temp_folder_that_goes_with_the_run() {
    let rig = Rig::new("developer:*) echo \"$PWD $TMPDIR\" > src/t1; finish ;;").tasks(&[""]);
    rig.run(0, &[]);
    let written = rig.file("src/t1");
    let (worktree, temp) = written.split_once(' ').unwrap();
    lacks(worktree, "/.");
    assert!(temp.len() < 16 && !std::path::Path::new(temp).exists(), "{temp}");
    rig.ok(&["clean"]);
    assert!(!rig.root.join("home/nightloop-worktrees").exists());
}

#[test]
fn work_that_a_killed_run_left_in_the_state_folder_is_saved_before_the_worktrees_move() {
    let rig = Rig::new("developer:t1:1) write half; touch $RIG/written; await never ;; developer:t1:2) finish ;;");
    let rig = rig.tasks(&[""]);
    let run = rig.start(&[]);
    rig.wait_for("written");
    drop(run);
    until("its agent has ended", || !cfg!(target_os = "linux") || rig.processes().is_empty());
    rig.shell(
        "state=$(echo ~/.local/state/nightloop/shop-*); mv ~/nightloop-worktrees/shop-* $state/worktrees
         git worktree repair $state/worktrees/*",
    );
    rig.run(0, &[]);
    assert_eq!(rig.file("src/t1"), "half");
    rig.shell("test ! -e ~/.local/state/nightloop/shop-*/worktrees; ls ~/nightloop-worktrees/shop-*/nightloop-0");
}

#[test]
fn a_filter_finds_its_key_in_the_git_folder() {
    let rig = Rig::new("developer:*) cp vault src/t1; finish ;;").tasks(&[""]);
    rig.program("crypt", "test -e \"$(git rev-parse --git-dir)/crypt/key\" && exec tr a-z n-za-m");
    rig.write(".git/crypt/key", "");
    rig.shell(
        "git config filter.crypt.required true; for way in smudge clean; do git config filter.crypt.$way crypt; done",
    );
    rig.commit(&[(".gitattributes", "vault filter=crypt\n"), ("vault", "plain\n")]);
    rig.run(0, &[]);
    assert_eq!((rig.file("src/t1"), rig.file("vault")), ("plain".into(), "cynva".into()));
}

#[test]
fn settings_that_only_git_itself_resolves_are_followed() {
    let rig = Rig::new("developer:*) write; echo secret > private; finish ;;").tasks(&[""]);
    let include =
        "[includeIf \"onbranch:main\"]\npath = work\n[includeIf \"hasconfig:remote.*.url:**/corp/**\"]\npath = corp\n";
    rig.write("../home/.gitconfig", include);
    rig.write("../home/work", "[user]\nname = Work\nemail = work@example.com\n");
    rig.write("../home/corp", "[core]\nexcludesFile = ~/ignored\n");
    rig.write("../home/ignored", "private\n");
    rig.git("remote add origin /corp/shop");
    rig.run(0, &[]);
    assert_eq!(rig.git("show --format=%ae --name-only nightloop/main"), "work@example.com\n\nsrc/t1");
}

#[test]
fn the_landing_branch_of_a_base_that_has_gone_makes_way() {
    for is_accepted in [true, false] {
        let rig = Rig::new("").tasks(&[""]);
        rig.run(0, &[]);
        if is_accepted {
            rig.ok(&["accept"]);
        }
        rig.git("branch -m main main/2.0");
        let rig = rig.tasks(&[""]);
        assert_eq!(rig.run(0, &[]).contains("nightloop/main was in the way"), !is_accepted);
        assert_eq!(rig.git("show nightloop/main/2.0:src/t2"), "ok");
        assert_ne!(rig.git("log --branches --format=%h -- src/t1"), "", "the first night's work is still on a branch");
    }
}

#[test]
fn each_cause_of_a_red_worktree_is_told_apart_and_its_hint_mends_it() {
    let submodule = "git init -q ../lib; (cd ../lib; echo true > lib.sh; git add .; git commit -qm Lib)
        git config --global protocol.file.allow always; git submodule -q add ../lib lib; git commit -qm Lib; git submodule -q deinit lib";
    let cases = [
        (". ../shared/env.sh", "mkdir ../shared; echo true > ../shared/env.sh", "the sibling folder ../shared"),
        ("test -e data/big", "mkdir data; touch data/big", "the ignored data/**"),
        ("test -e data/big -a -e .env", "mkdir data; touch data/big", "the ignored .env, data/**"),
        ("mkdir -p ~/tool/cache", "true", "refused a write to"),
        ("mkdir -p ~/cache/new", "mkdir ~/cache", "refused a write to"),
        ("cat ~/.aws/config", "mkdir ~/.aws; touch ~/.aws/config", "Confinement hides"),
        (". lib/lib.sh", submodule, "The submodule lib is empty"),
    ];
    for (test, prepare, cause) in cases {
        let rig = Rig::new("");
        rig.commit(&[("src/test.sh", test), (".gitignore", "data\n.env\n*.log\n"), (".env", ""), ("a.log", "")]);
        rig.shell(prepare);
        let refusal = rig.exits(2, &["doctor", "--test", "sh check.sh"]);
        has(&refusal, cause);
        lacks(&refusal, "--repair");
        for advice in refusal.split_once("hint: ").unwrap().1.split('`').skip(1).step_by(2) {
            if advice.contains(" = ") { rig.write("nightloop.toml", advice) } else { rig.shell(advice) }
        }
        rig.ok(&["doctor", "--test", "sh check.sh"]);
    }
}

#[test]
fn a_download_that_the_set_up_lacks_is_not_blamed_on_the_commit() {
    let rig = Rig::new("");
    rig.commit(&[("src/test.sh", "cat $XDG_CACHE_HOME/browser")]);
    has(&rig.exits(2, &["doctor", "--test", "sh check.sh"]), "A tool lacks xdg/browser");
    rig.write("nightloop.toml", "setup = 'mkdir -p $XDG_CACHE_HOME; touch $XDG_CACHE_HOME/browser'");
    rig.ok(&["doctor", "--test", "sh check.sh"]);
}

#[test]
fn a_red_commit_is_not_blamed_on_what_the_checkout_happens_to_have() {
    let rig = Rig::new("");
    rig.commit(&[
        ("src/test.sh", "echo 'reading .env: Permission denied'; false"),
        (".gitignore", ".env\n"),
        (".env", ""),
    ]);
    has(&rig.exits(2, &["doctor", "--test", "sh check.sh"]), "Your last commit is red");
}
