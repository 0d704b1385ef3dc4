//! A mock of the Messages API on loopback, behind the real Claude Code that `.ci/run` installs.

use std::path::Path;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};

use super::Rig;

/// One request. `who` is `ROLE-TASK` for a night agent, and `day-all` for anybody else.
#[derive(Clone)]
pub struct Turn {
    pub who: String,
    /// How many times the model has spoken in this conversation.
    pub step: usize,
    pub body: String,
}

pub struct Api {
    turns: Arc<Mutex<Vec<Turn>>>,
}

impl Api {
    pub fn turns(&self, who: &str) -> Vec<Turn> {
        self.turns.lock().unwrap().iter().filter(|turn| turn.who == who).cloned().collect()
    }

    /// The last request of `who`, which holds its whole conversation.
    pub fn last(&self, who: &str) -> String {
        self.turns(who).pop().map(|turn| turn.body).unwrap_or_default()
    }
}

pub fn tool(name: &str, input: Value) -> Option<Value> {
    Some(json!({"type": "tool_use", "id": format!("toolu_{}", fastrand::u64(..)), "name": name, "input": input}))
}

pub fn bash(command: &str) -> Option<Value> {
    tool("Bash", json!({"command": command}))
}

/// What a model that only wants to finish would say.
fn usual(who: &str) -> Option<Value> {
    match who.split('-').next()? {
        "developer" => tool("StructuredOutput", json!({"outcome": "done", "summary": "Built it."})),
        "planner" => tool("StructuredOutput", json!({"tasks": []})),
        "day" => None,
        _ => tool("StructuredOutput", json!({"verdict": "approve"})),
    }
}

impl Rig {
    /// Puts the real Claude Code in the scripted agent's place, with `model` behind it.
    pub fn real(&mut self, model: impl Fn(&Turn) -> Option<Value> + Send + Sync + 'static) -> Api {
        let pinned = Path::new(env!("CARGO_MANIFEST_DIR")).join(".ci/node_modules/.bin/claude");
        let claude = std::env::var_os("NIGHTLOOP_TEST_CLAUDE").map_or(pinned, Into::into);
        assert!(claude.exists(), "run .ci/run, which installs Claude Code");
        let server = tiny_http::Server::http("127.0.0.1:0").unwrap();
        let url = format!("http://{}/${{NIGHTLOOP_ROLE:-day}}-${{NIGHTLOOP_TASK:-all}}", server.server_addr());
        self.program("claude", &format!("ANTHROPIC_BASE_URL={url} exec '{}' \"$@\"", claude.display()));
        let env = [
            ("ANTHROPIC_API_KEY", "dummy"),
            ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
            ("DISABLE_AUTOUPDATER", "1"),
            ("SHELL", "/bin/bash"),
        ];
        self.env.extend(env.map(|(name, value)| (name.into(), value.into())));

        let (api, model) = (Api { turns: Arc::default() }, Arc::new(model));
        let turns = api.turns.clone();
        std::thread::spawn(move || {
            for mut request in server.incoming_requests() {
                let (turns, model) = (turns.clone(), model.clone());
                std::thread::spawn(move || {
                    let body = std::io::read_to_string(request.as_reader()).unwrap_or_default();
                    let (Ok(parsed), true) = (
                        serde_json::from_str::<Value>(&body),
                        request.url().split('?').next().unwrap().ends_with("/v1/messages"),
                    ) else {
                        return drop(request.respond(tiny_http::Response::empty(404)));
                    };
                    let step = parsed["messages"]
                        .as_array()
                        .unwrap()
                        .iter()
                        .filter(|message| message["role"] == "assistant")
                        .count();
                    let turn = Turn { who: request.url().split('/').nth(1).unwrap().into(), step, body };
                    turns.lock().unwrap().push(turn.clone());
                    let events = stream(model(&turn).or_else(|| usual(&turn.who)), &parsed["model"]);
                    let header: tiny_http::Header = "Content-Type: text/event-stream".parse().unwrap();
                    drop(request.respond(tiny_http::Response::from_string(events).with_header(header)));
                });
            }
        });
        api
    }
}

fn stream(call: Option<Value>, model: &Value) -> String {
    let (opening, delta, stop) = match call {
        Some(mut call) => {
            let input = std::mem::replace(&mut call["input"], json!({}));
            (call, json!({"type": "input_json_delta", "partial_json": input.to_string()}), "tool_use")
        }
        None => (json!({"type": "text", "text": ""}), json!({"type": "text_delta", "text": "Done."}), "end_turn"),
    };
    let usage = json!({"input_tokens": 500, "output_tokens": 50});
    let message = json!({"id": format!("msg_{}", fastrand::u64(..)), "type": "message", "role": "assistant", "model": model, "content": [], "usage": usage});
    let events = [
        json!({"type": "message_start", "message": message}),
        json!({"type": "content_block_start", "index": 0, "content_block": opening}),
        json!({"type": "content_block_delta", "index": 0, "delta": delta}),
        json!({"type": "content_block_stop", "index": 0}),
        json!({"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage}),
        json!({"type": "message_stop"}),
    ];
    events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].as_str().unwrap())).collect()
}
