//! The gate pool when tests are slow.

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
fn a_batch_that_was_tested_ahead_of_its_turn_lands_without_another_run() {
    let rig = Rig::new("developer:*) write $TASK; finish ;; reviewer:*) await $TASK ;;").tasks(&["", "", ""]);
    rig.write("../runs", "");
    let (log, go) = (rig.root.join("runs"), rig.root.join("go"));
    let wait = format!("if [ -e src/t1 ] && [ -e src/t2 ]; then until [ -e {go:?} ]; do sleep 0.1; done; fi");
    rig.commit(&[("check.sh", &format!("echo $(cat src/t*). >> {log:?}\n{wait}"))]);
    rig.write("nightloop.toml", &format!("gate_jobs = 4\n[confine]\nwrite = [{log:?}]\n"));
    let mut run = rig.start(&["-j", "3"]);
    until("all are in review", || rig.calls("reviewer") == 3);
    rig.signal("t1");
    until("t1 has landed", || rig.landed() == ["t1"]);
    for (task, tree) in [("t2", "t1 t2."), ("t3", "t1 t2 t3.")] {
        rig.signal(task);
        until("its landing is being tested", || rig.read("../runs").contains(tree));
    }
    rig.signal("go");
    assert_eq!(run.code(), Some(0));
    assert_eq!((rig.landed().len(), rig.read("../runs").matches("t1 t2 t3.").count()), (3, 1));
}
