//! Everything that can be found wrong while the user is still at the keyboard.

use std::rc::Rc;

use anyhow::Result;
use recipe::Recipe;
use store::ledger::Run;
use store::queue::{Filing, Priority, Spec};
use store::{Time, problem, text};

use super::base::check_base;
use super::{Lock, Notice, Options, Watcher, recover};
use crate::Project;
use crate::agent::{Account, Crew};
use crate::gate::Passed;
use crate::land::Branch;
use crate::settings;
use crate::work::{Site, Use, Workshop};

const OLDEST_GIT: [u32; 2] = [2, 38];

const TEST_SETUP: &str = "This project has no test command, so nothing can judge the work that is queued. Set one up, with the usual \
    tools of its language, and with at least one real test of what exists. If there is no code yet, make the smallest skeleton that \
    the queued tasks can build on. It must run by the language's usual command, a `test` script in package.json, or `make test`. \
    Add a .gitignore for build output.";

struct Findings {
    account: Account,
    branch: Branch,
    recipe: Recipe,
    /// The proof that the tip is green, or what a repair has to mend.
    base: Result<Passed, String>,
}

/// Checks everything, then begins the run.
pub(super) async fn start(
    workshop: Rc<Workshop>,
    lock: Lock,
    options: &Options,
    watcher: &Rc<dyn Watcher>,
) -> Result<(Site, Run)> {
    let (project, crew) = (workshop.project.clone(), Crew::new(workshop.clone()).await?);
    let Findings { account, mut branch, recipe, base } = check(&workshop, options, watcher).await?;
    workshop.remember_recipe(&recipe)?;
    for moved in branch.clear_the_way(&project, &lock).await? {
        watcher.notice(Notice::Warning(&moved));
    }
    if let Ok(passed) = &base {
        branch = branch.advance(&project, &lock, &branch.tip, passed).await?;
    }
    let (metered, gates, store) = (account.metered.is_some(), recipe.gates.clone(), &project.store);
    let mut run = Run {
        started: Time::now(),
        branch: branch.name(),
        gates,
        metered,
        test: options.test.as_ref().map(|test| test.command.clone()),
        ..Run::default()
    };
    store.begin_run(&mut run)?;
    let open = store.open_tasks()?;
    let first = |kind, title: &str, notes| {
        store.file_task(kind, run.id, None, Spec { notes, priority: Priority(0), ..Spec::titled(title) })
    };
    for task in open.iter().filter(|task| !task.status.is_closed()) {
        match task.filed_as() {
            Some(Filing::Repair) if base.is_err() => store.retry(task.id)?,
            Some(Filing::Repair) => {
                store.close_task(task.id, store::queue::Status::Skipped, Some("the base is green again"))?
            }
            Some(Filing::TestSetup) if !recipe.lacks_test_command => {
                store.close_task(task.id, store::queue::Status::Skipped, Some("there are tests now"))?
            }
            _ => {}
        }
    }
    if let Err(notes) = base {
        first(Filing::Repair, "Make the base pass its gates", notes)?;
    }
    // Once the user has skipped it, they have chosen to go without.
    if recipe.lacks_test_command && !open.iter().any(|task| task.filed_as() == Some(Filing::TestSetup)) {
        let queued = text::within(
            open.iter().filter(|task| task.status.is_runnable()).map(|task| format!("- {}", task.spec.title)),
            1_500,
        );
        first(
            Filing::TestSetup,
            "Set up a test command",
            format!("{TEST_SETUP}\n\nQueued after this:\n{}", queued.join("\n")),
        )?;
    }
    Ok((
        Site { run: run.id, lock, workshop, crew, recipe: recipe.into(), branch: branch.into(), last_red: None.into() },
        run,
    ))
}

/// The same checks as a run's, with nothing started or moved.
pub async fn doctor(project: Rc<Project>, options: &Options, watcher: Rc<dyn Watcher>) -> Result<()> {
    let lock = Lock::take(&project)?;
    let workshop = Rc::new(Workshop::open(project.clone(), project.settings()?).await?);
    prompts::Templates::load(&project.repo.root)?;
    recover(&workshop, &lock).await?;
    check(&workshop, options, &watcher).await.map(drop)
}

async fn check(workshop: &Rc<Workshop>, options: &Options, watcher: &Rc<dyn Watcher>) -> Result<Findings> {
    let (project, say) = (&workshop.project, |text: &str| watcher.notice(Notice::Info(text)));
    project.repo.branch()?;
    if workshop.is_disk_low() {
        let cause = format!("the disk has less than {} MB free", workshop.settings.limits.free_space_mb);
        return Err(problem(cause, "free some space (`nightloop clean` helps), or lower `limits.free_space_mb`"));
    }
    let account = async {
        let account = Account::check(project, &workshop.settings).await?;
        let payer = account
            .metered
            .as_ref()
            .map_or("your Claude subscription".into(), |payer| format!("{payer}, by the token"));
        say(&format!("Claude Code {}, paid for by {payer}.", account.version));
        Ok::<_, anyhow::Error>(account)
    };
    let base = async {
        check_git(workshop, &**watcher).await?;
        let branch = Branch::follow(workshop, 0, Use::Gate).await?;
        let (recipe, base) = check_base(workshop, &branch, options, watcher).await?;
        Ok((branch, recipe, base))
    };
    let (account, (branch, recipe, base)) = tokio::try_join!(account, base)?;
    Ok(Findings { account, branch, recipe, base })
}

async fn check_git(workshop: &Workshop, watcher: &dyn Watcher) -> Result<()> {
    let git = workshop.project.checkout_git();
    let identity = ["-c", "user.useConfigOnly=true", "var", "GIT_COMMITTER_IDENT"];
    let (version, identity, changes) = tokio::try_join!(
        git.run(&["version"]),
        git.attempt(&identity),
        git.list(&["status", "--porcelain", "-z", "--no-renames"])
    )?;
    if version.split([' ', '.']).filter_map(|number| number.parse::<u32>().ok()).take(2).lt(OLDEST_GIT) {
        return Err(problem(format!("{version} is too old"), "install git 2.38 or later"));
    }
    if identity.is_none() {
        return Err(problem(
            "git has no identity to commit with",
            "`git config --global user.name \"NAME\"`, and the same for user.email",
        ));
    }
    let backlogs = workshop.project.store.sources()?;
    let changed: Vec<&str> = changes
        .iter()
        .filter_map(|entry| entry.get(3..))
        .filter(|file| *file != settings::FILE && !backlogs.iter().chain(&workshop.copies).any(|known| known == file))
        .collect();
    if !changed.is_empty() {
        watcher.notice(Notice::Warning(&format!(
            "uncommitted changes are left alone, and agents do not see them: {}",
            text::few(&changed, 4)
        )));
    }
    Ok(())
}
