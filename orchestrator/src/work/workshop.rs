//! The pool of worktrees, and the files that commands find in them.

use std::cell::{OnceCell, RefCell};
use std::collections::BTreeSet;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail};
use recipe::Recipe;
use serde::{Deserialize, Serialize};
use store::ledger::Gate;
use store::{TaskId, problem, text};

use super::Watch;
use crate::Project;
use crate::gate::Red;
use crate::git::{Commit, Tree, Worktree};
use crate::prepare::{Checkout, Installed, Networks, Reach, Serving, TempRoot};
use crate::process::machine;
use crate::project::home;
use crate::settings::Settings;

/// The user's own rules for agents, which are often not committed.
const LOCAL_RULES: &[&str] =
    &["CLAUDE.md", "CLAUDE.local.md", "AGENTS.md", ".claude/CLAUDE.md", ".claude/rules/**", LOCAL_SETTINGS];
const LOCAL_SETTINGS: &str = ".claude/settings.local.json";
/// Never part of a change, even in a project that has yet to ignore them.
const BUILD_OUTPUT: &str =
    "node_modules/\n__pycache__/\n.venv/\n.pytest_cache/\n.mypy_cache/\n.ruff_cache/\n*.egg-info/\n/target/\n";
const SETUP_OUTPUT: &str = "set-up output";
const MOST_COPIES: usize = 2_000;

#[derive(Clone, Copy, PartialEq)]
pub enum Use {
    Agent,
    Gate,
}

/// What the store knows of one worktree.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Bench {
    /// The task whose developer may have written there, and the commit that it started from.
    pub holder: Option<(TaskId, Commit)>,
    /// The commit whose files it is known to hold.
    pub shows: Option<Commit>,
    /// An agent has been there, so its ignored files cannot be trusted.
    by_agent: bool,
    pub installed: Installed,
}

pub struct Workshop {
    pub project: Rc<Project>,
    pub settings: Settings,
    /// The files that are copied from the checkout.
    pub copies: Vec<String>,
    /// More of them, for as long as the preflight looks for what a failing gate lacks.
    pub lent: RefCell<Vec<String>>,
    pub checkout: Checkout,
    pub reach: Reach,
    pub networks: Networks,
    creating: tokio::sync::Mutex<()>,
    temp_root: OnceCell<TempRoot>,
}

impl Workshop {
    pub async fn open(project: Rc<Project>, settings: Settings) -> Result<Self> {
        std::fs::create_dir_all(project.state.join("logs"))?;
        std::fs::set_permissions(&project.state, std::os::unix::fs::PermissionsExt::from_mode(0o700))?;
        let patterns = LOCAL_RULES.iter().map(|rule| (*rule).to_owned()).chain(settings.copy.iter().cloned());
        let patterns: Vec<String> =
            patterns.map(|pattern| format!(":(glob){}", pattern.trim_start_matches("./"))).collect();
        let untracked = ["ls-files", "-z", "--others", "--"].into_iter().chain(patterns.iter().map(String::as_str));
        let mut copies = project.checkout_git().list(&untracked.collect::<Vec<_>>()).await?;
        copies.retain(|name| project.repo.root.join(name).is_file());
        if copies.len() > MOST_COPIES {
            return Err(problem(
                format!("the setting `copy` matches over {MOST_COPIES} files"),
                "install dependencies with `setup` instead",
            ));
        }
        let checkout = Checkout::survey(&project, &copies).await?;
        let workshop = Self {
            reach: Reach::survey(&project, &settings, &checkout),
            project,
            settings,
            copies,
            checkout,
            lent: Default::default(),
            networks: Networks::default(),
            creating: Default::default(),
            temp_root: Default::default(),
        };
        workshop.write_git_rules()?;
        workshop.link_siblings(&[])?;
        Ok(workshop)
    }

    /// Makes `../NAME` lead from a worktree to where it does from the checkout, for the settings' names and `more`.
    pub fn link_siblings(&self, more: &[String]) -> Result<()> {
        let folder = self.project.worktrees();
        let named = self.settings.siblings.iter().map(|path| path.trim_start_matches("../").trim_end_matches('/'));
        let wanted: Vec<PathBuf> = named.chain(more.iter().map(String::as_str)).map(|name| folder.join(name)).collect();
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        for link in folder.read_dir()?.flatten().map(|entry| entry.path()) {
            if link.is_symlink() && !wanted.contains(&link) {
                std::fs::remove_file(link)?;
            }
        }
        for link in wanted.iter().filter(|link| link.symlink_metadata().is_err()) {
            std::os::unix::fs::symlink(
                self.project.repo.root.with_file_name(link.file_name().unwrap_or_default()),
                link,
            )?;
        }
        Ok(())
    }

    pub fn temp_root(&self) -> Result<&Path> {
        if self.temp_root.get().is_none() {
            let _ = self.temp_root.set(TempRoot::create(&self.project.state)?);
        }
        Ok(self.temp_root.get().map_or(Path::new(""), TempRoot::path))
    }

