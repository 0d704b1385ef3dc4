//! A worktree's throwaway servers. Each job gets them new, so it finds nothing of the last.

use std::collections::BTreeMap;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use recipe::{Kind, Recipe, Service};
use store::text;
use tokio::task::JoinHandle;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::server::{self, Program};
use crate::git::Worktree;
use crate::process::confine::{self, NOBODY, POLICY, Policy};
use crate::process::network::{Entrance, free_port};
use crate::process::{self, Environment, Interrupted, Launch, Next, capture, remove_folder};
use crate::work::{Use, Watch, Workshop};

/// A container's image may have to be downloaded first.
const START_PATIENCE: Duration = Duration::from_secs(300);
const FOR_EVER: Duration = Duration::from_secs(365 * 24 * 3600);

/// The servers of a job, which end when this is dropped.
#[must_use]
pub struct Serving {
    _servers: DropGuard,
}

impl Workshop {
    /// The recipe's services, with what the user's own URLs ask of them. Those URLs are led to the throwaways.
    pub(crate) fn services_for(&self, recipe: &Recipe) -> Vec<Service> {
        if self.settings.confine.allow_database {
            return self.settings.services.clone().unwrap_or_default();
        }
        let (reach, mut services) = (&self.reach, recipe.services.clone());
        for database in &reach.databases {
            let Some(kind) = database.url.kind else { continue };
            if self.settings.services.is_none() && database.file.is_some() && services.iter().all(|it| it.kind != kind)
            {
                services.push(Service {
                    port: database.url.port.filter(|_| database.url.is_local()),
                    ..Service::new(kind)
                });
            }
            if let Some(service) = services.iter_mut().find(|service| service.kind == kind) {
                let mut url = database.url.clone();
                // The password of the user's own database is none of the tests' business.
                if database.file.is_none() {
                    url.password = "nightloop".into();
                }
                let url = service.serve(&url);
                service.env.entry(database.variable.clone()).or_insert(url);
            }
        }
        services.retain(|service| !reach.named.contains(&service.kind));
        services
    }

    /// Starts the servers that can be had here. Tests that need one of the others fail, and the preflight says why.
    pub(crate) async fn serve(
        &self,
        worktree: &Worktree,
        purpose: Use,
        recipe: &Recipe,
        watch: &Watch,
    ) -> Result<Serving> {
        let earlier =
            std::mem::take(&mut self.networks.places.borrow_mut().entry(worktree.number).or_default().servers);
        for server in earlier {
            server.await?;
        }
        let (mut relocated, mut variables, mut wanted) = (BTreeMap::new(), BTreeMap::new(), Vec::new());
        for service in self.services_for(recipe) {
            let Some(program) = Program::find(service.kind)
                .filter(|_| !self.networks.broken_services.borrow().contains_key(service.kind.word()))
            else {
                continue;
            };
            let is_inside = self.has_private_networks() && matches!(program, Program::Local(_));
            let port = if is_inside { service.port() } else { free_port()? };
            relocated.extend((!is_inside).then_some((service.port(), port)));
            let folder = self.temp_root()?.join(format!("{}-{}", worktree.number, service.port()));
            let seen = if self.has_private_networks() { service.port() } else { port };
            variables.extend(self.variables_of(&service, seen, &folder));
            wanted.push((service, program, port, folder));
        }
        if let Some(place) = self.networks.places.borrow_mut().get_mut(&worktree.number) {
            (place.relocated, place.variables) = (relocated, variables);
            place.data = wanted.iter().map(|(.., folder)| folder.clone()).collect();
            place.folders = recipe.setup.iter().map(|step| recipe::setup::parse(step).0).collect();
        }
        let (entrance, end) = (self.entrance(worktree, purpose)?, CancellationToken::new());
        let serving = Serving { _servers: end.clone().drop_guard() };
        for (service, program, port, folder) in wanted {
            let started = tokio::select! {
                started = self.start_server(&service, &program, port, &folder, entrance.clone(), end.clone()) => started,
                () = watch.cancel.cancelled() => return Err(Interrupted.into()),
            };
            match started {
                Ok(server) => {
                    self.networks.places.borrow_mut().entry(worktree.number).or_default().servers.push(server)
                }
                // Once the preflight has passed with a server, its failure says nothing about a change.
                Err(error) if watch.run.is_some() => return Err(error),
                Err(error) => {
                    drop(self.networks.broken_services.borrow_mut().insert(service.kind.word(), format!("{error:#}")))
                }
            }
        }
        Ok(serving)
    }

