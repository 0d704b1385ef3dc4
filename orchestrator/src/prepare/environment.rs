//! The variables and the confinement of a command in a worktree.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::git::Worktree;
use crate::process::Environment;
use crate::process::confine::{POLICY, Policy};
use crate::process::network::{PrivateTmp, WEB_PORTS};
use crate::process::remove_folder;
use crate::project::home;
use crate::settings::Confinement;
use crate::work::{Use, Workshop};

/// With these, a client finds the user's server with no URL at all.
const DATABASE_VARIABLES: &[&str] =
    &["PGHOST*", "PGPORT", "PGDATABASE", "PGUSER", "PGPASS*", "PGSERVICE*", "PGSSL*", "MYSQL_HOST", "MYSQL_PWD"];

impl Workshop {
    pub fn temp_folder(&self, worktree: &Worktree) -> Result<PathBuf> {
        Ok(self.temp_root()?.join(worktree.number.to_string()))
    }

    /// The same, made if need be, for this user alone.
    pub fn make_temp_folder(&self, worktree: &Worktree) -> Result<PathBuf> {
        let folder = self.temp_folder(worktree)?;
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        Ok(folder)
    }

    /// Gates have caches of their own, so that an agent's edit to a dependency cannot turn one green.
    pub fn cache_folder(&self, purpose: Use) -> PathBuf {
        self.project.state.join(if purpose == Use::Gate { "cache/gates" } else { "cache/agents" })
    }

    pub fn policy(&self, worktree: &Worktree, purpose: Use) -> Result<Policy> {
        let own = [worktree.path.clone(), self.temp_folder(worktree)?, self.cache_folder(purpose)];
        let mut policy = Policy::new(&self.settings, own);
        if purpose == Use::Gate {
            // Whatever leads an import back to the user's files then fails, where it would have passed untested.
            policy.hide_unless_allowed(&self.settings, &self.checkout.code);
        }
        if self.guards_ports() {
            let reach = &self.reach;
            policy.sockets = reach.sockets.clone();
            policy.network = self.entrance(worktree, purpose)?;
            if policy.network.is_some() {
                policy.tmp = self.private_tmp(worktree, &policy)?;
            } else {
                let is_forwarded = |port: &&u16| {
                    purpose == Use::Gate && self.takes_turns() && self.forwardable(worktree).contains_key(port)
                };
                policy.closed_ports.extend(reach.closed.iter().filter(|port| !is_forwarded(port)));
                policy.closed_ports.extend(WEB_PORTS.iter().filter(|_| self.networks.is_cut_off.get()));
            }
        }
        Ok(policy)
    }

    /// `None` if anything that commands need lies under the real `/tmp`.
    fn private_tmp(&self, worktree: &Worktree, policy: &Policy) -> Result<Option<PrivateTmp>> {
        let (own, repo) = (self.make_temp_folder(worktree)?, &self.project.repo);
        let path = std::env::var_os("PATH").unwrap_or_default();
        let named = self.settings.confine.read.iter().chain(self.settings.env.values()).map(PathBuf::from);
        let fixed = [home(), repo.root.clone(), repo.common.clone(), crate::process::program().into()];
        let mut needed = policy.write.iter().cloned().chain(fixed).chain(named).chain(std::env::split_paths(&path));
        if needed.any(|path| path != own && path.canonicalize().is_ok_and(|real| real.starts_with("/tmp"))) {
            return Ok(None);
        }
        let folder = self.temp_root()?.join(format!("{}-tmp", worktree.number));
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let servers = self.networks.places.borrow().get(&worktree.number).map(|place| place.data.clone());
        Ok(Some(PrivateTmp { folder, kept: servers.into_iter().flatten().chain([own]).collect() }))
    }

    /// Empties the worktree's temp folders, so that a job finds nothing of the last.
    pub fn clear_temp_folders(&self, worktree: &Worktree) -> Result<()> {
        remove_folder(&self.temp_folder(worktree)?)?;
        remove_folder(&self.temp_root()?.join(format!("{}-tmp", worktree.number)))
    }

