//! The databases that a project's tests need, of which each worktree gets a throwaway copy.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::ci::Variables;
use crate::dotenv::{self, expand};
use crate::files::{entries, items, resolve, scalar, split};
use crate::part::is_aside;
use crate::{DatabaseUrl, Files};

/// A kind of server that nightloop can start.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// PostgreSQL.
    Postgres,
    /// MySQL or MariaDB.
    Mysql,
    /// Redis or Valkey.
    Redis,
}

impl Kind {
    /// Every kind.
    pub const ALL: [Self; 3] = [Self::Postgres, Self::Mysql, Self::Redis];

    /// The port on which it listens unless it is told otherwise.
    pub fn usual_port(self) -> u16 {
        match self {
            Self::Postgres => 5432,
            Self::Mysql => 3306,
            Self::Redis => 6379,
        }
    }

    /// Its name in the settings, which is also that of its official image.
    pub fn word(self) -> &'static str {
        match self {
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::Redis => "redis",
        }
    }

    /// The kind that the name of an image, an action, a URL's scheme or a socket stands for.
    pub fn named_in(name: &str) -> Option<Self> {
        let words: Vec<String> =
            name.split(|letter: char| !letter.is_ascii_alphabetic()).map(str::to_lowercase).collect();
        let has = |names: &[&str]| words.iter().any(|word| names.contains(&word.as_str()));
        if has(&["exporter", "commander", "insight", "backup", "admin"]) {
            None
        } else if has(&["postgres", "postgresql", "postgis", "pgvector", "timescaledb", "pgsql", "psql", "ecto"]) {
            Some(Self::Postgres)
        } else if has(&["mysql", "mysqld", "mysqlx", "mariadb", "percona"]) {
            Some(Self::Mysql)
        } else {
            has(&["redis", "rediss", "valkey"]).then_some(Self::Redis)
        }
    }
}

/// A throwaway server for the tests.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Service {
    /// Which server.
    pub kind: Kind,
    /// Where the tests expect it, if not on its usual port.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub port: Option<u16>,
    /// The users to create, each with a password.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub users: BTreeMap<String, String>,
    /// The databases to create.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub databases: BTreeSet<String>,
    /// The container to start if this machine lacks the program.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// Variables that lead to it, in which `{port}` stands for its port.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub env: BTreeMap<String, String>,
}

impl Service {
    /// One with nothing but the defaults.
    pub fn new(kind: Kind) -> Self {
        Self { kind, port: None, users: BTreeMap::new(), databases: BTreeSet::new(), image: None, env: BTreeMap::new() }
    }

    /// Where the tests expect it.
    pub fn port(&self) -> u16 {
        self.port.unwrap_or(self.kind.usual_port())
    }

    /// The service that a container is, by its image, its variables and its `HOST:CONTAINER` ports.
    pub(crate) fn of_container(image: &str, env: &Variables, ports: &[String]) -> Option<Self> {
        let kind = Kind::named_in(image.split([':', '@']).next()?.rsplit('/').next()?)?;
        let mut service = Self { image: Some(image.into()).filter(|_| !image.contains('$')), ..Self::new(kind) };
        let published = |mapping: &String| {
            let mut numbers = mapping.trim_end_matches("/tcp").rsplit(':').map(|port| port.parse::<u16>().ok());
            numbers.next()?.filter(|inner| *inner == kind.usual_port()).and(numbers.next()?)
        };
        service.port = ports.iter().find_map(published).filter(|port| *port != kind.usual_port() && *port != 0);
        let prefixes: &[&str] = match kind {
            Kind::Postgres => &["POSTGRES"],
            Kind::Mysql => &["MYSQL", "MARIADB"],
            Kind::Redis => &[],
        };
        let get = |name: &str| {
            let value = prefixes.iter().find_map(|prefix| env.get(&format!("{prefix}_{name}")));
            value.filter(|value| !value.contains('$')).cloned()
        };
        let user = get("USER").or((kind == Kind::Postgres).then(|| "postgres".into()));
        service.users.extend(user.map(|user| (user, get("PASSWORD").unwrap_or_default())));
        service.users.extend(get("ROOT_PASSWORD").map(|password| ("root".into(), password)));
        service.databases.extend(get("DB").or(get("DATABASE")));
        Some(service)
    }

