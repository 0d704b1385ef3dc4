//! Tests never get the user's servers, and each worktree has its own. Every server here is one that the test started.

use std::net::TcpListener;
use std::os::unix::net::UnixListener;

use crate::support::*;

const NETWORKS: [&str; 2] = ["confine.network = 'private'\n", "confine.network = 'shared'\n"];

fn listener() -> (TcpListener, u16) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    (listener, port)
}

fn connect(port: u16) -> String {
    format!(
        "python3 -c 'import socket; socket.create_connection((\"127.0.0.1\", {port}))' || ! echo cannot connect to {port}"
    )
}

#[test]
fn a_server_of_the_users_is_out_of_reach_until_the_settings_name_it() {
    for network in NETWORKS {
        let ((server, port), rig) = (listener(), Rig::new(""));
        rig.commit(&[("src/test.sh", &connect(port))]);
        rig.write("nightloop.toml", network);
        has(&rig.exits(2, &["doctor", "--test", "sh check.sh"]), &format!("`confine.ports = [{port}]`"));
        assert!(server.accept().is_err(), "{network}");
        let url = format!("env.DATABASE_URL = 'mongodb://localhost:{port}/test_{{slot}}'");
        for naming in [format!("confine.ports = [{port}]"), url, "confine.allow_database = true".into()] {
            rig.write("nightloop.toml", &format!("{network}{naming}"));
            rig.ok(&["doctor", "--test", "sh check.sh"]);
            until("the connection arrives", || server.accept().is_ok());
        }
    }
}

