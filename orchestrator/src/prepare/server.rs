//! The shell that starts each kind of throwaway server, from a local program or in a container.

use std::path::{Path, PathBuf};

use recipe::{Kind, Service};

/// What every server prints, in some spelling, once it can be used.
pub fn is_ready(line: &str) -> bool {
    let line = line.to_lowercase();
    line.contains("ready to accept connections") || line.contains("ready for connections")
}

pub fn how_to_get(kind: Kind) -> &'static str {
    match kind {
        Kind::Postgres => "`apt install postgresql` or `brew install postgresql`",
        Kind::Mysql => "`apt install mariadb-server` or `brew install mysql`",
        Kind::Redis => "`apt install redis-server` or `brew install redis`",
    }
}

/// What runs a server here.
#[derive(Clone)]
pub enum Program {
    Local(PathBuf),
    /// Docker or Podman.
    Container(PathBuf),
}

impl Program {
    pub fn find(kind: Kind) -> Option<Self> {
        let names: &[&str] = match kind {
            Kind::Postgres => &["initdb"],
            Kind::Mysql => &["mariadbd", "mysqld"],
            Kind::Redis => &["redis-server", "valkey-server"],
        };
        // Debian and Homebrew keep servers off the path. The newest version comes first.
        let versions = ["/usr/lib/postgresql", "/opt/homebrew/opt", "/usr/local/opt"].into_iter().flat_map(|folder| {
            let found = Path::new(folder).read_dir().into_iter().flatten().flatten();
            let mut folders: Vec<PathBuf> = found.map(|entry| entry.path().join("bin")).collect();
            folders.sort_by_key(|folder| std::cmp::Reverse((folder.as_os_str().len(), folder.clone())));
            folders
        });
        let path = std::env::var_os("PATH").unwrap_or_default();
        let on_path: Vec<PathBuf> = std::env::split_paths(&path).collect();
        let anywhere: Vec<PathBuf> = on_path.iter().cloned().chain(versions).chain(["/usr/sbin".into()]).collect();
        let find = |folders: &[PathBuf], names: &[&str]| {
            folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name))).find(|path| path.is_file())
        };
        find(&anywhere, names).map(Self::Local).or_else(|| find(&on_path, &["docker", "podman"]).map(Self::Container))
    }
}

fn quote(text: impl AsRef<std::ffi::OsStr>) -> String {
    shlex::try_quote(&text.as_ref().to_string_lossy()).unwrap_or_default().into_owned()
}

/// Statements that create the service's users and databases. Names are quoted, so they stay names.
fn statements(service: &Service) -> String {
    let mut lines = Vec::new();
    if service.kind == Kind::Postgres {
        let name = |name: &String| format!("\"{}\"", name.replace('"', "\"\"").replace('\n', " "));
        // Clients that are given no user or database use the account's name for both.
        let account = std::env::var("USER").ok();
        let users: std::collections::BTreeSet<&String> = service.users.keys().chain(&account).collect();
        let databases: std::collections::BTreeSet<&String> =
            service.databases.iter().chain(users.iter().copied()).collect();
        lines.extend(
            users
                .iter()
                .filter(|user| **user != "postgres")
                .map(|user| format!("CREATE ROLE {} SUPERUSER LOGIN;", name(user))),
        );
        let is_new = |database: &&&String| !["postgres", "template1"].contains(&database.as_str());
        lines.extend(databases.iter().filter(is_new).map(|database| format!("CREATE DATABASE {};", name(database))));
    } else {
        let text = |text: &String| format!("'{}'", text.replace('\\', r"\\").replace('\'', "''").replace('\n', " "));
        let name = |name: &String| format!("`{}`", name.replace('`', "``").replace('\n', " "));
        lines.extend(
            service.databases.iter().map(|database| format!("CREATE DATABASE IF NOT EXISTS {};", name(database))),
        );
        for (user, password) in &service.users {
            for host in ["%", "localhost", "127.0.0.1"] {
                let (user, password) = (format!("{}@'{host}'", text(user)), text(password));
                lines.push(format!("CREATE USER IF NOT EXISTS {user};\nALTER USER {user} IDENTIFIED BY {password};"));
                lines.push(format!("GRANT ALL ON *.* TO {user} WITH GRANT OPTION;"));
            }
        }
    }
    lines.join("\n") + "\n"
}

