//! The gate pool when tests are slow.

use crate::support::*;

/// A rig whose gate does not end before the signal `go`, once `src` holds any task's work.
fn with_slow_gate(script: &str, tasks: usize) -> Rig {
    let rig = Rig::new(script).tasks(&vec![""; tasks]);
    let wait = format!("if ls src/t*; then until [ -e '{}/go' ]; do sleep 0.1; done; fi", rig.root.display());
    rig.commit(&[("check.sh", &format!("{wait}\n{GATE}"))]);
    rig
}

#[test]
fn waiting_changes_share_a_run_and_only_the_one_at_fault_is_reworked() {
    let script = "developer:t2:1) await t2; write BROKEN; finish ;; developer:*:1) await $TASK ;;";
    let rig = with_slow_gate(script, 4);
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
