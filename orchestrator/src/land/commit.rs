//! The commits that users keep: signed if theirs are, and never at the price of a prompt.

use std::os::unix::fs::PermissionsExt;
use std::time::Duration;

use anyhow::Result;
use store::{problem, text};

use crate::git::{Author, Commit, Tree};
use crate::process::{Environment, Exit, capture};
use crate::work::Workshop;

impl Workshop {
    pub(crate) async fn commit(&self, tree: &Tree, parents: &[&Commit], message: &str) -> Result<Commit> {
        self.commit_by(Author::new(), tree, parents, message).await
    }

    pub(super) async fn commit_by(
        &self,
        author: Author,
        tree: &Tree,
        parents: &[&Commit],
        message: &str,
    ) -> Result<Commit> {
        let project = &self.project;
        if !project.repo.signs() {
            return project.git().by(author).draft(tree, parents, message).await;
        }
        // Git cannot pass options to gpg, and gpg's agent would otherwise put up a dialog.
        let gpg =
            project.repo.config("gpg.openpgp.program").or(project.repo.config("gpg.program")).unwrap_or("gpg".into());
        let wrapper = project.state.join("gpg");
        std::fs::write(
            &wrapper,
            format!("#!/bin/sh\nexec {} --batch --pinentry-mode error \"$@\"\n", shlex::try_quote(&gpg)?),
        )?;
        std::fs::set_permissions(&wrapper, PermissionsExt::from_mode(0o700))?;
        let mut environment = Environment::inherited(&project.state);
        environment.set("SSH_ASKPASS_REQUIRE", "never").set("GIT_DIR", &project.repo.common);
        for (name, value) in author {
            environment.set(name, value);
        }
        let program = format!("gpg.openpgp.program={}", wrapper.display());
        let identity = project.repo.identity();
        let settings = identity.iter().chain([&program]).flat_map(|setting| ["-c", setting]);
        let words = ["git"].into_iter().chain(settings).chain(["commit-tree", "-S", "-m", message, &tree.0]);
        let command = words.chain(parents.iter().flat_map(|parent| ["-p", &parent.0])).map(Into::into).collect();
        match capture(command, &project.repo.root, &environment, Duration::from_secs(15)).await? {
            (Exit::Code(0), printed) => Ok(Commit(printed.lines().last().unwrap_or_default().into())),
            (exit, printed) => Err(problem(
                format!("git cannot sign a commit without a prompt: it {exit}. {}", text::line(&printed, 300)),
                "unlock the key in your agent for the whole night, or `git config commit.gpgsign false` in this repository",
            )),
        }
    }
}

/// A commit message. No line of the body can pass for one of our trailers.
pub fn message(subject: &str, body: &str, trailers: &[String]) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text::line(body, 4_000).replace("Nightloop-", "Nightloop ").split(' ').filter(|word| !word.is_empty()) {
        match lines.last_mut().filter(|line| line.len() + word.len() < 72) {
            Some(line) => *line += &format!(" {word}"),
            None => lines.push(word.into()),
        }
    }
    let parts = [text::line(subject, 150).replace("Nightloop-", "Nightloop "), lines.join("\n"), trailers.join("\n")];
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}
