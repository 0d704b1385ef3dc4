//! Runs a recipe's set-up in a worktree, or gives it the result of the one that the preflight ran.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::time::Instant;

use anyhow::Result;
use recipe::Recipe;
use serde::{Deserialize, Serialize};
use store::ledger::Gate;
use store::text;

use super::copy::Copier;
use crate::gate::Red;
use crate::git::{Commit, Worktree};
use crate::process::remove_folder;
use crate::work::{Use, Watch, Workshop};

/// One thing that is done to a worktree before it is used.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
enum Action {
    /// Copies one of the user's virtualenvs to this place.
    CopyVirtualenv(PathBuf, String),
    Run(String),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Step {
    action: Action,
    /// The digest of what its result depends on.
    inputs: String,
}

impl Step {
    fn is_portable(&self) -> bool {
        match &self.action {
            Action::CopyVirtualenv(..) => true,
            Action::Run(command) => recipe::setup::is_portable(command),
        }
    }
}

/// What has been set up in one worktree.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Installed {
    steps: Vec<Step>,
    /// The untracked files and folders that the portable steps made.
    outputs: BTreeSet<String>,
    /// A step failed or was cut short, so nothing there can be relied on.
    is_spoilt: bool,
}

/// The result of the preflight's portable steps, kept where no command can write.
#[derive(Serialize, Deserialize)]
struct Template {
    installed: Installed,
    /// The worktree in which it was made, whose path is in these files.
    origin: PathBuf,
    movable: BTreeSet<PathBuf>,
}

impl Workshop {
    /// Brings the worktree's set-up up to date with `recipe` and with its files.
    pub(crate) async fn install(
        &self,
        worktree: &Worktree,
        purpose: Use,
        recipe: &Recipe,
        watch: &Watch,
    ) -> Result<Option<Red>> {
        let wanted = self.steps(worktree, recipe).await?;
        let mut installed = self.bench(worktree.number)?.unwrap_or_default().installed;
        let is_unwanted = |done: &Step| wanted.iter().all(|step| step.action != done.action);
        let has_other_virtualenv =
            |done: &Step| matches!(done.action, Action::CopyVirtualenv(..)) && !wanted.contains(done);
        let is_first = installed.steps.is_empty() && wanted.iter().any(Step::is_portable);
        if is_first
            || installed.is_spoilt
            || installed.steps.iter().any(|done| is_unwanted(done) || has_other_virtualenv(done))
        {
            self.note_bench(worktree.number, |bench| bench.installed.is_spoilt = true)?;
            worktree.remove_untracked().await?;
            self.copy_in(worktree, &Commit(worktree.git.run(&["rev-parse", "HEAD"]).await?))?;
            installed = self.seed(worktree, purpose, &wanted, watch).await?;
            self.note_bench(worktree.number, |bench| bench.installed = installed.clone())?;
        }
        let mut changed_folders: Vec<String> = Vec::new();
        for step in wanted {
            // An install may undo the ones that followed it in the same folder.
            let folder =
                if let Action::Run(command) = &step.action { recipe::setup::parse(command).0 } else { "..".into() };
            if installed.steps.contains(&step) && !changed_folders.contains(&folder) {
                continue;
            }
            self.note_bench(worktree.number, |bench| bench.installed.is_spoilt = step.is_portable())?;
            let before = worktree.others().await?;
            if let Some(red) = self.perform_step(&step.action, worktree, purpose, watch).await? {
                return Ok(Some(red));
            }
            self.ignore_output(worktree).await?;
            if installed.steps.iter().any(|done| done.action == step.action) {
                changed_folders.push(folder);
            }
            if step.is_portable() {
                installed.outputs.extend(worktree.others().await?.difference(&before).cloned());
            }
            installed.steps.retain(|done| done.action != step.action);
            installed.steps.push(step);
            self.note_bench(worktree.number, |bench| bench.installed = installed.clone())?;
        }
        Ok(None)
    }

    /// Lets what is installed beyond `recipe` stay without counting, where it was only for a check that was dropped.
    pub(crate) fn overlook_extra_steps(&self, worktree: &Worktree, recipe: &Recipe) -> Result<()> {
        let is_kept = |step: &Step| !matches!(&step.action, Action::Run(command) if !recipe.setup.contains(command));
        self.note_bench(worktree.number, |bench| bench.installed.steps.retain(is_kept))
    }

    async fn steps(&self, worktree: &Worktree, recipe: &Recipe) -> Result<Vec<Step>> {
        let copy = |(from, to): &(PathBuf, String)| {
            let lib = from.join("lib").read_dir().into_iter().flatten().flatten();
            let changed: Vec<_> =
                lib.filter_map(|python| python.path().join("site-packages").metadata().ok()?.modified().ok()).collect();
            Step {
                action: Action::CopyVirtualenv(from.clone(), to.clone()),
                inputs: text::digest(format!("{changed:?}")),
            }
        };
        let mut steps: Vec<Step> = self.checkout.virtualenvs.iter().map(copy).collect();
        if recipe.setup.is_empty() {
            return Ok(steps);
        }
        let tracked = worktree.git.list(&["ls-files", "-z"]).await?;
        let manifests: Vec<&String> = tracked.iter().filter(|path| recipe::is_setup_input(path)).collect();
        let mut digests: HashMap<String, String> = HashMap::new();
        for command in &recipe.setup {
            let (folder, _) = recipe::setup::parse(command);
            let named = command.split_whitespace().filter_map(|word| recipe::resolve(&folder, word));
            // A step may also name what it makes.
            let named = named.filter(|path| tracked.contains(path) || self.copies.contains(path));
            let own = manifests.iter().copied().filter(|path| recipe::is_within(path, &folder)).cloned();
            let digest = |name: String| {
                let file = Some(worktree.path.join(&name)).filter(|path| path.is_file());
                let read = || text::digest(file.and_then(|path| std::fs::read(path).ok()).unwrap_or_default());
                digests.entry(name).or_insert_with(read).clone()
            };
            let inputs: String =
                own.chain(named).chain(self.settings.setup_inputs.iter().cloned()).map(digest).collect();
            steps.push(Step { action: Action::Run(command.clone()), inputs: text::digest(inputs) });
        }
        Ok(steps)
    }

