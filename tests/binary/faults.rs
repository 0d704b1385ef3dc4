//! Crashes, hangs, orphans and a full disk; and steering a live run.

use rustix::process::{Pid, Signal, kill_process};

use crate::support::*;

const HALF_WAY: &str =
    "developer:t1:1) echo half > src/half; (sleep 600 & echo $! > $RIG/child); echo $$ > $RIG/agent; await never ;;";

#[test]
fn after_any_kind_of_stop_the_agent_resumes_its_conversation_and_its_files() {
    for signal in [Signal::KILL, Signal::INT, Signal::HUP] {
        let rig = Rig::new(HALF_WAY).tasks(&[""]);
        let mut run = rig.start(&[]);
        rig.wait_for("agent");
        has(&rig.run(2, &[]), "already live");
        kill_process(Pid::from_child(&run.0), signal).unwrap();
        assert_eq!(run.code(), (signal != Signal::KILL).then_some(1));
        until("the orphans have gone", || rig.has_ended("agent") && rig.has_ended("child"));
        for lock in
            ["worktrees/nightloop-0/index.lock", "refs/heads/nightloop/main.lock", "refs/nightloop/tasks/t1.lock"]
        {
            rig.write(&format!(".git/{lock}"), "");
        }
        rig.ok(&["clean"]);
        rig.run(0, &[]);
        assert_eq!((rig.file("src/half"), rig.file("src/t1")), ("half".into(), "ok".into()));
        has(&rig.call("developer-t1-2"), "--resume");
    }
}

#[test]
fn a_report_that_arrived_before_a_kill_is_not_paid_for_again() {
    let rig = Rig::new(r#"developer:*) write; report '{"outcome":"done","summary":"x","decisions":[{"decision":"Arrived"}]}'; await never ;;"#).tasks(&[""]);
    let run = rig.start(&[]);
    until("the report is stored", || rig.ok(&["decisions", "--all"]).contains("Arrived"));
    drop(run);
    rig.run(0, &[]);
    assert_eq!((rig.landed().len(), rig.calls("developer")), (1, 1));
}

#[test]
fn a_kill_on_either_side_of_the_branch_moving_lands_the_task_once() {
    for moved in [true, false] {
        let rig = Rig::new("").tasks(&[""]);
        let git = on_path("git").display().to_string();
        let landing = format!(
            "*--create-reflog*) if [ -e $RIG/calls/reviewer-t1-1 ]; then {} kill -9 $PPID; exit; fi ;;",
            if moved { format!("{git} \"$@\";") } else { String::new() }
        );
        rig.program("git", &format!("case \"$*\" in {landing} esac; exec {git} \"$@\""));
        assert_eq!(rig.start(&[]).code(), None);
        rig.link("git", git.as_ref());
        rig.run(0, &[]);
        assert_eq!((rig.landed().len(), rig.calls(""), rig.statuses()), (1, 2, vec!["done".into()]));
    }
}

#[test]
fn an_agent_that_hangs_or_lingers_and_a_gate_that_hangs_are_ended() {
    let rig = Rig::new(
        r#"developer:t1:1) await never ;;
           developer:t1:2) echo 'sleep 600' > src/test.sh; finish ;;
           developer:t1:3) rm src/test.sh; write; perl -e 'use POSIX; setsid; %ENV = (); exec "/bin/sleep", 600' & echo $! > $RIG/child
                           report '{"outcome":"done","summary":"x"}'; await never ;;"#,
    )
    .tasks(&[""]);
    rig.write("nightloop.toml", "[limits]\nagent_idle = '3s'\ngate_idle = '3s'\n");
    rig.run(0, &[]);
    has(&rig.call("developer-t1-3"), "was stopped after 3s of silence");
    assert!(rig.has_ended("child") || !cfg!(target_os = "linux"));
}

#[test]
fn a_flood_of_output_leaves_a_bounded_log_and_short_evidence() {
    let rig = Rig::new("developer:t1:1) echo 'yes noise | head -c 6000000; echo the end; false' > src/test.sh; finish ;; developer:*) rm src/test.sh ;;").tasks(&[""]);
    rig.run(0, &[]);
    let (log, evidence) = (rig.ok(&["logs", "t1"]), rig.call("developer-t1-2"));
    assert!(
        log.len() < 1_500_000 && log.contains("the end") && evidence.len() < 15_000 && evidence.contains("the end")
    );
}