#[test]
fn a_local_registry_stays_in_reach() {
    let ((_registry, port), rig) = (listener(), Rig::new(""));
    rig.write("../home/.npmrc", &format!("registry=http://localhost:{port}/\n"));
    rig.ok(&["doctor", "--test", &connect(port)]);
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn a_port_that_the_user_holds_is_free_for_the_tests() {
    let ((_held, port), rig) = (listener(), Rig::new(""));
    rig.ok(&[
        "doctor",
        "--test",
        &format!("python3 -c 'import socket; socket.create_server((\"127.0.0.1\", {port}))'"),
    ]);
}

#[test]
#[ignore = "needs Linux with user namespaces"]
fn the_socket_of_the_users_database_is_out_of_reach() {
    let rig = Rig::new("");
    let path = rig.root.join(".s.PGSQL.5432");
    let server = UnixListener::bind(&path).unwrap();
    server.set_nonblocking(true).unwrap();
    let test = format!("python3 -c 'import socket; socket.socket(socket.AF_UNIX).connect({path:?})'");
    rig.shell(&test);
    server.accept().unwrap();
    rig.exits(2, &["doctor", "--test", &test]);
    assert!(server.accept().is_err());
}

#[test]
fn the_users_database_urls_reach_no_command() {
    let mut rig = Rig::new("developer:*) env | grep _URL= > src/t1; finish ;;").tasks(&[""]);
    rig.commit(&[(".env", "# caf\u{e9}\nexport SEARCH_URL=\"mongodb://tracked.invalid/live\"\n")]);
    rig.env.insert("DATABASE_URL".into(), "mssql://user:secret@inherited.invalid/live".into());
    rig.run(0, &[]);
    assert_eq!(rig.file("src/t1"), "SEARCH_URL=mongodb://127.0.0.1:1/live");

    // With confinement off, nothing could keep a test from a URL that it reads from the file itself.
    rig.write("nightloop.toml", "confine.mode = 'off'\n");
    let refusal = rig.exits(2, &["doctor", "--test", "true"]);
    has(&refusal, "the database in SEARCH_URL, from .env");
    lacks(&refusal, "secret");
}

#[test]
fn tests_with_a_fixed_port_cost_no_task_a_round() {
    for network in NETWORKS {
        let rig = Rig::new("developer:t2:*) await marks/holds ;;").tasks(&["", ""]);
        let (port, root) = (listener().1, rig.root.display());
        // The first change holds the port until the second has tried it.
        let test = format!(
            "import os, socket, time
try: server = socket.create_server(('127.0.0.1', {port}))
finally: os.path.exists('src/t2') and open('{root}/marks/tried', 'w')
if os.path.exists('src/t1'):
    open('{root}/marks/holds', 'w')
    while not os.path.exists('{root}/marks/tried'): time.sleep(0.02)"
        );
        rig.commit(&[("gate.py", &test)]);
        rig.signal("marks/made");
        rig.write("nightloop.toml", &format!("{network}confine.write = ['{root}/marks']\n"));
        rig.ok(&["run", "--test", "python3 gate.py"]);
        assert_eq!((rig.landed().len(), rig.calls("developer")), (2, 2), "{network}");
    }
}

/// Each job finds an empty database, and leaves something in it.
fn only_ever_new_databases(compose: &str, env: &str, test: &str) {
    for network in NETWORKS {
        let rig = Rig::new("").tasks(&["", "", "t1"]);
        rig.commit(&[("compose.yml", compose), (".env", env), ("src/test.sh", test)]);
        rig.write("nightloop.toml", network);
        has(&rig.run(0, &[]), "Each worktree gets a throwaway");
        assert_eq!((rig.landed().len(), rig.calls("developer")), (3, 3), "{network}");
        until("the servers have ended", || rig.processes().is_empty());
    }
}

#[test]
#[ignore = "needs the PostgreSQL that .ci/run installs"]
fn postgres_is_new_for_each_job_and_the_users_own_is_untouched() {
    let (users_own, port) = listener();
    let compose = format!("services: {{db: {{image: postgres, ports: ['{port}:5432']}}}}");
    let env = format!("DATABASE_URL=postgres://app:pw@localhost:{port}/shop\n");
    let escape = "! psql \"$DATABASE_URL\" -c \"copy (select 1) to program 'touch /tmp/nightloop-test-$$'\"";
    only_ever_new_databases(&compose, &env, &format!("psql \"$DATABASE_URL\" -c 'create table t ()' && {escape}"));
    assert!(users_own.accept().is_err());
}

#[test]
#[ignore = "needs the Redis that .ci/run installs"]
fn redis_is_on_the_port_that_the_tests_have_written_into_them() {
    let port = listener().1;
    let compose = format!("services: {{cache: {{image: redis, ports: ['{port}:6379']}}}}");
    only_ever_new_databases(&compose, "", &format!("test $(redis-cli -p {port} incr runs) = 1"));
}

#[test]
#[ignore = "needs the Redis that .ci/run installs, and user namespaces"]
fn tests_that_look_for_a_server_that_nothing_names_get_one() {
    let rig = Rig::bare("").tasks(&[""]);
    rig.commit(&[
        ("src/a.sh", "runs=1\n"),
        ("tests/a.sh", ". src/a.sh; test \"$(redis-cli incr runs)\" = $runs\n"),
        ("Makefile", "test:\n\tfor test in tests/*; do sh $$test; done\n"),
    ]);
    has(&rig.ok(&["run"]), "The tests look for redis, so they get a throwaway one.");
    lacks(&rig.ok(&["doctor"]), "broken");
}

#[test]
#[ignore = "needs the MariaDB that .ci/run installs"]
fn mysql_has_the_users_and_databases_of_the_compose_file() {
    let compose =
        "services: {db: {image: mysql, environment: {MYSQL_USER: app, MYSQL_PASSWORD: \"p'w\", MYSQL_DATABASE: shop}}}";
    let test = "mariadb --no-defaults -h 127.0.0.1 -P $DB_PORT -u app \"-pp'w\" shop -e 'create table t (a int)'";
    only_ever_new_databases(compose, "DB_PORT=3306\n", test);
}

#[test]
#[ignore = "needs the Redis that .ci/run installs"]
fn a_container_stands_in_for_a_server_that_is_not_installed() {
    let mut rig = Rig::new("").tasks(&[""]);
    // Only what is linked here is on the path, and the scripted engine runs the real server in place of a container.
    for program in ["sh", "cat", "env", "grep", "sleep", "redis-cli"] {
        rig.link(program, &on_path(program));
    }
    let engine = "case $1 in
        run) port=${9#*:}; SERVER --port ${port%:*} --save '' >/dev/null & echo $! > $RIG/pid-$5; echo ${port%:*} > $RIG/port-$5 ;;
        exec) redis-cli -p $(cat $RIG/port-$3) ping ;;
        wait) exec sleep 600 ;;
        rm) kill $(cat $RIG/pid-$4); echo $4 >> $RIG/removed ;;
        esac";
    rig.program("docker", &engine.replace("SERVER", &on_path("redis-server").to_string_lossy()));
    rig.env.insert("PATH".into(), rig.root.join("bin").display().to_string());
    rig.commit(&[
        ("compose.yml", "services: {cache: {image: 'redis:7'}}"),
        ("src/test.sh", "test $(redis-cli incr runs) = 1"),
    ]);
    rig.run(0, &[]);
    let started = rig
        .root
        .read_dir()
        .unwrap()
        .filter(|entry| entry.as_ref().unwrap().file_name().to_string_lossy().starts_with("pid-"));
    let started = started.count();
    until("every container has been removed", || rig.read("../removed").lines().count() == started);
    assert!(started >= 3);
}
