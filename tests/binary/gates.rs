//! The gate pool when tests are slow.

use store::ledger::JobKind;
use store::{Minutes, RunId, Store, TaskId, Time};

use crate::support::*;

#[test]
fn waiting_changes_share_a_run_and_only_the_one_at_fault_is_reworked() {
    let script = "developer:t2:1) await t2; write BROKEN; finish ;; developer:*:1) await $TASK ;;";
    let rig = Rig::new(script).tasks(&[""; 4]);
    let wait = format!("if ls src/t*; then until [ -e {:?} ]; do sleep 0.1; done; fi", rig.root.join("go"));
    rig.commit(&[("check.sh", &format!("{wait}\n{GATE}"))]);
    rig.write("nightloop.toml", "gate_jobs = 1\n");
    let mut run = rig.start(&["-j", "4"]);
    for task in ["t1", "t2", "t3", "t4"] {
        rig.signal(task);
        until("its work is saved", || rig.git("for-each-ref refs/nightloop/tasks").contains(task));
    }
    rig.signal("go");
    assert_eq!(run.code(), Some(0));
    has(&rig.json(&["show", "t3"]).to_string(), "to be tested alone");
    assert_eq!(["t1", "t2", "t3", "t4"].map(|task| rig.calls(&format!("developer-{task}"))), [1, 2, 1, 1]);
    rig.assert_never_red();
}

#[test]
fn the_last_changes_are_tested_together_during_their_review_and_land_without_another_run() {
    let rig =
        Rig::new("developer:*) write $TASK; finish ;; reviewer:t[234]:*) await approve ;;").tasks(&["", "", "", ""]);
    rig.write("../runs", "");
    let log = rig.root.join("runs");
    rig.commit(&[("check.sh", &format!("echo $(cat src/t[234]). >> {log:?}"))]);
    rig.write("nightloop.toml", &format!("[confine]\nwrite = [{log:?}]\n"));
    rig.run(0, &["t1"]);
    // The project's history then says that its gate takes ten minutes.
    let store = Store::open(&rig.repo.join(".git/nightloop")).unwrap();
    let test = store.begin_job(RunId(1), Some(TaskId(1)), JobKind::Test, 1, 0).unwrap();
    store.end_job(test, Time::now() + Minutes(10.0).duration(), "passed", "").unwrap();

    let mut run = rig.start(&["-j", "3"]);
    until("the three have been tried together", || rig.read("../runs").contains("t2 t3 t4."));
    rig.signal("approve");
    assert_eq!(run.code(), Some(0));
    assert_eq!((rig.landed().len(), rig.read("../runs").matches("t2 t3 t4.").count()), (4, 1));
}
