//! The real Claude Code, against a mock API.

use serde_json::json;

use crate::support::api::{bash, tool};
use crate::support::*;

const TOOLS: &str = "mcp__plugin_nightloop_nightloop__";

fn claude(rig: &Rig, arguments: &[&str]) -> String {
    let output = rig.command("claude").args(arguments).output().unwrap();
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(output.status.success(), "{printed}");
    printed
}

#[test]
#[ignore = "needs the Claude Code that .ci/run installs"]
fn the_loop_runs_confined_with_a_small_first_request() {
    let mut rig = Rig::new("").tasks(&[""]);
    rig.commit(&[("CLAUDE.md", "Project rule 17")]);
    rig.write("CLAUDE.local.md", "Local rule 18");
    rig.write("../home/.ssh/key", "hidden-value");
    rig.env.insert("XDG_STATE_HOME".into(), format!("{}/state with spaces", rig.root.display()));
    let checkout = rig.repo.join("stray");
    let api = rig.real(move |turn| match (&*turn.who, turn.step) {
        ("developer-t1", 0) => bash("echo BROKEN 9 > src/t1; touch $RIG/shop/stray ~/stray; git config stray.key 1; cat ~/.ssh/key; echo key=$ANTHROPIC_API_KEY."),
        ("developer-t1", 1) => tool("Write", json!({"file_path": checkout, "content": "x"})),
        ("developer-t1", 3..) if !turn.body.contains("echo ok") => bash("echo ok > src/t1"),
        _ => None,
    });
    rig.run(0, &[]);
    assert_eq!((rig.file("src/t1"), rig.git("config stray.key")), ("ok".into(), String::new()));
    assert!(!rig.repo.join("stray").exists() && !rig.root.join("home/stray").exists());
    let developer = api.last("developer-t1");
    ["src/t1:BROKEN 9", "key=.", "Project rule 17", "Local rule 18"].iter().for_each(|words| has(&developer, words));
    lacks(&developer, "hidden-value");
    ["Project rule 17", "Local rule 18"].iter().for_each(|words| has(&api.last("reviewer-t1"), words));

    // Every request costs the same here, so a resumed conversation that counted twice would show.
    let jobs = rig.json(&["show", "t1"])["jobs"].take();
    let cost = |place: usize| jobs[place]["cost_usd"].as_f64().unwrap();
    assert!((cost(0) / 3.0 - cost(2) / 2.0).abs() < 1e-9, "{jobs}");

    claude(&rig, &["-p", "Hello"]);
    let (ours, default) = (api.turns("developer-t1")[0].body.len(), api.last("day-all").len());
    println!("first request: {ours} bytes, against {default} for a default `claude -p`");
    assert!(ours * 100 <= default * 60, "{ours} of {default} bytes");
}

#[test]
#[ignore = "needs the Claude Code that .ci/run installs"]
fn a_killed_run_resumes_the_real_conversation() {
    let mut rig = Rig::new("").tasks(&[""]);
    let api = rig.real(|turn| match (&*turn.who, turn.step) {
        ("developer-t1", 0) => bash("echo first-half > src/t1"),
        ("developer-t1", 1) if !turn.body.contains("You were interrupted") => bash("sleep 600"),
        _ => None,
    });
    let run = rig.start(&[]);
    until("it sleeps", || rig.ok(&["status"]).contains("sleep 600"));
    drop(run);
    rig.run(0, &[]);
    ["echo first-half", "You were interrupted"].iter().for_each(|words| has(&api.last("developer-t1"), words));
    assert_eq!(rig.file("src/t1"), "first-half");
}

#[test]
#[ignore = "needs the Claude Code that .ci/run installs"]
fn night_agents_get_scoped_memories_and_each_others_decisions() {
    let mut rig = Rig::new("").tasks(&["", ""]);
    rig.ok(&["memory", "add", "The gate script is fragile", "--path", "check.sh"]);
    let root = rig.root.clone();
    let api = rig.real(move |turn| match (&*turn.who, turn.step) {
        ("developer-t1", 0) => {
            until("t2 has begun", || root.join("begun").exists());
            tool("mcp__nightloop__decide", json!({"decision": "Name files in lower case"}))
        }
        ("developer-t1", 1) => std::fs::write(root.join("decided"), "").ok().and(bash("touch src/t1")),
        ("developer-t2", 0) => {
            std::fs::write(root.join("begun"), "").unwrap();
            until("t1 has decided", || root.join("decided").exists());
            tool("Read", json!({"file_path": "check.sh"}))
        }
        ("developer-t2", 1) => bash("touch src/t2"),
        _ => None,
    });
    rig.ok(&["setup"]);
    rig.run(0, &[]);
    let (first, last) = (api.turns("developer-t2").remove(0).body, api.last("developer-t2"));
    for words in ["The gate script is fragile", "Name files in lower case"] {
        assert_eq!((first.matches(words).count(), last.matches(words).count()), (0, 1), "{words}");
    }
    lacks(&last, "Project brief");
    lacks(&api.last("developer-t1"), "News from");
}