    /// The environment of Claude Code, which passes the policy on to its commands.
    pub fn agent_environment(&self, worktree: &Worktree) -> Result<Environment> {
        let mut environment = self.environment(worktree, Use::Agent, "")?;
        let mut policy =
            Policy { variables: self.worktree_variables(worktree, ""), ..self.policy(worktree, Use::Agent)? };
        if self.settings.confine.mode == Confinement::Strict {
            // Its own sandbox has already given them a network.
            (policy.network, policy.closed_ports) = (None, Vec::new());
        }
        // Its shell starts by restoring the user's own path, and then reads this file.
        let export =
            |(name, value): (&String, &String)| Some(format!("export {name}={}\n", shlex::try_quote(value).ok()?));
        let is_name =
            |(name, _): &(&String, &String)| name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        let exports: String = policy.variables.iter().filter(is_name).filter_map(export).collect();
        if !exports.is_empty() {
            let file = self.project.state.join(format!("logs/variables-{}.sh", worktree.number));
            std::fs::write(&file, exports)?;
            environment.set("CLAUDE_ENV_FILE", file);
        }
        environment.set(POLICY, serde_json::to_string(&policy)?);
        Ok(environment)
    }

    /// The variables that lead into the worktree, for a command that runs in `folder`.
    pub fn worktree_variables(&self, worktree: &Worktree, folder: &str) -> BTreeMap<String, String> {
        let usual = Environment::without_forge(&self.project.state);
        let mut led = usual.clone();
        self.lead_to_worktree(&mut led, worktree);
        self.activate_virtualenvs(&mut led, worktree, folder);
        let text =
            |(name, value): (&OsString, &OsString)| Some((name.to_str()?.to_owned(), value.to_str()?.to_owned()));
        let is_ours = |(name, value): &(String, String)| {
            usual.get(name).is_none_or(|usual| usual != value.as_str()) && !self.settings.env.contains_key(name)
        };
        led.variables().filter_map(text).filter(is_ours).collect()
    }

    /// For a command that runs in `folder`.
    pub fn environment(&self, worktree: &Worktree, purpose: Use, folder: &str) -> Result<Environment> {
        let (temp, cache) = (self.make_temp_folder(worktree)?, self.cache_folder(purpose));
        let mut environment = Environment::without_forge(&self.project.state);
        // Package managers would install into the user's own.
        environment.remove(&["VIRTUAL_ENV"]);
        use_caches(&mut environment, &cache, &temp, &worktree.path)?;
        self.lead_to_throwaways(&mut environment, worktree);
        // `git status` and `git diff` pass large files through a filter that stores them.
        environment.git_config("lfs.storage", temp.join("lfs"));
        let slot = worktree.number.to_string();
        environment.set("TMPDIR", &temp).set("NIGHTLOOP_SLOT", &slot);
        environment.set("PWD", &worktree.path).set(recipe::WORKTREE, &worktree.path);
        environment.remove(&["NIGHTLOOP_TASK", "NIGHTLOOP_ROLE", crate::agent::desk::ADDRESS]);
        for (name, value) in &self.settings.env {
            environment.set(name, value.replace("{slot}", &slot));
        }
        let policy = Policy { variables: self.worktree_variables(worktree, folder), ..self.policy(worktree, purpose)? };
        environment.set(POLICY, serde_json::to_string(&policy)?);
        Ok(environment)
    }

    /// Every path into the checkout, in any variable, becomes the same one in the worktree if that has it.
    fn lead_to_worktree(&self, environment: &mut Environment, worktree: &Worktree) {
        let (root, checkout) = (&self.project.repo.root, &self.checkout);
        let moved = |path: &Path| {
            let real = path.canonicalize().ok().filter(|real| {
                path.is_absolute()
                    && !real.starts_with(&self.project.state)
                    && !real.starts_with(self.project.worktrees())
            })?;
            let in_virtualenv =
                |(from, to): &(PathBuf, String)| Some(Path::new(to).join(real.strip_prefix(from).ok()?));
            let inside =
                checkout.virtualenvs.iter().find_map(in_virtualenv).or(real.strip_prefix(root).ok().map(Into::into))?;
            Some(worktree.path.join(inside).components().collect::<PathBuf>()).filter(|there| there.exists())
        };
        // In a repository of dotfiles, the home folder is the checkout.
        let is_movable = |name: &OsStr, value: &OsStr| {
            name != "HOME" && name != "VIRTUAL_ENV" && value.as_encoded_bytes().contains(&b'/')
        };
        let variables = environment.variables().filter(|(name, value)| is_movable(name, value));
        let lead = |(name, value): (&OsString, &OsString)| {
            let paths: Vec<PathBuf> = std::env::split_paths(value).map(|path| moved(&path).unwrap_or(path)).collect();
            Some((name.to_str()?.to_owned(), std::env::join_paths(paths).ok()?))
        };
        for (name, value) in variables.filter_map(lead).collect::<Vec<_>>() {
            environment.set(&name, value);
        }
        // These come before what an editable install has put into the user's own Python.
        environment.prepend("PYTHONPATH", checkout.import_folders.iter().map(|folder| worktree.path.join(folder)));
    }

