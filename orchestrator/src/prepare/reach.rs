//! Which of the user's servers commands may reach, and which they must not.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::LazyLock;

use anyhow::Result;
use recipe::{DatabaseUrl, Kind};
use regex::Regex;
use store::problem;

use super::Checkout;
use crate::Project;
use crate::process::network::{Exit, WEB_PORTS, listening_ports, listening_sockets};
use crate::project::home;
use crate::settings::{self, Settings};

/// Those of MongoDB and SQL Server, which nightloop cannot start.
const OTHER_DATABASE_PORTS: [u16; 2] = [27017, 1433];
/// For how many worktrees a port with `{slot}` in it is opened.
const MOST_SLOTS: u32 = 64;
/// Where package managers are told of a proxy, a mirror or a private registry, in the home folder or the project.
const REGISTRY_SETTINGS: &[&str] = &[
    ".npmrc",
    ".yarnrc",
    ".yarnrc.yml",
    ".bunfig.toml",
    ".pip/pip.conf",
    ".config/pip/pip.conf",
    ".config/uv/uv.toml",
    ".config/go/env",
    ".cargo/config.toml",
    ".gemrc",
    ".bundle/config",
    ".m2/settings.xml",
    ".gradle/init.gradle",
    ".gitconfig",
    "/etc/pip.conf",
];

static ADDRESS: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?-u)://(?:[!-.0-~]*@)?([\w.-]+|\[[0-9a-f:]+\]):([0-9]+)").unwrap());

/// A database of the user's that tests would find by themselves.
pub struct Database {
    pub variable: String,
    pub url: DatabaseUrl,
    /// The file that names it, or none for the environment.
    pub file: Option<String>,
}

#[derive(Default)]
pub struct Reach {
    /// The ways out of a private network.
    pub exits: BTreeSet<Exit>,
    /// Without one, the ports that cannot be connected to.
    pub closed: BTreeSet<u16>,
    /// What was listening on this machine when the run began.
    pub listening: BTreeSet<u16>,
    /// The Unix sockets of the user's databases.
    pub sockets: Vec<PathBuf>,
    pub databases: Vec<Database>,
    /// The kinds of database that the settings give to tests, and which therefore get no throwaway.
    pub named: Vec<Kind>,
}

impl Reach {
    pub fn survey(project: &Project, settings: &Settings, checkout: &Checkout) -> Self {
        let inherited: BTreeMap<String, String> = std::env::vars_os()
            .map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into()))
            .collect();
        let mut reach = Self { listening: listening_ports(), ..Self::default() };
        let mut open: BTreeSet<u16> = settings.confine.ports.iter().copied().collect();
        for url in settings.env.values().filter_map(|value| DatabaseUrl::parse(value)) {
            open.extend(url.port.or(url.kind.is_none().then_some(OTHER_DATABASE_PORTS[0])));
            reach.named.extend(url.kind);
        }
        reach.named.extend(Kind::ALL.into_iter().filter(|kind| open.contains(&kind.usual_port())));

        let from_files = checkout.dotenv.iter().map(|(name, (value, file))| (name, value, Some(file.clone())));
        for (variable, value, file) in from_files.chain(inherited.iter().map(|(name, value)| (name, value, None))) {
            if let Some(url) = DatabaseUrl::parse(value).filter(|_| !settings.env.contains_key(variable)) {
                reach.databases.push(Database { variable: variable.clone(), url, file });
            }
        }
        let mut remote: BTreeSet<u16> = WEB_PORTS.into();
        for (is_local, port) in registry_addresses(project, settings, &inherited) {
            // A local port that nothing listens on is one that the tests mean to use themselves.
            match is_local {
                true => open.extend(reach.listening.get(&port)),
                false => drop(remote.insert(port)),
            }
        }
        let usual = Kind::ALL.map(Kind::usual_port).into_iter().chain(OTHER_DATABASE_PORTS);
        let found = reach.databases.iter().filter_map(|database| database.url.port);
        reach.closed = usual.chain(found).chain(reach.listening.iter().copied()).collect();
        reach.closed.retain(|port| !open.contains(port) && !remote.contains(port));
        reach.exits.extend(remote.difference(&open).map(|port| Exit::Remote(*port)));
        reach.exits.extend(open.into_iter().map(Exit::Anywhere));

        let is_guarded = |socket: &PathBuf| {
            let path = socket.to_string_lossy();
            let kind = Kind::named_in(&path);
            kind.map_or(path.contains("mongo"), |kind| !reach.named.contains(&kind))
        };
        reach.sockets = listening_sockets().into_iter().filter(is_guarded).collect();
        reach
    }

    /// For a machine on which nothing can keep a command from a port. Tests empty the database that they are given.
    pub fn refuse_databases(&self, services: &[recipe::Service]) -> Result<()> {
        let named = self.databases.first().map(|database| {
            format!(
                "the database in {}, from {}",
                database.variable,
                database.file.as_deref().unwrap_or("your environment")
            )
        });
        let running = services
            .iter()
            .find(|service| self.closed.contains(&service.port()) && self.listening.contains(&service.port()));
        let Some(what) = named.or(running.map(|service| format!("your server on port {}", service.port()))) else {
            return Ok(());
        };
        let variable = self.databases.first().map_or("DATABASE_URL", |database| &database.variable);
        Err(problem(
            format!("agents and tests could reach {what}, and nothing here can keep them from it"),
            format!(
                "in {}, give each worktree its own under [env], as in {variable} = \"postgres://localhost/test_{{slot}}\", or set \
                 `confine.allow_database = true`",
                settings::FILE
            ),
        ))
    }
}

/// Whether it is on this machine, and the port, for each address in the settings of nightloop and of package managers.
fn registry_addresses(
    project: &Project,
    settings: &Settings,
    inherited: &BTreeMap<String, String>,
) -> Vec<(bool, u16)> {
    let is_about_packages = |name: &str| {
        ["PROXY", "REGISTR", "INDEX", "MIRROR", "FIND_LINKS"].iter().any(|word| name.to_uppercase().contains(word))
    };
    let variables = inherited.iter().filter(|(name, _)| is_about_packages(name));
    // A proxy is often given with no scheme.
    let variables =
        variables.map(|(_, value)| if value.contains("://") { value.clone() } else { format!("://{value}") });
    let files = [home(), project.repo.root.clone()].into_iter().flat_map(|folder| {
        REGISTRY_SETTINGS.iter().filter_map(move |name| std::fs::read_to_string(folder.join(name)).ok())
    });
    let per_slot = |value: &String| {
        (0..MOST_SLOTS).map(|slot| value.replace("{slot}", &slot.to_string())).collect::<BTreeSet<_>>()
    };
    let texts: Vec<String> = variables.chain(files).chain(settings.env.values().flat_map(per_slot)).collect();
    let address = |found: regex::Captures| {
        let is_local = ["localhost", "[::1]", "0.0.0.0"].contains(&&found[1]) || found[1].starts_with("127.");
        Some((is_local, found[2].parse().ok()?))
    };
    texts
        .iter()
        .filter(|text| text.contains("://"))
        .flat_map(|text| ADDRESS.captures_iter(text).filter_map(address))
        .collect()
}