    /// Ours take the place of the user's global ignore and attribute files, so they start with those.
    fn write_git_rules(&self) -> Result<()> {
        let config =
            std::env::var_os("XDG_CONFIG_HOME").map_or_else(|| home().join(".config"), PathBuf::from).join("git");
        let output: BTreeSet<String> = self.project.store.fact(SETUP_OUTPUT)?.unwrap_or_default();
        let copies = self
            .copies
            .iter()
            .chain(&output)
            .map(String::as_str)
            .chain([LOCAL_SETTINGS])
            .map(|name| format!("/{}\n", name.replace('[', "\\[")));
        let changelogs = crate::plan::CHANGELOGS
            .iter()
            .flat_map(|name| ["", ".md", ".txt", ".rst"].map(|end| format!("{name}{end} merge=union\n")));
        for (name, setting, usual, ours) in [
            ("excludes", "core.excludesfile", "ignore", BUILD_OUTPUT.to_owned() + &copies.collect::<String>()),
            ("attributes", "core.attributesfile", "attributes", changelogs.collect()),
        ] {
            let theirs = self
                .project
                .repo
                .config(setting)
                .map_or(config.join(usual), |path| home().join(path.trim_start_matches("~/")));
            write_if_changed(
                &self.project.state.join(name),
                &format!("{}\n{ours}", text::read(&theirs).unwrap_or_default()),
            )?;
        }
        Ok(())
    }

    pub fn bench(&self, number: u32) -> Result<Option<Bench>> {
        self.project.store.fact(&format!("worktree {number}"))
    }

    pub fn note_bench(&self, number: u32, change: impl FnOnce(&mut Bench)) -> Result<()> {
        let mut bench = self.bench(number)?.unwrap_or_default();
        change(&mut bench);
        self.project.store.set_fact(&format!("worktree {number}"), &bench)
    }

    pub fn discard(&self, worktree: &Worktree) -> Result<()> {
        self.project.store.forget_fact(&format!("worktree {}", worktree.number))?;
        worktree.remove()
    }

    /// Worktree `number` with the files of `tree`, made if need be.
    pub async fn furnish(&self, number: u32, purpose: Use, base: &Commit, tree: &Tree) -> Result<Worktree> {
        let (worktree, bench) = (Worktree::at(&self.project, number), self.bench(number)?);
        if let Some((task, _)) = bench.as_ref().and_then(|bench| bench.holder.as_ref()) {
            bail!("{} still holds unsaved work of {task}", worktree.path.display());
        }
        let usable = bench.is_some_and(|bench| purpose == Use::Agent || !bench.by_agent) && worktree.is_sound();
        self.note_bench(number, |bench| bench.shows = None)?;
        if usable && purpose == Use::Gate && self.checkout.python.is_some() {
            worktree.wait_for_next_second().await;
        }
        // Whatever state a crash or an agent has left it in, a new one will do.
        if !usable || worktree.check_out(&self.project, base, tree).await.is_err() {
            self.discard(&worktree)?;
            let turn = self.creating.lock().await;
            worktree.create(&self.project, base).await?;
            drop(turn);
            worktree.start_from_checkout(&self.project, tree).await?;
            worktree.check_out(&self.project, base, tree).await?;
        }
        self.note_bench(number, |bench| bench.by_agent |= purpose == Use::Agent)?;
        self.clear_temp_folders(&worktree)?;
        self.copy_in(&worktree, base)?;
        Ok(worktree)
    }

    /// Also undoes what an agent did to its local settings, which are ignored and so in no diff.
    pub fn copy_in(&self, worktree: &Worktree, base: &Commit) -> Result<()> {
        let (repo, lent) = (&self.project.repo, self.lent.borrow());
        for name in self
            .copies
            .iter()
            .chain(&*lent)
            .map(String::as_str)
            .chain([LOCAL_SETTINGS])
            .filter(|name| repo.entry(base, name).is_none())
        {
            let original = repo.root.join(name);
            worktree.put(name, std::fs::read(&original).ok().as_deref())?;
            if let Ok(about) = original.metadata() {
                std::fs::set_permissions(worktree.path.join(name), about.permissions())?;
            }
        }
        Ok(())
    }

    /// Starts the worktree's servers, brings its set-up up to date, and runs the reset command.
    pub async fn set_up(
        &self,
        worktree: &Worktree,
        purpose: Use,
        recipe: &Recipe,
        watch: &Watch,
    ) -> Result<Result<Serving, Red>> {
        let serving = self.serve(worktree, purpose, recipe, watch).await?;
        let mut red = self.install(worktree, purpose, recipe, watch).await?;
        if let Some(command) = self.settings.reset.as_ref().filter(|_| red.is_none()) {
            red = self.run(worktree, purpose, &Gate::new("reset", command), watch).await?;
        }
        Ok(red.map_or(Ok(serving), Err))
    }

    /// What the set-up wrote is nobody's change, and must outlast the next checkout.
    pub async fn ignore_output(&self, worktree: &Worktree) -> Result<()> {
        let mut written = worktree.untracked().await?;
        written.retain(|name| !self.lent.borrow().contains(name));
        let mut known: BTreeSet<String> = self.project.store.fact(SETUP_OUTPUT)?.unwrap_or_default();
        known.extend(written.into_iter().take(MOST_COPIES));
        self.project.store.set_fact(SETUP_OUTPUT, &known)?;
        self.write_git_rules()
    }

    pub fn is_disk_low(&self) -> bool {
        [&self.project.state, &self.project.repo.common]
            .into_iter()
            .any(|path| machine::free_megabytes(path) < self.settings.limits.free_space_mb)
    }
}

/// A live run may be reading the file.
fn write_if_changed(path: &Path, content: &str) -> Result<()> {
    if std::fs::read_to_string(path).ok().as_deref() != Some(content) {
        let draft = path.with_extension(std::process::id().to_string());
        std::fs::write(&draft, content)?;
        std::fs::rename(draft, path)?;
    }
    Ok(())
}
