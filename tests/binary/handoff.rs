//! The store by day: the brief, memories, live sharing, MCP, and the user's own data.

use serde_json::json;

use crate::support::*;

#[test]
fn the_hook_does_nothing_where_nightloop_is_not_used_or_input_is_bad() {
    let rig = Rig::new("");
    assert_eq!(rig.hook("a", "SessionStart", json!({})) + &rig.feed(0, &["hook"], "not json"), "");
    has(&rig.mcp().call("brief", json!({})), "The queue is empty");
    assert!(!rig.repo.join(".git/nightloop").exists());
    rig.write(".git/nightloop/store.db", &"damaged ".repeat(200));
    assert_eq!(rig.hook("a", "SessionStart", json!({})), "");
    has(&rig.exits(2, &["tasks"]), "is damaged");
}

#[test]
fn the_brief_is_current_and_bounded_whatever_the_store_holds() {
    let rig = Rig::new("").tasks(&[""; 300]);
    let (mut mcp, long) = (rig.mcp(), "긴 글\n".repeat(100));
    (0..80).for_each(|n| drop(mcp.call("decide", json!({"decision": format!("{n} {long}"), "reason": long}))));
    mcp.call("save", json!({"summary": format!("Half-way {long}"), "next": vec![&long; 5], "questions": ["Which host?"], "files": vec![&long; 5]}));
    mcp.call("decide", json!({"decision": "Use REST", "rejected": ["SOAP"]}));
    mcp.call("decide", json!({"decision": "Use gRPC", "supersedes": "d81"}));
    let brief = rig.hook("new", "SessionStart", json!({"source": "clear"}));
    assert!(brief.len() <= 6_144 && brief.lines().count() <= 150);
    ["Half-way", "Which host?", "[unverified] Use gRPC", "300 todo"].iter().for_each(|words| has(&brief, words));
    lacks(&(brief + &mcp.call("search", json!({"query": "REST"}))), "Use REST");
    rig.write("PROGRESS.md", "My own notes");
    rig.exits(2, &["brief", "--write"]);
    assert_eq!(rig.read("PROGRESS.md"), "My own notes");
}

#[test]
fn a_memory_comes_once_and_again_after_compaction_a_change_or_in_a_subagent() {
    let rig = Rig::new("");
    rig.ok(&["memory", "add", "Retry webhooks with backoff", "--path", "src/hooks/"]);
    has(&rig.ok(&["memory", "add", "retry the webhook with a backoff"]), "m1 is about the same thing");
    let comes = || rig.edit_hook("a", "src/hooks/new.rs").contains("m1: ");
    assert!(comes() && !comes());
    rig.hook("a", "SessionStart", json!({"source": "compact"}));
    assert!(comes());
    rig.ok(&["memory", "edit", "m1", "Retry webhooks three times"]);
    assert!(comes() && !comes());
    has(
        &rig.hook(
            "a",
            "PreToolUse",
            json!({"agent_id": "sub", "tool_name": "Read", "tool_input": {"file_path": "src/hooks/a.rs"}}),
        ),
        "three times",
    );
    has(&rig.hook("b", "UserPromptSubmit", json!({"prompt": "why is the webhook not retried?"})), "three times");
    assert_eq!(
        rig.hook("c", "UserPromptSubmit", json!({"prompt": "make the page \"load\" faster OR NOT (three.js*"}))
            + &rig.edit_hook("c", "src/a.rs"),
        ""
    );
    has(&rig.ok(&["memory", "list", "--stale"]), "its paths are gone");
}

#[test]
fn news_reaches_the_other_live_conversations_once_and_the_reminder_comes_once() {
    let rig = Rig::new("").tasks(&[""]);
    rig.edit_hook("other", "src/cart.rs");
    rig.hook("author", "PreToolUse", json!({"tool_name": "mcp__nightloop__decide", "tool_use_id": "call-1"}));
    let mut mcp = rig.mcp();
    for (name, arguments) in
        [("decide", json!({"decision": "Use cents"})), ("save", json!({"share": "The port is 9000"}))]
    {
        mcp.request(
            "tools/call",
            json!({"name": name, "arguments": arguments, "_meta": {"claudecode/toolUseId": "call-1"}}),
        );
    }
    let news = rig.edit_hook("other", "src/cart.rs");
    assert!(news.contains("Use cents") && news.contains("The port is 9000"));
    assert_eq!(rig.edit_hook("other", "src/cart.rs") + &rig.edit_hook("author", "src/a.rs"), "");
    has(&rig.hook("third", "SessionStart", json!({})), "last edited src/cart.rs");
    assert_eq!((0..30).filter(|_| rig.edit_hook("other", "src/cart.rs").contains("recorded nothing")).count(), 1);
}

