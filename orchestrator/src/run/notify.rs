//! Tells a user who is not watching: on the desktop, and through their own command or webhook.

use std::process::Stdio;
use std::rc::Rc;
use std::time::Duration;

use serde_json::json;
use store::ledger::Run;
use store::text;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::task::JoinSet;

use crate::work::Workshop;

const PATIENCE: Duration = Duration::from_secs(15);

pub struct Notifier {
    workshop: Rc<Workshop>,
    sending: JoinSet<()>,
}

impl Notifier {
    pub fn new(workshop: Rc<Workshop>) -> Self {
        Self { workshop, sending: JoinSet::new() }
    }

    /// `event` is `needs_you`, `finished` or `stopped`. A notification that fails is not worth a word.
    pub fn send(&mut self, event: &str, message: &str) {
        let (settings, root) = (&self.workshop.settings.notify, &self.workshop.project.repo.root);
        let (title, message) =
            (format!("nightloop: {}", root.file_name().unwrap_or_default().display()), text::line(message, 500));
        let body = json!({"event": event, "project": root, "message": message, "text": format!("{title}: {message}")})
            .to_string();
        let markup = message.replace('&', "&amp;").replace('<', "&lt;");
        let desktop = match cfg!(target_os = "macos") {
            true => vec![
                "osascript",
                "-e",
                "on run words",
                "-e",
                "display notification (item 2 of words) with title (item 1 of words)",
                "-e",
                "end run",
                &title,
                &message,
            ],
            false => vec!["notify-send", "--", &title, &markup],
        };
        let command = settings.command.as_deref().map(|command| vec!["sh", "-c", command]);
        let post = ["curl", "-fsS", "-H", "Content-Type: application/json", "--data-binary", "@-", "--url"];
        let webhook = settings.webhook.as_deref().map(|url| [&post[..], &[url]].concat());
        while self.sending.try_join_next().is_some() {}
        for words in settings.desktop.then_some(desktop).into_iter().chain(command).chain(webhook) {
            let mut command = Command::new(words[0]);
            command
                .args(&words[1..])
                .current_dir(root)
                .env("NIGHTLOOP_EVENT", event)
                .env("NIGHTLOOP_MESSAGE", &message);
            let Ok(mut child) =
                command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true).spawn()
            else {
                continue;
            };
            let body = body.clone();
            self.sending.spawn_local(async move {
                if let Some(mut input) = child.stdin.take() {
                    let _ = input.write_all(body.as_bytes()).await;
                }
                let _ = tokio::time::timeout(PATIENCE, child.wait()).await;
            });
        }
    }

    pub async fn run_ended(&mut self, run: &Run) {
        let landed = self.workshop.project.store.run_totals(run.id).map_or(0, |(landed, _)| landed);
        let counts = format!("{} landed, {} did not", text::count(landed, "task"), run.unfinished.len());
        match &run.remark {
            Some(why) => self.send("stopped", &format!("Stopped: {why}. {counts}.")),
            None => self.send("finished", &format!("Finished: {counts}.")),
        }
        while self.sending.join_next().await.is_some() {}
    }
}