#[test]
fn a_full_disk_is_named_before_the_run() {
    let rig = Rig::new("").tasks(&[""]);
    rig.write("nightloop.toml", "[limits]\nfree_space_mb = 999999999999\n");
    has(&rig.run(2, &[]), "limits.free_space_mb");
}

#[test]
fn a_flaky_gate_in_the_merge_queue_is_filed_and_blames_nobody() {
    let rig = Rig::new("reviewer:*) await calls/reviewer-t1-1; await calls/reviewer-t2-1 ;;").tasks(&["", ""]);
    rig.write("../flakes/keep", "");
    let once =
        "if [ -e src/t1 ] && [ -e src/t2 ] && mkdir $RIG/flakes/once; then echo 'timing_test failed'; exit 1; fi";
    rig.commit(&[
        ("src/test.sh", once),
        ("nightloop.toml", &format!("[confine]\nwrite = ['{}/flakes']\n", rig.root.display())),
    ]);
    rig.run(0, &[]);
    assert_eq!((rig.landed().len(), rig.calls("developer")), (2, 2));
    has(&rig.ok(&["show", "t3"]), "timing_test failed");
}

#[test]
fn a_detached_watching_run_is_steered_from_another_terminal() {
    let rig = Rig::new("").tasks(&[""]);
    has(&rig.run(0, &["--detach", "--watch", "--for", "3m"]), "goes on in the background");
    until("t1 lands", || rig.statuses() == ["done"]);
    rig.ok(&["pause"]);
    rig.ok(&["add", "Build more"]);
    until("it says why it waits", || rig.ok(&["status"]).contains("paused"));
    // An errand is served after the new task has been seen.
    has(&rig.ok(&["accept"]), "Accepted 1 task");
    assert_eq!(rig.calls("developer-t2"), 0);
    rig.ok(&["resume"]);
    until("t2 lands", || rig.statuses() == ["done", "done"]);
    rig.ok(&["reject", "t2", "--why", "Not so"]);
    until("t2 lands again", || rig.landed().len() == 3);
    has(&rig.ok(&["stop"]), "Stopped");
    assert_eq!((&rig.json(&["status"])["live"], rig.file("src/t2")), (&false.into(), "ok".into()));
}

#[test]
#[ignore = "takes a minute or two"]
fn soak() {
    let rig = Rig::new(
        r#"developer:*1:1) limit "{\"status\":\"rejected\",\"resetsAt\":$(($(date +%s) + 1))}"; fail rate_limit ;;
           developer:*3:1) write half; await never ;;
           developer:*7:1) write BROKEN; finish ;;
           reviewer:*9:1) kill -9 $$ ;;"#,
    );
    let mut dice = fastrand::Rng::with_seed(std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap()));
    let after: Vec<String> = (0..500)
        .map(|n| if n > 9 && dice.bool() { format!("t{}", n - dice.usize(..9)) } else { String::new() })
        .collect();
    let rig = rig.tasks(&after.iter().map(String::as_str).collect::<Vec<_>>());
    rig.write("nightloop.toml", "[limits]\nagent_idle = '2s'\n");
    let mut kills = 0;
    while kills < 100 {
        let (mut run, enough) = (rig.start(&["-j", "6"]), rig.calls("") + dice.usize(1..14));
        until("it has done some more", || rig.calls("") >= enough || run.0.try_wait().unwrap().is_some());
        let story = || rig.read("../stderr") + &rig.ok(&["status"]) + &rig.ok(&["report"]);
        assert!(run.0.try_wait().unwrap().is_none(), "it ended by itself after {kills} kills:\n{}", story());
        kills += 1;
    }
    rig.run(0, &["-j", "6"]);
    let mut landed = rig.landed();
    landed.sort_by_key(|id| id[1..].parse::<u32>().unwrap());
    assert_eq!(landed, (1..=500).map(|n| format!("t{n}")).collect::<Vec<_>>());
    assert_eq!(rig.git("grep -c ^ok$ nightloop/main -- src").lines().count(), 500);
    rig.assert_never_red();
}

#[test]
fn the_machine_is_kept_awake_for_as_long_as_the_run_lives() {
    let rig = Rig::new("developer:*) await never ;;").tasks(&[""]);
    ["systemd-inhibit", "caffeinate"].iter().for_each(|name| rig.program(name, "echo $$ > $RIG/awake; exec cat"));
    let run = rig.start(&[]);
    rig.wait_for("calls/developer-t1-1");
    assert!(!rig.has_ended("awake"));
    drop(run);
    until("the inhibitor has gone", || rig.has_ended("awake"));
}
