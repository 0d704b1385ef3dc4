//! The other front doors, as their callers use them: the hook, MCP and the dashboard's HTTP.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{ChildStdout, Stdio};

use serde_json::{Value, json};

use super::{Rig, Running};

impl Rig {
    /// The context that the hook adds for this event.
    pub fn hook(&self, session: &str, event: &str, mut payload: Value) -> String {
        (payload["session_id"], payload["hook_event_name"], payload["cwd"]) =
            (json!(session), json!(event), json!(self.repo));
        let printed = serde_json::from_str::<Value>(&self.feed(0, &["hook"], &payload.to_string())).unwrap_or_default();
        printed["hookSpecificOutput"]["additionalContext"].as_str().unwrap_or_default().into()
    }

    pub fn edit_hook(&self, session: &str, file: &str) -> String {
        self.hook(
            session,
            "PreToolUse",
            json!({"tool_name": "Edit", "tool_input": {"file_path": self.repo.join(file)}}),
        )
    }

    fn serve(&self, arguments: &[&str]) -> (Running, BufReader<ChildStdout>) {
        let mut server =
            self.command("nightloop").args(arguments).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        (Running(server), replies)
    }

    pub fn mcp(&self) -> Mcp {
        let (server, replies) = self.serve(&["mcp"]);
        let mut mcp = Mcp { server, replies };
        mcp.request("initialize", json!({"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}));
        mcp.send(json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        mcp
    }

    pub fn ui(&self) -> Ui {
        let (server, mut printed) = self.serve(&["ui"]);
        let mut url = String::new();
        printed.read_line(&mut url).unwrap();
        let (host, path) = url.trim().trim_start_matches("http://").split_once('/').unwrap();
        Ui { host: host.into(), path: format!("/{path}"), _server: server }
    }
}

pub struct Mcp {
    pub server: Running,
    replies: BufReader<ChildStdout>,
}

impl Mcp {
    fn send(&mut self, message: Value) {
        self.server.0.stdin.as_mut().unwrap().write_all(format!("{message}\n").as_bytes()).unwrap();
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        self.send(json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}));
        let mut line = String::new();
        self.replies.read_line(&mut line).unwrap();
        serde_json::from_str::<Value>(&line).unwrap()["result"].take()
    }

    /// The reply, after `error: ` if it is one.
    pub fn call(&mut self, name: &str, arguments: Value) -> String {
        let result = self.request("tools/call", json!({"name": name, "arguments": arguments}));
        format!(
            "{}{}",
            if result["isError"] == true { "error: " } else { "" },
            result["content"][0]["text"].as_str().unwrap()
        )
    }
}

pub struct Ui {
    _server: Running,
    pub host: String,
    /// With the token.
    pub path: String,
}

impl Ui {
    /// Sends a request's first line and headers, and returns the whole response.
    pub fn raw(&self, line: &str, headers: &str, body: &str) -> String {
        let (mut stream, mut response) = (std::net::TcpStream::connect(&self.host).unwrap(), String::new());
        let length = body.len();
        write!(stream, "{line} HTTP/1.1\r\n{headers}\r\nConnection: close\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\r\n{body}").unwrap();
        stream.read_to_string(&mut response).unwrap();
        response
    }

    pub fn get(&self, view: &str) -> String {
        self.raw(&format!("GET {}api/{view}", self.path), &format!("Host: {}", self.host), "")
    }
}
