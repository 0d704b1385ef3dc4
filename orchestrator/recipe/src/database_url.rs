//! The URLs by which tests find a database.

use std::sync::LazyLock;

use regex::Regex;

use crate::Kind;

/// URL parsers refuse much that drivers take, such as `jdbc:` in front, several hosts, or `${PASSWORD}`.
static URL: LazyLock<Regex> = LazyLock::new(|| {
    let schemes = "postg(?:res(?:ql)?|is)|pgsql|psql|ecto|mysql2?|mariadb|rediss?|valkey|mongodb|mssql|sqlserver|\
        cockroachdb|libsql|clickhouse";
    let login = r"(?:(?<user>[^:@/\s]*)(?::(?<password>\S*))?@)?";
    let place = r"(?<host>\[[^\]]*\]|[^:/?;\s]*)(?::(?<port>\d+))?[^/?;\s]*(?:/(?<database>[^?;\s]*))?";
    Regex::new(&format!(r"^(?<scheme>(?:\w+:)?(?<kind>{schemes})(?:\+\w+)?)://{login}{place}(?<rest>\S*)$")).unwrap()
});

/// A database's URL, in its parts. Those that it leaves out are empty.
#[derive(Clone, Debug, PartialEq)]
pub struct DatabaseUrl {
    scheme: String,
    /// `None` for a database that nightloop cannot start.
    pub kind: Option<Kind>,
    /// Who logs in.
    pub user: String,
    /// Their password.
    pub password: String,
    /// The server's name.
    pub host: String,
    /// The port, if it is given or the kind has a usual one.
    pub port: Option<u16>,
    /// The database's name.
    pub database: String,
    options: String,
}

impl DatabaseUrl {
    /// `None` if `text` is anything else.
    pub fn parse(text: &str) -> Option<Self> {
        let found = URL.captures(text)?;
        let part = |name| found.name(name).map_or("", |part| part.as_str()).to_owned();
        let kind = Kind::named_in(&part("kind"));
        Some(Self {
            scheme: part("scheme"),
            kind,
            user: part("user"),
            password: part("password"),
            host: part("host"),
            port: part("port").parse().ok().or(kind.map(Kind::usual_port)),
            database: part("database"),
            options: part("rest"),
        })
    }

    /// Whether it names this machine.
    pub fn is_local(&self) -> bool {
        ["", "localhost", "[::1]", "0.0.0.0"].contains(&self.host.as_str()) || self.host.starts_with("127.")
    }

    /// The same database on this machine's `port`. Options that name a place, a secret or TLS are left out.
    pub fn at(&self, port: &str) -> String {
        let login = match (self.user.as_str(), self.password.as_str()) {
            ("", _) => String::new(),
            (user, "") => format!("{user}@"),
            (user, password) => format!("{user}:{password}@"),
        };
        let stays = |option: &&str| {
            let is_about = |word: &&str| option.to_lowercase().contains(word);
            *option == "sslmode=disable"
                || !["host", "port", "sock", "pass", "token", "ssl", "tls"].iter().any(is_about)
        };
        let options: Vec<&str> =
            self.options.strip_prefix('?').iter().flat_map(|all| all.split('&')).filter(stays).collect();
        let options = if options.is_empty() { String::new() } else { format!("?{}", options.join("&")) };
        format!("{}://{login}127.0.0.1:{port}/{}{options}", self.scheme.replace("rediss", "redis"), self.database)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_moved_to_another_port_with_nothing_that_leads_back() {
        for (url, expected) in [
            (
                "postgresql+psycopg://app:p@ss@db.example:6543/shop?sslmode=require&schema=a",
                "postgresql+psycopg://app:p@ss@127.0.0.1:7/shop?schema=a",
            ),
            ("postgres:///shop?host=/var/run/postgresql", "postgres://127.0.0.1:7/shop"),
            ("jdbc:mysql://localhost/shop", "jdbc:mysql://127.0.0.1:7/shop"),
            ("rediss://:secret@[::1]:6380/2", "redis://127.0.0.1:7/2"),
            ("mongodb://a:1,b:2/shop", "mongodb://127.0.0.1:7/shop"),
        ] {
            assert_eq!(DatabaseUrl::parse(url).unwrap().at("7"), expected);
        }
        assert_eq!(DatabaseUrl::parse("postgis://localhost/a").unwrap().port, Some(5432));
        assert_eq!(DatabaseUrl::parse("sqlite:///app.db"), None);
    }
}