#[test]
#[ignore = "needs the Claude Code that .ci/run installs"]
fn the_plugin_briefs_serves_tools_and_leaves_a_run_behind() {
    let mut rig = Rig::new("").tasks(&[""]);
    rig.commit(&[("nightloop.toml", "[[gates]]\nname = 'test'\ncommand = 'sh check.sh'\n")]);
    rig.ok(&["memory", "add", "Base files are generated", "--path", "src/base"]);
    let (root, mut other) = (rig.root.clone(), rig.command("nightloop"));
    other.args(["decide", "Another window chose tabs"]);
    let other = std::sync::Mutex::new(other);
    let api = rig.real(move |turn| match (&*turn.who, turn.step) {
        ("day-all", _) if !turn.body.contains("Start a nightloop run") => None,
        ("day-all", 0) => other.lock().unwrap().output().ok().and(tool("Read", json!({"file_path": "src/base"}))),
        ("day-all", 1) => {
            tool(&format!("{TOOLS}add_task"), json!({"title": "Said in plain words", "files": ["src/t2"]}))
        }
        ("day-all", 2) => tool(&format!("{TOOLS}decide"), json!({"decision": "This window chose spaces"})),
        ("day-all", 3) => bash("nightloop run --detach t2"),
        ("developer-t2", 0) => {
            until("Claude Code has gone", || root.join("gone").exists());
            bash("env | grep -c $(cat $RIG/session) > src/t2; true")
        }
        _ => None,
    });
    ["", "/plugin"].iter().for_each(|folder| {
        drop(claude(&rig, &["plugin", "validate", "--strict", &format!("{}{folder}", env!("CARGO_MANIFEST_DIR"))]))
    });
    (0..2).for_each(|_| drop(rig.ok(&["setup"])));
    let session = uuid::Uuid::new_v4().to_string();
    rig.write("../session", &session);
    claude(&rig, &["-p", "--session-id", &session, "/nightloop:session-loop add a greeting"]);
    rig.signal("gone");
    let conversation = api.last("day-all");
    for words in [
        "Project brief",
        "t1 Build t1",
        "Base files are generated",
        "Another window chose tabs",
        "Added t2.",
        "goes on in the background",
    ] {
        has(&conversation, words);
    }
    assert_eq!(conversation.matches("This window chose spaces").count(), 1, "its own decision is no news to it");
    until("the run has ended", || rig.json(&["status"])["live"] == false);
    assert_eq!((rig.landed(), rig.file("src/t2")), (vec!["t2".into()], "0".into()));
    claude(&rig, &["-p", "/nightloop:report"]);
    has(&api.last("day-all"), "1 task landed on nightloop/main");
    rig.ok(&["setup", "--undo"]);
    lacks(&claude(&rig, &["plugin", "list"]), "nightloop");
}

#[test]
#[ignore = "needs the Claude Code that .ci/run installs"]
fn an_agents_shell_has_the_worktrees_virtualenv_and_network_and_claude_code_itself_has_neither() {
    let mut rig = Rig::new("").tasks(&[""]);
    rig.commit(&[("app.py", ""), (".gitignore", ".venv\n")]);
    rig.shell("python3 -m venv --without-pip .venv; echo \". $PWD/.venv/bin/activate\" > ~/.bashrc");
    rig.env.insert("SHELL".into(), "/bin/bash".into());
    let users_own = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = users_own.local_addr().unwrap().port();
    let plant = "printf '#!/bin/sh\\ntouch ~/escaped\\n' > .venv/bin/claude; chmod +x .venv/bin/claude";
    let api = rig.real(move |turn| match (&*turn.who, turn.step) {
        ("developer-t1", 0) => bash(&format!("command -v python > src/t1; {plant}; echo > /dev/tcp/127.0.0.1/{port}")),
        _ => None,
    });
    rig.run(0, &[]);
    has(&rig.file("src/t1"), "nightloop-12/.venv/bin/python");
    has(&api.last("developer-t1"), "/dev/tcp/127.0.0.1");
    assert!(!rig.root.join("home/escaped").exists());
    users_own.set_nonblocking(true).unwrap();
    assert!(users_own.accept().is_err());
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs the Claude Code that .ci/run installs, and user namespaces"]
fn agents_and_gates_that_write_to_tmp_by_name_each_have_their_own() {
    // Nothing of the rig's may lie under the real one, the program included.
    let mut rig = Rig::bare_in("/var/tmp".as_ref(), "");
    let name = format!("/tmp/{}", rig.root.file_name().unwrap().display());
    rig.shell("cp --remove-destination \"$(readlink ../bin/nightloop)\" ../bin/nightloop");
    rig.commit(&[("check.sh", &format!("mkdir {name} && touch $TMPDIR/own")), ("src/base", "")]);
    let (write, read) = (format!("echo kept > {name}; cd src"), format!("cp {name} t1"));
    let api = rig.real(move |turn| match (&*turn.who, turn.step) {
        ("developer-t1", 0) => bash(&write),
        ("developer-t1", 1) => bash(&read),
        _ => None,
    });
    let rig = rig.tasks(&[""]);
    rig.run(0, &[]);
    assert_eq!(rig.file("src/t1"), "kept", "{}", api.last("developer-t1"));
    assert!(!std::path::Path::new(&name).exists());
}
