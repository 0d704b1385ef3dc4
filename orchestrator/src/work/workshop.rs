//! The pool of worktrees, and what commands find in them: files, set-up, environment and confinement.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};
use store::ledger::Gate;
use store::{TaskId, problem, text};

use super::Watch;
use crate::Project;
use crate::gate::{Red, SETUP_INPUTS, detect};
use crate::git::{Commit, Tree, Worktree};
use crate::process::confine::{POLICY, Policy};
use crate::process::{Environment, machine, remove_folder};
use crate::project::home;
use crate::settings::{Confinement, Settings};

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
    /// The digest of the set-up that last succeeded there.
    setup: Option<String>,
}

pub struct Workshop {
    pub project: Rc<Project>,
    pub settings: Settings,
    /// The files that are copied from the checkout.
    pub copies: Vec<String>,
    creating: tokio::sync::Mutex<()>,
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
        let workshop = Self { project, settings, copies, creating: Default::default() };
        workshop.write_git_rules()?;
        Ok(workshop)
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
            ("excludes", "core.excludesFile", "ignore", BUILD_OUTPUT.to_owned() + &copies.collect::<String>()),
            ("attributes", "core.attributesFile", "attributes", changelogs.collect()),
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
        // Whatever state a crash or an agent has left it in, a new one will do.
        if !usable || worktree.check_out(&self.project, base, tree).await.is_err() {
            self.discard(&worktree)?;
            let turn = self.creating.lock().await;
            worktree.create(&self.project, base).await?;
            drop(turn);
            worktree.check_out(&self.project, base, tree).await?;
        }
        self.note_bench(number, |bench| bench.by_agent |= purpose == Use::Agent)?;
        remove_folder(&self.temp_folder(&worktree))?;
        self.copy_in(&worktree, base)?;
        Ok(worktree)
    }

    /// Also undoes what an agent did to its local settings, which are ignored and so in no diff.
    pub fn copy_in(&self, worktree: &Worktree, base: &Commit) -> Result<()> {
        let repo = &self.project.repo;
        for name in self
            .copies
            .iter()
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

    pub fn setup_command(&self, worktree: &Worktree) -> Option<String> {
        let detected = || {
            let found = detect(&worktree.path);
            let fetch = found.fetch.into_iter().filter(|_| self.settings.confine.mode == Confinement::Strict);
            Some(fetch.chain(found.setup).collect::<Vec<_>>().join(" && "))
        };
        self.settings.setup.clone().or_else(detected).filter(|command| !command.is_empty())
    }

    /// Runs the set-up if its inputs have changed, then the reset command.
    pub async fn set_up(&self, worktree: &Worktree, purpose: Use, watch: &Watch) -> Result<Option<Red>> {
        if let Some(command) = self.setup_command(worktree) {
            let named = self
                .settings
                .setup_inputs
                .iter()
                .map(String::as_str)
                .chain(command.split_whitespace().filter(|word| !word.starts_with('/')));
            let inputs = SETUP_INPUTS
                .iter()
                .copied()
                .chain(named)
                .map(|name| worktree.path.join(name))
                .filter(|path| path.is_file());
            let digests: Vec<String> =
                inputs.map(|path| text::digest(std::fs::read(path).unwrap_or_default())).collect();
            let digest = Some(text::digest(format!("{command} {digests:?}")));
            if self.bench(worktree.number)?.is_none_or(|bench| bench.setup != digest) {
                self.note_bench(worktree.number, |bench| bench.setup = None)?;
                if let Some(red) = self.run(worktree, purpose, &Gate { name: "set-up".into(), command }, watch).await? {
                    return Ok(Some(red));
                }
                self.ignore_output(worktree).await?;
                self.note_bench(worktree.number, |bench| bench.setup = digest)?;
            }
        }
        match self.settings.reset.clone() {
            Some(command) => self.run(worktree, purpose, &Gate { name: "reset".into(), command }, watch).await,
            None => Ok(None),
        }
    }

    /// What the set-up wrote is nobody's change, and must outlast the next checkout.
    async fn ignore_output(&self, worktree: &Worktree) -> Result<()> {
        let written = worktree.untracked().await?;
        let mut known: BTreeSet<String> = self.project.store.fact(SETUP_OUTPUT)?.unwrap_or_default();
        known.extend(written.into_iter().take(MOST_COPIES));
        self.project.store.set_fact(SETUP_OUTPUT, &known)?;
        self.write_git_rules()
    }

    pub fn temp_folder(&self, worktree: &Worktree) -> PathBuf {
        self.project.state.join(format!("tmp/{}", worktree.number))
    }

    /// Gates have caches of their own, so that an agent's edit to a dependency cannot turn one green.
    fn cache_folder(&self, purpose: Use) -> PathBuf {
        self.project.state.join(if purpose == Use::Gate { "cache/gates" } else { "cache/agents" })
    }

    pub fn policy(&self, worktree: &Worktree, purpose: Use) -> Policy {
        Policy::new(&self.settings, [worktree.path.clone(), self.temp_folder(worktree), self.cache_folder(purpose)])
    }

    pub fn environment(&self, worktree: &Worktree, purpose: Use) -> Result<Environment> {
        let (temp, cache) = (self.temp_folder(worktree), self.cache_folder(purpose));
        std::fs::create_dir_all(&temp)?;
        // Cargo keeps its registry settings in the folder that is being replaced.
        let cargo = std::env::var_os("CARGO_HOME").map_or_else(|| home().join(".cargo"), PathBuf::from);
        std::fs::create_dir_all(cache.join("cargo"))?;
        let _ = std::os::unix::fs::symlink(cargo.join("config.toml"), cache.join("cargo/config.toml"));

        let mut environment = Environment::without_forge(&self.project.state);
        environment.use_caches(&cache, &worktree.path);
        // `git status` and `git diff` pass large files through a filter that stores them.
        environment.git_config("lfs.storage", temp.join("lfs"));
        let slot = worktree.number.to_string();
        environment
            .set("TMPDIR", &temp)
            .set("NIGHTLOOP_SLOT", &slot)
            .set("PWD", &worktree.path)
            .set("POETRY_VIRTUALENVS_IN_PROJECT", "true");
        environment.remove(&["NIGHTLOOP_TASK", "NIGHTLOOP_ROLE", crate::agent::desk::ADDRESS]);
        for (name, value) in &self.settings.env {
            environment.set(name, value.replace("{slot}", &slot));
        }
        environment.set(POLICY, serde_json::to_string(&self.policy(worktree, purpose))?);
        Ok(environment)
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
