//! What the user's checkout has beside its commits, and the ways in which a test could find its way back there.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use crate::Project;
use crate::process::{Environment, Exit, capture};

/// Prints the version, then every place that imports come from. An editable install is either on the path or in the
/// mapping of a finder.
const ASK_PYTHON: &str = "import os, sys
print('%d.%d' % sys.version_info[:2])
mapped = [os.path.dirname(path) for name, module in list(sys.modules.items()) if name.startswith('__editable__')
          for path in getattr(module, 'MAPPING', {}).values()]
print(*(os.path.realpath(path) for path in sys.path[1:] + mapped), sep='\\n')";

/// Each hidden path costs every command a rule.
const MOST_HIDDEN: usize = 100;

#[derive(Default)]
pub struct Checkout {
    /// Its tracked code, which gates cannot read.
    pub code: Vec<PathBuf>,
    /// Each virtualenv, and where its copy goes in a worktree.
    pub virtualenvs: Vec<(PathBuf, String)>,
    /// The version of the user's Python, if the project has any.
    pub python: Option<String>,
    /// The folders of the checkout that this Python imports from.
    pub import_folders: Vec<PathBuf>,
    /// The variables in the `.env` files that a worktree will have, each with its file.
    pub dotenv: BTreeMap<String, (String, String)>,
}

impl Checkout {
    pub async fn survey(project: &Project, copies: &[String]) -> Result<Self> {
        let root = &project.repo.root;
        let tracked = project.checkout_git().list(&["ls-files", "-z"]).await?;
        let mut checkout = Self { code: code(project, &tracked), ..Self::default() };
        let name = |path: &str| path.rsplit('/').next().unwrap_or_default().to_owned();
        let mut files: Vec<&String> =
            tracked.iter().filter(|path| path.contains(".env") || path.contains(".flaskenv")).collect();
        files.retain(|path| {
            recipe::dotenv::is_loaded_by_tests(&name(path)) && path.matches('/').count() <= 2 && !recipe::is_test(path)
        });
        files.extend(copies.iter().filter(|path| name(path).contains("env")));
        files.sort_by_key(|path| name(path));
        for file in files {
            // A stray byte must not hide a URL.
            let text = String::from_utf8_lossy(&std::fs::read(root.join(file)).unwrap_or_default()).into_owned();
            let variables = recipe::dotenv::parse(&text).into_iter();
            checkout.dotenv.extend(variables.map(|(name, value)| (name, (value, file.clone()))));
        }
        if tracked.iter().any(|path| path.ends_with(".py")) {
            checkout.virtualenvs = virtualenvs(root, &tracked);
            checkout.ask_python(project).await?;
        }
        Ok(checkout)
    }

    async fn ask_python(&mut self, project: &Project) -> Result<()> {
        let own = self.virtualenvs.first().map(|(folder, _)| folder.join("bin/python")).filter(|path| path.exists());
        let command = vec![own.unwrap_or("python3".into()).into(), "-c".into(), ASK_PYTHON.into()];
        let environment = Environment::without_forge(&project.state);
        if let (Exit::Code(0), printed) =
            capture(command, &project.repo.root, &environment, Duration::from_secs(30)).await?
        {
            let is_installed = |path: &&Path| self.virtualenvs.iter().any(|(folder, _)| path.starts_with(folder));
            let paths = printed.lines().map(Path::new).filter(|path| !is_installed(path));
            self.import_folders =
                paths.filter_map(|path| path.strip_prefix(&project.repo.root).ok()).map(Into::into).collect();
            self.python = printed.lines().find(|line| line.starts_with("3.")).map(Into::into);
        }
        Ok(())
    }
}

/// The folders and source files at the root. Dotfiles are settings, and a folder with a tool in it is still needed.
fn code(project: &Project, tracked: &[String]) -> Vec<PathBuf> {
    let entries = tracked.iter().filter(|path| !path.starts_with('.')).filter_map(|path| match path.split_once('/') {
        Some((folder, _)) => Some(folder),
        None => recipe::language_of(path).map(|_| path.as_str()),
    });
    let path = std::env::var_os("PATH").unwrap_or_default();
    let is_untracked = |folder: &PathBuf| {
        let inside = folder.strip_prefix(&project.repo.root);
        inside.is_ok_and(|inside| {
            !folder.join("../pyvenv.cfg").exists() && !tracked.iter().any(|file| Path::new(file).starts_with(inside))
        })
    };
    let tools = std::env::split_paths(&path).filter(is_untracked);
    let needed: Vec<PathBuf> =
        tools.chain([project.state.clone(), project.worktrees(), crate::process::program().into()]).collect();
    let entries: BTreeSet<&str> = entries.collect();
    let paths = entries.into_iter().map(|entry| project.repo.root.join(entry));
    paths
        .filter(|path| !path.is_symlink() && !needed.iter().any(|tool| tool.starts_with(path)))
        .take(MOST_HIDDEN)
        .collect()
}

/// One for each folder with a Python manifest: the active one if it is there, or else the first by name.
fn virtualenvs(root: &Path, tracked: &[String]) -> Vec<(PathBuf, String)> {
    let is_virtualenv = |folder: &PathBuf| folder.join("pyvenv.cfg").is_file() && folder.join("bin/python").exists();
    let active =
        std::env::var_os("VIRTUAL_ENV").and_then(|path| Path::new(&path).canonicalize().ok()).filter(is_virtualenv);
    let is_manifest = |path: &&String| {
        let name = path.rsplit('/').next().unwrap_or_default();
        ["pyproject.toml", "setup.py", "Pipfile"].contains(&name)
            || (path.contains("requirements") && name.ends_with(".txt"))
    };
    let folders: Vec<&Path> = tracked.iter().filter(is_manifest).filter_map(|path| Path::new(path).parent()).collect();
    let mut found = Vec::new();
    for folder in folders.iter().copied().chain([Path::new("")]).collect::<BTreeSet<_>>() {
        let children = root.join(folder).read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
        let best = children.filter(is_virtualenv).min_by_key(|path| (path.canonicalize().ok() != active, path.clone()));
        found.extend(
            best.and_then(|path| Some((path.canonicalize().ok()?, path.strip_prefix(root).ok()?.to_str()?.to_owned()))),
        );
    }
    // One that is active and lies elsewhere counts only for a Python project that has none of its own.
    if found.is_empty() && !folders.is_empty() {
        found.extend(active.map(|active| (active, ".venv".into())));
    }
    found
}