/// Fills the current folder with what every start of the server begins from.
pub fn first_data(program: &Path, service: &Service) -> String {
    let statements = quote(statements(service));
    match service.kind {
        Kind::Postgres => {
            let initdb = format!("{} --no-sync --auth=trust --username=postgres --encoding=UTF8 data", quote(program));
            let postgres = quote(postgres_beside(program));
            // The official image sorts text in this locale, and tests come to depend on that.
            format!(
                "{{ {initdb} --locale=en_US.UTF-8 || {initdb} --no-locale; }} && \
                 printf %s {statements} | {postgres} --single -F -D data postgres"
            )
        }
        Kind::Mysql => {
            let small = "--datadir=\"$PWD/data\" --innodb-log-file-size=8M";
            let mariadb = format!("--no-defaults {small} --auth-root-authentication-method=normal --skip-test-db");
            let folder = quote(program.parent().unwrap_or(program));
            format!(
                "printf %s {statements} > init.sql && if {0} --version | grep -qi mariadb; \
                 then PATH={folder}:{folder}/../bin:$PATH mariadb-install-db {mariadb}; \
                 else {0} --no-defaults --initialize-insecure --datadir=\"$PWD/data\"; fi",
                quote(program)
            )
        }
        Kind::Redis => "true".into(),
    }
}

fn postgres_beside(initdb: &Path) -> PathBuf {
    initdb.canonicalize().unwrap_or_else(|_| initdb.into()).with_file_name("postgres")
}

/// Runs the server in a copy of that folder.
pub fn start(program: &Path, kind: Kind, port: u16) -> String {
    match kind {
        Kind::Postgres => format!(
            "exec {} -D data -p {port} -k \"$PWD\" -F -c listen_addresses=localhost -c lc_messages=C \
             -c dynamic_shared_memory_type=mmap -c max_prepared_transactions=20 -c max_connections=200",
            quote(postgres_beside(program))
        ),
        Kind::Mysql => format!(
            "exec {} --no-defaults --datadir=\"$PWD/data\" --port={port} --bind-address=127.0.0.1 \
             --socket=\"$PWD/mysql.sock\" --pid-file=\"$PWD/pid\" --tmpdir=\"$PWD\" --init-file=\"$PWD/init.sql\" \
             --character-set-server=utf8mb4 --innodb-flush-log-at-trx-commit=0 --loose-innodb-log-file-size=8M --loose-mysqlx=0",
            quote(program)
        ),
        Kind::Redis => format!("exec {} --port {port} --bind 127.0.0.1 --save '' --dir .", quote(program)),
    }
}

/// Runs the server in a container, which is removed when the shell is told to end.
pub fn start_container(engine: &Path, service: &Service, port: u16) -> String {
    let (engine, name) = (quote(engine), format!("nightloop-{}", uuid::Uuid::new_v4()));
    let (variable, ping, client) = match service.kind {
        Kind::Postgres => ("POSTGRES_HOST_AUTH_METHOD=trust", "pg_isready -h 127.0.0.1", "psql -q -U postgres"),
        Kind::Mysql => (
            "MYSQL_ALLOW_EMPTY_PASSWORD=1",
            "$(command -v mariadb || command -v mysql) -h 127.0.0.1 -e ''",
            "$(command -v mariadb || command -v mysql)",
        ),
        Kind::Redis => ("ALLOW_EMPTY_PASSWORD=yes", "redis-cli ping || valkey-cli ping", "true"),
    };
    let image = quote(service.image.as_deref().unwrap_or(service.kind.word()));
    let inside = |command: &str| format!("{engine} exec -i {name} sh -c {}", quote(command));
    let statements = quote(statements(service));
    format!(
        "remove() {{ {engine} rm --force --volumes {name}; }}; trap remove EXIT; trap exit TERM
         {engine} run --detach --rm --name {name} --env {variable} --publish 127.0.0.1:{port}:{} -- {image} || exit
         until {} </dev/null >/dev/null 2>&1; do {engine} top {name} >/dev/null || exit; sleep 0.2; done
         printf %s {statements} | {} && echo ready for connections && {{ {engine} wait {name} & wait; }}",
        service.kind.usual_port(),
        inside(ping),
        inside(client),
    )
}
