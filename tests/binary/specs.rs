//! A spec from link to verified to stale to a filed task.

use crate::support::*;

const SPEC: &str = "# Shop\n\n## Refunds\n\nWithin 30 days.\n\n## Shipping\n\nBy pigeon.\n";

fn state(rig: &Rig) -> String {
    let sections = rig.json(&["spec", "status"]);
    format!("{} {}", sections[0]["section"].as_str().unwrap(), sections[0]["state"].as_str().unwrap())
}

fn linked(script: &str) -> Rig {
    let rig = Rig::new(script).tasks(&[""]);
    rig.commit(&[("docs/shop.md", SPEC)]);
    rig.ok(&["spec", "link", "docs/shop.md#Refunds", "t1"]);
    rig
}

#[test]
fn a_section_is_verified_goes_stale_and_gets_a_task() {
    let rig = linked("");
    has(&rig.exits(2, &["spec", "link", "docs/shop.md#refund", "t1"]), "it has: refunds, shipping, shop");
    assert_eq!(state(&rig), "docs/shop.md#refunds unverified");
    has(&rig.edit_hook("day", "src/t1"), "Within 30 days.");
    rig.run(0, &[]);
    for prompt in [rig.call("developer-t1-1"), rig.call("reviewer-t1-1")] {
        assert!(prompt.contains("Within 30 days.") && !prompt.contains("pigeon"));
    }
    assert_eq!(state(&rig), "docs/shop.md#refunds verified");
    has(&rig.ok(&["show", "t1"]), "called done?\n  Yes.");
    rig.ok(&["accept"]);
    rig.commit(&[("docs/shop.md", &SPEC.replace("pigeon", "post").replace('\n', "\r\n"))]);
    assert_eq!(state(&rig), "docs/shop.md#refunds verified");

    rig.commit(&[("src/t1", "changed by day")]);
    assert_eq!(state(&rig), "docs/shop.md#refunds stale");
    [&["brief"][..], &["report"], &["show", "t1"]]
        .iter()
        .for_each(|command| has(&rig.ok(command), "docs/shop.md#refunds"));
    (0..2).for_each(|_| drop(rig.ok(&["spec", "status", "--file-tasks"])));
    assert_eq!(rig.statuses(), ["done", "todo"]);
    rig.run(0, &[]);
    assert_eq!(state(&rig), "docs/shop.md#refunds verified");
    rig.write("docs/shop.md", &SPEC.replace("30", "14"));
    assert_eq!(state(&rig), "docs/shop.md#refunds stale");
}

#[test]
fn a_new_heading_or_a_moved_file_is_followed_and_a_lost_one_is_reported() {
    let rig = linked(
        "developer:*) echo 'In the same way as paid.' | sed -i.old '/30 days/r /dev/stdin' docs/shop.md; rm docs/*.old ;;",
    );
    rig.run(0, &[]);
    assert_eq!(state(&rig), "docs/shop.md#refunds verified");
    rig.ok(&["accept"]);
    rig.commit(&[("docs/shop.md", &rig.read("docs/shop.md").replace("Refunds", "Money back"))]);
    rig.git("mv docs/shop.md docs/store.md");
    assert_eq!(state(&rig), "docs/store.md#money-back verified");
    rig.git("mv src/t1 src/moved");
    rig.commit(&[]);
    rig.ok(&["spec", "verify", "docs/store.md#money-back"]);
    assert_eq!(rig.json(&["spec", "status"])[0]["files"][0], "src/moved");
    rig.write("docs/store.md", "# Shop\n");
    assert_eq!(state(&rig), "docs/store.md#money-back stale");
    has(&rig.ok(&["spec", "status"]), "its heading is gone");
}

#[test]
fn a_reviewer_can_fault_a_section_and_sections_have_parents() {
    let rig = linked(
        r#"reviewer:*) report '{"verdict":"approve","sections":[{"section":"docs/shop.md#refunds","holds":false,"problem":"It allows 60"}]}'; exit ;;"#,
    );
    rig.run(0, &[]);
    assert_eq!(state(&rig), "docs/shop.md#refunds needs_fix");
    rig.ok(&["spec", "link", "docs/shop.md#refunds", "--parent", "docs/shop.md#shop"]);
    has(
        &rig.ok(&["spec", "status"]),
        "docs/shop.md#shop [unverified]\n      docs/shop.md#refunds [needs_fix] It allows 60\n          t1 Build t1 (done, ",
    );
    has(&rig.exits(2, &["spec", "link", "docs/shop.md#shop", "--parent", "docs/shop.md#refunds"]), "its own ancestor");
}

#[test]
fn links_stay_with_their_text_among_repeated_headings_and_a_new_figure_in_one_is_drift() {
    let rig = Rig::new("").tasks(&["", ""]);
    let spec = "## Errors in 30 days\nRefunds.\n## Errors in 30 days\nShipping.\n";
    rig.commit(&[("shop.md", spec)]);
    rig.ok(&["spec", "link", "shop.md#errors-in-30-days", "t1"]);
    rig.ok(&["spec", "link", "shop.md#errors-in-30-days-1", "t2"]);
    rig.run(0, &[]);
    rig.write("shop.md", &format!("## Errors in 30 days\nLogin.\n{spec}"));
    has(&rig.ok(&["show", "t1"]), "shop.md#errors-in-30-days-1 (verified)");
    has(&rig.ok(&["show", "t2"]), "shop.md#errors-in-30-days-2 (verified)");
    rig.write("shop.md", &spec.replacen("30", "60", 1));
    has(&rig.ok(&["show", "t1"]), "shop.md#errors-in-60-days (stale)");
    rig.ok(&["edit", "t2", "--criterion", "It is insured", "--estimate", ""]);
    has(&rig.ok(&["show", "t2"]), "No: added after it landed: It is insured.");
}