#[test]
fn mcp_is_small_paged_and_says_how_to_mend_a_call() {
    let rig = Rig::new("").tasks(&[""; 60]);
    let mut mcp = rig.mcp();
    let tools = mcp.request("tools/list", json!({}));
    assert!(tools["tools"].as_array().unwrap().len() <= 12 && tools.to_string().len() <= 10_000);
    has(&mcp.call("list", json!({"what": "tasks"})), "More from offset 40.");
    has(&mcp.call("add_task", json!({"titel": "x"})), "no argument `titel`; nothing was done\nhint: it takes: title");
    has(&mcp.call("update_task", json!({"id": "t1", "action": "claim", "set": {"title": "Mine"}})), "Mine (claimed)");
    has(&mcp.call("run", json!({"action": "plan", "ids": "t1-t2"})), "claimed by a person");
    rig.write("nightloop.toml", "[[gates]]\nname = 'test'\ncommand = 'false'\n");
    has(&mcp.call("run", json!({"action": "start"})), "error: The run did not start");
}

#[test]
fn night_agents_can_record_and_file_but_not_finish_or_start() {
    let rig = Rig::new(
        r#"*:t1:1) { echo '{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"a","version":"1"}}}'
           echo '{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"file_task","arguments":{"title":"Idea of the '$ROLE'"}}}'
           echo '{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"update_task","arguments":{"id":"t1","action":"done"}}}'
           until [ "$(grep -c '"id":[23]' $PROMPT)" = 2 ]; do sleep 0.02; done; } | nightloop mcp >> $PROMPT ;;"#,
    )
    .tasks(&[""]);
    rig.run(0, &[]);
    ["Filed as t2", "there is no tool `update_task`"].iter().for_each(|words| has(&rig.call("developer-t1-1"), words));
    has(&rig.call("reviewer-t1-1"), "there is no tool `file_task`");
}

#[test]
fn conversations_are_named_forked_and_merged() {
    let rig = Rig::new("");
    rig.mcp().call("save", json!({"name": "login", "summary": "Form done.", "next": ["Add reset"]}));
    rig.ok(&["conversation", "fork", "login", "passkeys"]);
    rig.ok(&["conversation", "edit", "passkeys", "--next", "Try passkeys"]);
    rig.ok(&["conversation", "merge", "passkeys", "login"]);
    let all = rig.json(&["conversation", "list"]);
    assert_eq!((all.as_array().unwrap().len(), &all[0]["next"]), (1, &json!(["Add reset", "Try passkeys"])));
}

#[test]
fn an_export_imports_again_without_loss() {
    let (rig, copy) = (Rig::new("developer:t2:*) block Why true ;;").tasks(&["", "t1"]), Rig::new(""));
    rig.write("../notes/style.md", "---\nname: style\n---\n탭을 쓴다\n");
    rig.write("../notes/MEMORY.md", "# Index\n- [Style](style.md)\n- Deploys are on Fridays\n");
    has(&rig.ok(&["memory", "import", "../notes"]), "Imported 2 memories");
    rig.ok(&["decide", "Use cents", "--rejected", "Floats"]);
    rig.run(1, &[]);
    let export = rig.ok(&["export", "--json"]);
    (0..2).for_each(|_| drop(copy.feed(0, &["import", "-"], &export)));
    let content = |rig: &Rig| (rig.ok(&["export", "--json"]).lines().skip(3).collect::<String>(), rig.ok(&["export"]));
    assert_eq!(content(&copy), content(&rig));
    has(&copy.ok(&["memory", "search", "deploy"]), "Fridays");
    has(&rig.feed(2, &["import", "-"], &copy.ok(&["export", "--json"])), "another store");
}

#[test]
fn eight_processes_lose_no_write() {
    let rig = Rig::new("");
    std::thread::scope(|scope| {
        (0..8).for_each(|_| drop(scope.spawn(|| (0..15).for_each(|_| drop(rig.ok(&["add", "One more"]))))))
    });
    assert_eq!(rig.statuses().len(), 120);
}