    /// Makes sure that `url` would work on this server, and gives it with `{port}` in place of its port.
    pub fn serve(&mut self, url: &DatabaseUrl) -> String {
        let mut url = url.clone();
        if self.kind == Kind::Redis {
            url.user.clear();
        } else {
            if !url.user.is_empty() {
                url.password = self.users.entry(url.user.clone()).or_insert(url.password).clone();
            }
            self.databases.extend(Some(url.database.clone()).filter(|name| !name.is_empty()));
        }
        url.at("{port}")
    }

    /// Moves the variables of a CI job that lead to this service from `env` into its own.
    pub(crate) fn claim_variables(&mut self, env: &mut Variables, hosts: &[String]) {
        env.retain(|name, value| {
            let is_ours = |url: &DatabaseUrl| {
                hosts.contains(&url.host) || (url.kind == Some(self.kind) && url.port == Some(self.port()))
            };
            let claimed = match DatabaseUrl::parse(value).filter(is_ours) {
                Some(url) => self.serve(&url),
                None if name.ends_with("PORT") && *value == self.port().to_string() => "{port}".into(),
                None if hosts.contains(value) && (name.ends_with("HOST") || name.ends_with("SERVER")) => {
                    "127.0.0.1".into()
                }
                None => return true,
            };
            self.env.insert(name.clone(), claimed);
            false
        });
    }
}

/// Adds `more` to `services`, as one server for each kind and port.
pub fn merge_services(services: &mut Vec<Service>, more: impl IntoIterator<Item = Service>) {
    for new in more {
        match services.iter_mut().find(|old| old.kind == new.kind && old.port() == new.port()) {
            Some(old) => {
                old.users = new.users.into_iter().chain(std::mem::take(&mut old.users)).collect();
                old.env = new.env.into_iter().chain(std::mem::take(&mut old.env)).collect();
                old.databases.extend(new.databases);
            }
            None => services.push(new),
        }
    }
}

/// The services of the compose files at the root and one folder down.
pub(crate) fn compose_services(files: &Files) -> Vec<Service> {
    let is_compose = |path: &&String| {
        let name = split(path).1.trim_start_matches("docker-");
        let is_for_production = ["prod", "deploy", "stag"].iter().any(|word| name.contains(word));
        let is_named = name.starts_with("compose") && (name.ends_with(".yml") || name.ends_with(".yaml"));
        is_named && !is_for_production && path.matches('/').count() <= 1 && !is_aside(path)
    };
    let mut services = Vec::new();
    for path in files.paths().iter().filter(is_compose).take(20) {
        let beside = |name| resolve(split(path).0, name).and_then(|path| files.read(&path));
        let known = dotenv::parse(&beside(".env").or_else(|| beside(".env.example")).unwrap_or_default());
        let compose = files.yaml(path).unwrap_or_default();
        merge_services(&mut services, entries(&compose["services"]).filter_map(|(_, one)| of_compose(one, &known)));
    }
    services
}

fn of_compose(service: &Value, known: &Variables) -> Option<Service> {
    let text = |value: &Value| scalar(value).map(|text| expand(&text, known));
    let mut env = if service.get("env_file").is_some() { known.clone() } else { Variables::new() };
    env.extend(entries(&service["environment"]).filter_map(|(name, value)| Some((name.clone(), text(value)?))));
    let listed = items(&service["environment"]).iter().filter_map(text);
    env.extend(listed.filter_map(|line| line.split_once('=').map(|(name, value)| (name.into(), value.into()))));
    let mapping =
        |port: &Value| text(port).or_else(|| Some(format!("{}:{}", text(&port["published"])?, port["target"])));
    let ports: Vec<String> = items(&service["ports"]).iter().filter_map(mapping).collect();
    Service::of_container(&text(&service["image"])?, &env, &ports)
}
