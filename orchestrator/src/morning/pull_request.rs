//! The one place where nightloop pushes, and only when asked to.

use std::process::Stdio;

use anyhow::Result;
use store::{problem, text};
use tokio::io::AsyncWriteExt;

use crate::Project;

/// GitHub takes 65,536 characters.
const BODY_BYTES: usize = 60_000;

/// Pushes the landing branch, and opens or updates its pull request. Returns the URL.
pub async fn pull_request(project: &Project, remote: Option<&str>, body: &str) -> Result<String> {
    let base = project.repo.branch()?;
    let (name, configured) = (crate::git::landing_branch(&base), project.repo.config(&format!("branch.{base}.remote")));
    let landings = project.store.unaccepted_landings(&name)?;
    if landings.is_empty() {
        return Err(problem(format!("{name} has no work that {base} lacks"), "`nightloop run` lands some"));
    }
    let remote = remote.or(configured.as_deref()).unwrap_or("origin");
    // After a squash the branch starts again. Only what nightloop itself pushed last may be replaced.
    let (branch, pushed) = (format!("refs/heads/{name}"), format!("pushed {remote} {name}"));
    let lease = project.store.fact::<String>(&pushed)?.map(|commit| format!("--force-with-lease={branch}:{commit}"));
    let (git, tip) = (project.checkout_git(), project.git().run(&["rev-parse", &branch]).await?);
    let refspec = format!("{tip}:{branch}");
    let mut result = git.run(&["push", "--quiet", "--", remote, &refspec]).await;
    if let (Err(_), Some(lease)) = (&result, &lease) {
        result = git.run(&["push", "--quiet", lease, "--", remote, &refspec]).await;
    }
    result.map_err(|error| {
        problem(error.to_string(), "check the remote and your access to it; --remote names another")
    })?;
    project.store.set_fact(&pushed, &tip)?;

    let title = match &landings[..] {
        [only] => text::line(&project.store.task(only.task)?.spec.title, 200),
        _ => format!("{} from nightloop", text::count(landings.len(), "task")),
    };
    let (head, base, title) = (format!("--head={name}"), format!("--base={base}"), format!("--title={title}"));
    let body = text::clip(body, BODY_BYTES);
    let open = gh(project, &["pr", "list", &head, &base, "--state=open", "--json=url"], "").await?;
    match serde_json::from_str::<serde_json::Value>(&open).unwrap_or_default()[0]["url"].as_str() {
        Some(url) => gh(project, &["pr", "edit", url, &title, "--body-file=-"], &body).await.map(|_| url.into()),
        None => gh(project, &["pr", "create", &head, &base, &title, "--body-file=-"], &body).await,
    }
}

async fn gh(project: &Project, arguments: &[&str], input: &str) -> Result<String> {
    let mut command = tokio::process::Command::new("gh");
    command
        .args(arguments)
        .current_dir(&project.repo.root)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = command.spawn().map_err(|error| {
        problem(format!("the branch is pushed, but gh does not start: {error}"), "install the GitHub CLI")
    })?;
    if let Some(mut stdin) = child.stdin.take() {
        // If it has already failed, what it printed says more than a broken pipe.
        let _ = stdin.write_all(input.as_bytes()).await;
    }
    let output = child.wait_with_output().await?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim().into()),
        false => Err(problem(
            format!("the branch is pushed, but gh failed: {}", String::from_utf8_lossy(&output.stderr).trim()),
            "`gh auth status` shows your login",
        )),
    }
}
