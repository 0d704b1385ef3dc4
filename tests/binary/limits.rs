//! Usage limits, outages, quota, budgets and the clock.

use crate::support::*;

#[test]
fn a_usage_limit_and_an_outage_cost_no_round() {
    let rig = Rig::new(
        r#"developer:t1:1) echo $(($(date +%s) + 2)) > $RIG/reset; limit "{\"status\":\"rejected\",\"resetsAt\":$(cat $RIG/reset)}"; fail rate_limit ;;
           developer:t1:2) [ "$(date +%s)" -ge "$(cat $RIG/reset)" ] || touch src/early ;;
           reviewer:t1:1) fail server_error ;;"#,
    )
    .tasks(&[""]);
    rig.write("nightloop.toml", "[limits]\nrounds = 1\n");
    has(&rig.run(0, &[]), "Holding back: the usage limit is reached");
    assert_eq!(
        (rig.git("ls-tree --name-only nightloop/main src/"), rig.calls("reviewer")),
        ("src/base\nsrc/t1".into(), 2)
    );
}

#[test]
fn a_lost_login_or_no_credit_ends_the_run_with_the_queue_intact() {
    for (error, words) in [("authentication_failed", "login was lost"), ("billing_error", "no credit")] {
        let rig = Rig::new(&format!("*) fail {error} ;;")).tasks(&["", "", ""]);
        has(&rig.run(1, &["-j", "1"]), words);
        assert_eq!((rig.statuses(), rig.calls("")), (vec!["todo".to_owned(); 3], 1));
    }
}

#[test]
fn three_failures_of_one_kind_stop_the_run() {
    let rig = Rig::new("developer:*) write \"BROKEN after $$ ms\"; finish ;;").tasks(&[""; 12]);
    has(&rig.run(1, &["-j", "1"]), "3 tasks in a row failed in the same way");
    assert!(rig.statuses().iter().filter(|status| *status == "todo").count() >= 5);
}

#[test]
fn a_run_leaves_quota_for_the_day_and_remembers_a_full_week() {
    let week = r#"developer:*) limit "{\"status\":\"allowed\",\"unifiedWindows\":{\"seven_day\":{\"utilization\":0.$((${TASK#t} + 2))5,\"resetsAt\":4000000000}}}" ;;"#;
    let rig = Rig::new(week).tasks(&["", "t1", "t2", "t3", "t4", "t5", "t6", "t7"]);
    let printed = rig.run(1, &[]);
    ["at most 25% of the week's quota a day", "today's 25%", "30% of the week's quota (week at 65%)"]
        .iter()
        .for_each(|words| has(&printed, words));
    assert_eq!(rig.landed().len(), 4);
    has(&rig.run(1, &["--quota", "80"]), "95% of the week's quota is used");
    rig.run(1, &[]);
    assert_eq!(rig.calls("developer"), 7);
}

#[test]
fn a_metered_key_is_capped_and_what_is_in_flight_lands() {
    let mut rig = Rig::new("developer:*) COST=6 ;;").tasks(&["", "t1", "t2", "t3", "t4"]);
    rig.env.insert(
        "AUTH".into(),
        r#"{"loggedIn": true, "authMethod": "api_key", "apiKeySource": "ANTHROPIC_API_KEY"}"#.into(),
    );
    let printed = rig.run(1, &["-j", "1"]);
    ["the API key from ANTHROPIC_API_KEY", "capped at $20.00", "budget of $20.00"]
        .iter()
        .for_each(|words| has(&printed, words));
    assert_eq!(rig.statuses(), ["done", "done", "done", "todo", "todo"]);
}

#[test]
fn a_resumed_conversation_counts_once_and_a_task_has_a_cap() {
    let rig = Rig::new("developer:t1:1) COST=2; write BROKEN; finish ;; developer:t1:2) COST=3 ;; developer:t2:*) COST=16; write BROKEN; finish ;; *) COST=0 ;;").tasks(&["", ""]);
    has(&rig.run(1, &[]), "the $15.00 that a task may cost");
    assert_eq!((rig.json(&["status"])["cost_usd"].as_f64(), rig.calls("developer-t2")), (Some(19.0), 1));
}

#[test]
fn an_agent_that_spends_past_the_budget_is_stopped_from_outside() {
    let rig = Rig::new(r#"developer:*) write; echo '{"type":"assistant","message":{"id":"a","usage":{"input_tokens":3000000}}}'; await never ;;"#).tasks(&[""]);
    has(&rig.run(1, &["--budget", "5"]), "is spent");
    assert_eq!((rig.statuses(), rig.git("show refs/nightloop/tasks/t1:src/t1")), (vec!["todo".into()], "ok".into()));
}

#[test]
fn the_deadline_interrupts_an_agent_and_the_plan_says_what_will_not_fit() {
    let rig = Rig::new("developer:*) await never ;;").tasks(&["", "t1"]);
    rig.ok(&["edit", "t2", "--estimate", "10h"]);
    has(&rig.ok(&["plan", "--for", "1h"]), "t2 Build t2\n      will not fit");
    has(&rig.run(1, &["--for", "2s"]), "the time is up");
    assert_eq!(rig.statuses(), ["todo", "todo"]);
}

#[test]
fn watching_keeps_to_the_windows_and_the_plan_warns_of_due_dates() {
    let rig = Rig::new("").tasks(&[""]);
    let today = jiff::Zoned::now().date();
    let closed: Vec<_> =
        today.yesterday().unwrap().series(jiff::Span::new().days(1)).take(5).map(|day| day.to_string()).collect();
    rig.write("nightloop.toml", &format!("[schedule]\nclosed = {closed:?}\n"));
    rig.ok(&["edit", "t1", "--due", &closed[2], "--milestone", "beta"]);
    let plan = rig.json(&["plan"]);
    assert_eq!((&plan["tasks"][0]["at_risk"], &plan["milestones"]["beta"]), (&true.into(), &plan["finish"]));
    has(&rig.run(1, &["--watch", "--for", "1h"]), "outside the working windows");
    assert_eq!(rig.calls(""), 0);
    rig.run(0, &[]);
}

#[test]
fn tasks_that_were_begun_before_keep_to_the_budget_too() {
    let rig =
        Rig::new("developer:*:1) write half; block \"About $TASK\" true ;; developer:*) COST=1 ;;").tasks(&[""; 6]);
    rig.run(1, &[]);
    rig.ok(&["retry", "t1-"]);
    has(&rig.run(1, &["-j", "2", "--budget", "4"]), "has no room for another task");
    assert_eq!(rig.landed().len(), 3);
}

#[test]
fn the_runs_budget_costs_no_round_and_a_tasks_own_bad_model_ends_no_run() {
    let rig = Rig::new(r#"developer:t1:1) echo '{"type":"result","subtype":"error_max_budget_usd","total_cost_usd":1.2}'; exit 1 ;; developer:t2:*) fail model_not_found ;;"#).tasks(&["", ""]);
    rig.write("nightloop.toml", "limits.rounds = 1");
    rig.ok(&["edit", "t2", "--model", "sonet"]);
    rig.run(1, &["t1", "--budget", "1"]);
    has(&rig.run(1, &[]), "Its model is unknown");
    assert_eq!(rig.statuses(), ["done", "blocked"]);
}
