//! The model-free guess of a task's files, with a real history's commit messages as the tasks.

use orchestrator::git::Commit;
use orchestrator::plan::{Guesser, footprint};
use store::glob::Glob;
use store::queue::Spec;

/// `HISTORY` names the repository; the default is this one.
pub fn against_history() {
    let folder = std::env::var("HISTORY").unwrap_or(env!("CARGO_MANIFEST_DIR").into());
    let project = orchestrator::Project::read(folder.as_ref()).unwrap();
    let (git, mut counts) = (project.git(), [0; 5]);
    let measure = async {
        for entry in git.list(&["log", "-z", "-300", "--no-merges", "--min-parents=1", "--format=%P%n%H%n%B"]).await? {
            let [parent, commit, title, notes] = entry.splitn(4, '\n').collect::<Vec<_>>()[..] else { continue };
            let spec = Spec { notes: notes.into(), ..Spec::titled(title) };
            let counted = |files: Vec<String>| footprint(files.iter().map(|file| Glob::path(file)));
            let changed = counted(git.changes(parent, commit).await?.0);
            let guessed = counted(Guesser::new(&git, &Commit(parent.into()), &[&spec]).await?.guess(&spec));
            let right = guessed.iter().filter(|guess| changed.iter().any(|file| file.text() == guess.text())).count();
            // A sweep over the whole tree is no task that anybody would queue.
            if (1..=20).contains(&changed.len()) {
                counts
                    .iter_mut()
                    .zip([1, usize::from(!guessed.is_empty()), right, guessed.len(), changed.len()])
                    .for_each(|(sum, more)| *sum += more);
            }
        }
        Ok(())
    };
    orchestrator::block_on(measure).unwrap();
    let [commits, answered, right, guessed, changed] = counts;
    let share = |whole: usize| 100.0 * right as f64 / whole.max(1) as f64;
    println!(
        "{commits} commits, {answered} with a guess: precision {:.0}%, recall {:.0}%",
        share(guessed),
        share(changed)
    );
}
