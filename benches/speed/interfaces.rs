//! Each way of calling nightloop, at several sizes of store. Medians, whole processes included.

use serde_json::json;
use store::ledger::{JobKind, Landing, Run};
use store::{Store, TaskId, Time};

use crate::support::Rig;

/// Tasks, and nights of history with twenty tasks each.
const SIZES: [(usize, usize); 4] = [(100, 1), (1_000, 1), (10_000, 1), (1_000, 365)];

/// Made-up words with the skew of real ones: a few are everywhere, and most are rare.
fn sentence(dice: &mut fastrand::Rng, length: usize) -> String {
    let word = |rank: u32| {
        rank.to_string()
            .bytes()
            .map(|digit| ["ba", "ko", "mi", "tu", "ra", "lo", "ne", "zi", "pa", "du"][usize::from(digit - b'0')])
            .collect::<String>()
    };
    (0..length).map(|_| word(8_000_f64.powf(dice.f64()) as u32 + 10)).collect::<Vec<_>>().join(" ")
}

fn fill(tasks: usize, nights: usize) -> (Rig, f64) {
    let (rig, mut dice) = (Rig::new(""), fastrand::Rng::with_seed(tasks as u64));
    let task = |n: usize| {
        let after: Vec<usize> = (0..dice.usize(..3).min(n)).map(|_| dice.usize(n.saturating_sub(200)..n)).collect();
        let files = [
            format!("src/m{}/f{}.rs", dice.u32(..50), dice.u32(..40)),
            if dice.u8(..20) == 0 { format!("src/m{}/**", dice.u32(..50)) } else { format!("tests/{n}.rs") },
        ];
        json!({"key": n, "title": sentence(&mut dice, 6), "notes": sentence(&mut dice, 40), "after": after, "files": files, "estimate_minutes": dice.u32(10..200)})
    };
    rig.write("../tasks.json", &json!({"tasks": (0..tasks + 20 * nights).map(task).collect::<Vec<_>>()}).to_string());
    let import = crate::seconds(|| rig.ok(&["import", "../tasks.json"]));
    let memory = |n: usize| json!({"text": sentence(&mut dice, 18), "paths": if n.is_multiple_of(3) { vec![format!("src/m{}/", n % 50)] } else { vec![] }});
    rig.load(json!({"memories": (0..tasks / 2).map(memory).collect::<Vec<_>>()}));

    let (store, commit) = (Store::open(&rig.repo.join(".git/nightloop")).unwrap(), rig.git("rev-parse HEAD"));
    let history = || {
        for night in 0..nights {
            let mut run = Run {
                started: Time::now(),
                ended: Some(Time::now()),
                branch: "nightloop/main".into(),
                slots: 3,
                ..Run::default()
            };
            store.begin_run(&mut run)?;
            for task in (1..=20).map(|n| TaskId((20 * night + n) as u32)) {
                for kind in [JobKind::Develop, JobKind::Test, JobKind::Review, JobKind::Land] {
                    store.end_job(
                        store.begin_job(run.id, Some(task), kind, 1, 0)?,
                        Time(Time::now().0 + 300_000),
                        "done",
                        &sentence(&mut dice, 30),
                    )?;
                }
                let ruling = store::knowledge::Ruling { decision: sentence(&mut dice, 12), ..Default::default() };
                store.decide(&ruling, store::knowledge::Author { task: Some(task), conversation: None })?;
                let landing = Landing {
                    id: task.to_string(),
                    task,
                    run: run.id,
                    branch: run.branch.clone(),
                    commit: commit.clone(),
                    ..Landing::default()
                };
                store.confirm_landing(&landing)?;
                store.save_landing(&Landing { state: store::ledger::LandingState::Accepted, ..landing })?;
            }
        }
        Ok(())
    };
    store.atomically(history).unwrap();
    (rig, import)
}

pub fn all() {
    let mut rows: Vec<(String, String)> = Vec::new();
    for (tasks, nights) in SIZES {
        let (rig, import) = fill(tasks, nights);
        let (mut mcp, ui, mut dice, mut row) = (rig.mcp(), rig.ui(), fastrand::Rng::with_seed(7), 0);
        let mut put = |name: &str, figure: f64| {
            rows.extend((row == rows.len()).then(|| (name.into(), String::new())));
            rows[row].1 += &if figure < 10.0 { format!(" {figure:.1} |") } else { format!(" {figure:.0} |") };
            row += 1;
        };
        put("idle MCP server, in MB", crate::overhead::megabytes(mcp.server.0.id()));
        put("`import`", import * 1e3);
        let mut time = |name: &str, work: &mut dyn FnMut(String) -> String| {
            let mut times: Vec<f64> =
                (0..11).map(|_| sentence(&mut dice, 10)).map(|words| crate::seconds(|| work(words))).collect();
            times.sort_by(f64::total_cmp);
            put(name, times[5] * 1e3);
        };
        time("`git --version`, for scale", &mut |_| rig.git("--version"));
        for command in
            ["plan", "tasks", "tasks --json", "show t9", "status", "report", "brief", "decisions", "export --json"]
        {
            time(&format!("`{command}`"), &mut |_| rig.ok(&command.split(' ').collect::<Vec<_>>()));
        }
        time("`memory search`", &mut |words| rig.ok(&["memory", "search", &words]));
        time("`add`", &mut |words| rig.ok(&["add", &words, "--after", "t1"]));
        time("hook: start", &mut |words| rig.hook(&words, "SessionStart", json!({})));
        time("hook: prompt", &mut |words| rig.hook("one", "UserPromptSubmit", json!({"prompt": words})));
        time("hook: edit", &mut |words| rig.edit_hook(&words, "src/m3/f1.rs"));
        let mut call = |name: &str, arguments: &dyn Fn(String) -> serde_json::Value| {
            time(&format!("MCP `{name}`"), &mut |words| {
                Some(mcp.call(name, arguments(words))).filter(|reply| !reply.starts_with("error")).expect(name)
            });
        };
        call("brief", &|_| json!({}));
        call("search", &|words| json!({"query": words}));
        call("list", &|_| json!({"what": "tasks", "status": "todo", "offset": 40}));
        call("task", &|_| json!({"id": "t30"}));
        call("add_task", &|words| json!({"title": words, "after": ["t50"]}));
        call("update_task", &|_| json!({"id": "t25", "set": {"after": ["t2"]}}));
        call("decide", &|words| json!({"decision": words}));
        call("remember", &|words| json!({"text": words}));
        call("save", &|words| json!({"summary": words}));
        call("run", &|_| json!({"action": "status"}));
        for view in ["night", "board", "plan", "knowledge", "usage"] {
            time(&format!("web: {view}"), &mut |_| {
                Some(ui.get(view)).filter(|reply| reply.contains("200 OK")).expect(view)
            });
        }
    }
    println!("| Milliseconds | 100 tasks | 1,000 | 10,000 | 1,000 and a year of nights |\n|---|---|---|---|---|");
    rows.iter().for_each(|(name, figures)| println!("| {name} |{figures}"));
}