    /// Why a service that the recipe names is not running, for each that is not.
    pub(crate) fn missing_services(&self, recipe: &Recipe) -> Vec<(Service, String)> {
        let why = |service: Service| match self.networks.broken_services.borrow().get(service.kind.word()) {
            Some(error) => Some((service, error.clone())),
            None => {
                Program::find(service.kind).is_none().then(|| (service, "it is not installed, nor is Docker".into()))
            }
        };
        self.services_for(recipe).into_iter().filter_map(why).collect()
    }

    fn variables_of(&self, service: &Service, port: u16, folder: &Path) -> BTreeMap<String, String> {
        let mut variables: BTreeMap<String, String> = match service.kind {
            Kind::Postgres => [("PGHOST".into(), "127.0.0.1".into()), ("PGPORT".into(), "{port}".into())].into(),
            Kind::Mysql => {
                let socket = folder.join("mysql.sock").to_string_lossy().into();
                [("MYSQL_UNIX_PORT".into(), socket), ("MYSQL_TCP_PORT".into(), "{port}".into())].into()
            }
            Kind::Redis => BTreeMap::new(),
        };
        let usual = service.port().to_string();
        let ports = self.checkout.dotenv.iter().filter(|(name, (value, _))| name.ends_with("PORT") && *value == usual);
        variables.extend(ports.map(|(name, _)| (name.clone(), "{port}".into())));
        variables.extend(service.env.clone());
        variables.values_mut().for_each(|value| *value = value.replace("{port}", &port.to_string()));
        variables
    }

    async fn start_server(
        &self,
        service: &Service,
        program: &Program,
        port: u16,
        folder: &Path,
        entrance: Option<Entrance>,
        end: CancellationToken,
    ) -> Result<JoinHandle<()>> {
        make_server_folder(folder)?;
        let (command, environment) = match program {
            Program::Container(engine) => {
                let script = server::start_container(engine, service, port);
                (["sh", "-c", &script].map(Into::into).into(), Environment::without_forge(&self.project.state))
            }
            Program::Local(program) => {
                let first = self.first_data(program, service).await?;
                let script = format!(
                    "cp -Rp {}/. . && {}",
                    shlex::try_quote(&first.to_string_lossy())?,
                    server::start(program, service.kind, port)
                );
                (confine::shell(&script), self.server_environment(folder, entrance)?)
            }
        };
        let launch = Launch {
            command,
            folder,
            environment: &environment,
            input: None,
            timeout: FOR_EVER,
            idle: FOR_EVER,
            cancel: end,
        };
        let (mut child, mut printed) = (launch.spawn()?, String::new());
        loop {
            match tokio::time::timeout(START_PATIENCE, child.next()).await {
                Ok(Ok(Next::Line(line))) if server::is_ready(&line) => break,
                Ok(Ok(Next::Line(line))) => printed += &line,
                _ => bail!("the throwaway {} did not start: {}", service.kind.word(), prompts::trim_log(&printed, 600)),
            }
        }
        // A server stops if nobody reads its log.
        Ok(tokio::task::spawn_local(async move { while let Ok(Next::Line(_)) = child.next().await {} }))
    }

    /// The folder that each start of a server copies, made once.
    async fn first_data(&self, program: &Path, service: &Service) -> Result<PathBuf> {
        let script = server::first_data(program, service);
        let folder = self.temp_root()?.join(text::digest(&script));
        let _turn = self.networks.creating_data.lock().await;
        if !folder.join("done").exists() {
            make_server_folder(&folder)?;
            let (command, environment) =
                (confine::shell(&format!("{script} && touch done")), self.server_environment(&folder, None)?);
            if let (exit, printed) = capture(command, &folder, &environment, START_PATIENCE).await?
                && exit != process::Exit::Code(0)
            {
                bail!("the throwaway {} could not be made: {}", service.kind.word(), prompts::trim_log(&printed, 600));
            }
        }
        Ok(folder)
    }

    /// A test can make its database run any command, so a server is confined as the test is.
    fn server_environment(&self, folder: &Path, entrance: Option<Entrance>) -> Result<Environment> {
        let mut policy = Policy::new(&self.settings, [folder.to_owned()]);
        (policy.network, policy.drops_root) = (entrance, true);
        let mut environment = Environment::bare(&self.project.state);
        environment.set("HOME", folder).set("TMPDIR", folder).set(POLICY, serde_json::to_string(&policy)?);
        Ok(environment)
    }
}

fn make_server_folder(folder: &Path) -> Result<()> {
    remove_folder(folder)?;
    std::fs::DirBuilder::new().mode(0o700).create(folder)?;
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(folder, Some(NOBODY), Some(NOBODY))?;
    }
    Ok(())
}