    /// The nearest virtualenv at or above `folder` is the active one, and the worktree's others follow it on the path.
    fn activate_virtualenvs(&self, environment: &mut Environment, worktree: &Worktree, folder: &str) {
        let mut folders: Vec<PathBuf> = Path::new(folder).ancestors().map(Into::into).collect();
        let above = folders.len();
        folders.extend(
            self.networks.places.borrow().get(&worktree.number).iter().flat_map(|place| &place.folders).map(Into::into),
        );
        folders.extend(self.checkout.virtualenvs.iter().filter_map(|(_, to)| Some(Path::new(to).parent()?.into())));
        let virtualenv =
            |folder: &PathBuf| Some(worktree.path.join(folder).join(".venv")).filter(|it| it.join("bin").is_dir());
        if let Some(active) = folders[..above].iter().find_map(virtualenv) {
            environment.set("VIRTUAL_ENV", active);
        }
        environment.prepend("PATH", folders.iter().filter_map(virtualenv).map(|folder| folder.join("bin")));
    }

    fn lead_to_throwaways(&self, environment: &mut Environment, worktree: &Worktree) {
        let reach = &self.reach;
        if !self.settings.confine.allow_database {
            if !reach.named.contains(&recipe::Kind::Postgres) && !reach.named.contains(&recipe::Kind::Mysql) {
                environment.remove(DATABASE_VARIABLES);
            }
            for database in reach
                .databases
                .iter()
                .filter(|database| !database.url.port.is_some_and(|port| self.settings.confine.ports.contains(&port)))
            {
                // A `.env` file does not override what is set, so a URL that leads nowhere keeps its own out.
                match database.file {
                    Some(_) => environment.set(&database.variable, database.url.at("1")),
                    None => environment.remove(&[&database.variable]),
                };
            }
        }
        for (name, value) in
            self.networks.places.borrow().get(&worktree.number).iter().flat_map(|place| &place.variables)
        {
            environment.set(name, value);
        }
    }
}

fn use_caches(environment: &mut Environment, cache: &Path, temp: &Path, worktree: &Path) -> Result<()> {
    for carry in recipe::carried_files() {
        let usual = home().join(carry.from.trim_start_matches("~/"));
        let theirs = environment.get(&carry.variable).map_or(usual, PathBuf::from);
        std::fs::create_dir_all(cache.join(&carry.to))?;
        for name in carry.files.iter().filter(|name| theirs.join(name).exists()) {
            // It is there from an earlier command, as a rule.
            let _ = std::os::unix::fs::symlink(theirs.join(name), cache.join(&carry.to).join(name));
        }
    }
    let _ = std::fs::File::create_new(cache.join("empty"));
    // Browsers are only read, and too large to download again.
    let browsers = home().join(".cache/ms-playwright");
    if browsers.exists() && environment.get("PLAYWRIGHT_BROWSERS_PATH").is_none() {
        environment.set("PLAYWRIGHT_BROWSERS_PATH", browsers);
    }
    let before = environment.clone();
    let old = |name: &str| before.get(name).unwrap_or_default().to_string_lossy();
    for (name, template) in recipe::tool_variables(|file| worktree.join(file).exists()) {
        let value = template.replace("{cache}", &cache.to_string_lossy()).replace("{temp}", &temp.to_string_lossy());
        let value = value.replace("{old:GEM_HOME}", &old("GEM_HOME")).replace("{old}", &old(name));
        environment.remove(&[&name.to_uppercase()]).set(name, value.trim_start());
    }
    environment.set("XDG_CACHE_HOME", cache.join("xdg"));
    Ok(())
}
