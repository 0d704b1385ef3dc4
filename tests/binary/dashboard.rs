//! The dashboard's server, and the page in a real browser.

use crate::support::*;

#[test]
fn it_needs_the_token_and_its_own_host_and_origin() {
    let rig = Rig::new("").tasks(&[""]);
    let ui = rig.ui();
    let (host, post, skip) =
        (format!("Host: {}", ui.host), format!("POST {}api/do", ui.path), r#"{"action": "skip", "id": "t1"}"#);
    has(&ui.raw("GET /", &host, ""), "401");
    has(&ui.raw("POST /wrong/api/do", &host, skip), "401");
    has(&ui.raw(&post, "Host: rebound.example", skip), "403");
    has(&ui.raw(&post, &format!("{host}\r\nOrigin: http://localhost:1"), skip), "403");
    assert_eq!(rig.statuses(), ["todo"]);
    has(&ui.raw(&post, &format!("{host}\r\nOrigin: http://{}", ui.host), skip), "Skipped t1.");
    has(&ui.get("board"), "default-src 'self'");
}

#[test]
#[ignore = "needs Chromium and the packages that .ci/run installs"]
fn a_browser_follows_a_live_run_answers_rejects_and_drags() {
    let rig = Rig::new("developer:t1:1) block 'Which <b>currency</b>?' true ;; developer:t2:1) await go ;;")
        .tasks(&["", "", "t2"]);
    rig.ok(&["edit", "t2", "--title", "Show <img src=x> safely"]);
    let (ui, _run) = (rig.ui(), rig.start(&[]));
    let mut node = rig.command(&on_path("node").to_string_lossy());
    node.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/dashboard.cjs"))
        .arg(format!("http://{}{}", ui.host, ui.path))
        .arg(on_path("chromium"));
    assert!(
        node.env("NODE_PATH", concat!(env!("CARGO_MANIFEST_DIR"), "/.ci/node_modules")).status().unwrap().success()
    );
    assert_eq!(
        (rig.statuses(), rig.file("src/t2")),
        (["done", "todo", "todo", "todo"].map(String::from).into(), String::new())
    );
    has(&rig.call("developer-t1-2"), "Euros");
    assert!(rig.json(&["show", "t2"])["not_before"].is_string());
    has(&rig.ok(&["memory", "list"]), "Mind the gap");
}