    async fn perform_step(
        &self,
        action: &Action,
        worktree: &Worktree,
        purpose: Use,
        watch: &Watch,
    ) -> Result<Option<Red>> {
        let (from, to) = match action {
            Action::Run(command) => return self.run(worktree, purpose, &Gate::new(Red::SETUP, command), watch).await,
            Action::CopyVirtualenv(_, to) if !is_free_of_links(&worktree.path, to) => return Ok(None),
            Action::CopyVirtualenv(from, to) => (from, worktree.path.join(to)),
        };
        watch.doing(&format!("copying the virtualenv {}", from.display()));
        let moves = vec![(from.clone(), to.clone()), (self.project.repo.root.clone(), worktree.path.clone())];
        Copier { moves, ..Copier::default() }.run(from.clone(), to.clone(), vec![String::new()]).await?;
        // Tools look for it under this name.
        let usual = to.with_file_name(".venv");
        if usual.symlink_metadata().is_err() {
            std::os::unix::fs::symlink(to.file_name().unwrap_or_default(), usual)?;
        }
        Ok(None)
    }

    fn template_folder(&self) -> PathBuf {
        self.project.state.join("cache/prepared")
    }

    fn template(&self) -> Option<Template> {
        serde_json::from_slice(&std::fs::read(self.template_folder().join("template.json")).ok()?).ok()
    }

    /// Keeps what the portable steps have made in the preflight's worktree, for all the others.
    pub(crate) async fn keep_as_template(&self, worktree: &Worktree) -> Result<()> {
        let mut installed = self.bench(worktree.number)?.unwrap_or_default().installed;
        installed.steps.retain(Step::is_portable);
        let is_current =
            self.template().is_some_and(|template| same_steps(&template.installed.steps, &installed.steps));
        if is_current || installed.is_spoilt || installed.steps.is_empty() {
            return Ok(());
        }
        let (folder, origin) = (self.template_folder(), worktree.path.clone());
        // Runners such as tox install into virtualenvs of their own, on the first run of a gate.
        let holds_virtualenv = |entry: &String| {
            let children = origin.join(entry).read_dir().into_iter().flatten().flatten();
            entry.ends_with('/') && children.into_iter().any(|child| child.path().join("pyvenv.cfg").is_file())
        };
        installed.outputs.extend(worktree.others().await?.into_iter().filter(holds_virtualenv));
        remove_folder(&folder)?;
        std::fs::create_dir_all(folder.join("gates"))?;
        let unmoved = [origin.clone(), self.cache_folder(Use::Gate)].map(|path| (path.clone(), path));
        let copier = Copier { moves: unmoved.into(), movable: None, store: Some(origin.clone()) };
        let movable =
            copier.run(origin.clone(), folder.join("gates"), installed.outputs.iter().cloned().collect()).await?;
        // Written last, so that a template that was cut short is never used.
        Ok(std::fs::write(folder.join("template.json"), serde_json::to_vec(&Template { installed, origin, movable })?)?)
    }

    /// Fills a clean worktree from the template, if that was made by the very steps that are `wanted`.
    async fn seed(&self, worktree: &Worktree, purpose: Use, wanted: &[Step], watch: &Watch) -> Result<Installed> {
        let portable: Vec<Step> = wanted.iter().filter(|step| step.is_portable()).cloned().collect();
        let Some(template) = self.template().filter(|template| same_steps(&template.installed.steps, &portable)) else {
            return Ok(Installed::default());
        };
        watch.doing("copying the prepared dependencies");
        let folder = self.template_folder();
        // No file is shared between an agent and a gate, so that an edit to a dependency cannot turn one green.
        let store = folder.join(if purpose == Use::Gate { "gates" } else { "agents" });
        let moves =
            vec![(template.origin, worktree.path.clone()), (self.cache_folder(Use::Gate), self.cache_folder(purpose))];
        let is_free = |entry: &&String| is_free_of_links(&worktree.path, entry);
        let entries: Vec<String> = template.installed.outputs.iter().filter(is_free).cloned().collect();
        if entries.len() < template.installed.outputs.len() {
            return Ok(Installed::default());
        }
        let copier = Copier { moves, movable: Some(template.movable), store: Some(store) };
        let began = Instant::now();
        copier.run(folder.join("gates"), worktree.path.clone(), entries).await?;
        watch.log(&format!("Copied the prepared dependencies in {:.2} s.\n", began.elapsed().as_secs_f64()));
        Ok(template.installed)
    }
}

fn same_steps(some: &[Step], others: &[Step]) -> bool {
    some.len() == others.len() && some.iter().all(|step| others.contains(step))
}

/// Whether writing `entry` stays inside the worktree and replaces nothing, whatever a change has put in its way.
fn is_free_of_links(worktree: &Path, entry: &str) -> bool {
    let path = worktree.join(entry.trim_end_matches('/'));
    path.symlink_metadata().is_err()
        && path.ancestors().take_while(|folder| *folder != worktree).all(|folder| !folder.is_symlink())
}
