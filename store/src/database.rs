//! Opening and migrating the file, and the few query shapes that the rest is written in.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use rusqlite::config::DbConfig;
use rusqlite::types::FromSql;
use rusqlite::{Connection, ErrorCode, Params, Row, Transaction, TransactionBehavior};
use rusqlite_migration::{M, Migrations};
use serde::{Serialize, de::DeserializeOwned};

use crate::problem;

/// Released migrations are never edited: add the next one.
pub(crate) const MIGRATIONS: &[&str] = &[include_str!("../migrations/001.sql")];
const FILE: &str = "store.db";
/// Below this size the write-ahead log is cheaper to read again than to flush at every exit.
const SMALL_LOG: u64 = 256 * 1024;

pub struct Store {
    pub(crate) db: Connection,
    folder: PathBuf,
}

impl Store {
    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    /// Opens the store in `folder`, creating or migrating it as needed.
    pub fn open(folder: &Path) -> Result<Self> {
        Self::open_with(folder, MIGRATIONS).map_err(|error| {
            let code = error.downcast_ref::<rusqlite::Error>().and_then(rusqlite::Error::sqlite_error_code);
            match code {
                Some(ErrorCode::NotADatabase | ErrorCode::DatabaseCorrupt) => problem(
                    format!("the store {} is damaged ({error}); it was left as it is", folder.join(FILE).display()),
                    "put a backup in its place, or move it away to start empty; landed work is safe in git",
                ),
                _ => error,
            }
        })
    }

    /// An empty store that is never written to disk, for reading where nightloop has not been used.
    pub fn scratch() -> Result<Self> {
        let mut db = Connection::open_in_memory()?;
        migrations(MIGRATIONS).to_latest(&mut db)?;
        db.pragma_update(None, "foreign_keys", true)?;
        Ok(Self { db, folder: PathBuf::new() })
    }

    fn open_with(folder: &Path, steps: &[&'static str]) -> Result<Self> {
        std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        let db = Connection::open(folder.join(FILE))?;
        db.busy_timeout(Duration::from_secs(20))?;
        db.set_prepared_statement_cache_capacity(96);
        let mut store = Self { db, folder: folder.into() };
        if store.version()? != steps.len() {
            store.migrate(steps)?;
        }
        store.db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA foreign_keys = ON")?;
        Ok(store)
    }

    /// For a caller that must not hold anybody up: it gives up on a busy store after a second.
    pub fn be_impatient(&self) -> Result<()> {
        Ok(self.db.busy_timeout(Duration::from_secs(1))?)
    }

    fn version(&self) -> Result<usize> {
        Ok(self.db.pragma_query_value(None, "user_version", |row| row.get::<_, u32>(0))? as usize)
    }

    fn migrate(&mut self, steps: &[&'static str]) -> Result<()> {
        // Switching to WAL ignores the busy timeout, so first openers take turns.
        let turn = std::fs::File::create(self.folder.join("migration.lock"))?;
        turn.lock()?;
        let version = self.version()?;
        if version > steps.len() {
            return Err(problem(
                format!(
                    "the store in {} was written by a newer nightloop; it was left as it is",
                    self.folder.display()
                ),
                "upgrade nightloop",
            ));
        }
        if version > 0 && version < steps.len() {
            let backup = self.folder.join(format!("store-v{version}.backup.db"));
            std::fs::File::create(&backup)?;
            self.db.execute("VACUUM INTO ?", [backup.to_string_lossy()])?;
        }
        self.db.pragma_update(None, "journal_mode", "WAL")?;
        Ok(migrations(steps).to_latest(&mut self.db)?)
    }

    /// Runs `change` as one transaction, or as part of the one that is already open.
    pub fn atomically<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        if !self.db.is_autocommit() {
            return change();
        }
        let transaction = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        let value = change()?;
        transaction.commit()?;
        Ok(value)
    }

    /// As [`Self::atomically`], and on disk before it returns, so that it survives a power cut.
    pub fn durably<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        self.db.pragma_update(None, "synchronous", "FULL")?;
        let value = self.atomically(change);
        self.db.pragma_update(None, "synchronous", "NORMAL")?;
        value
    }

    /// Runs `change` and takes it back, to show what it would do.
    pub fn tentatively<T>(&self, change: impl FnOnce() -> Result<T>) -> Result<T> {
        let _rolled_back = Transaction::new_unchecked(&self.db, TransactionBehavior::Immediate)?;
        change()
    }

    /// A named value that belongs to no table.
    pub fn fact<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let json: Option<String> = self.value("SELECT value FROM facts WHERE name = ?", [name])?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    pub fn set_fact(&self, name: &str, value: &impl Serialize) -> Result<()> {
        self.execute("REPLACE INTO facts VALUES (?, ?)", (name, serde_json::to_string(value)?)).map(drop)
    }

    pub fn forget_fact(&self, name: &str) -> Result<()> {
        self.execute("DELETE FROM facts WHERE name = ?", [name]).map(drop)
    }

    pub(crate) fn execute(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.db.prepare_cached(sql)?.execute(params)?)
    }

    /// Runs an `INSERT` and returns the new row's id.
    pub(crate) fn insert(&self, sql: &str, params: impl Params) -> Result<u32> {
        Ok(self.db.prepare_cached(sql)?.insert(params)?.try_into()?)
    }

    pub(crate) fn rows<T>(
        &self,
        sql: &str,
        params: impl Params,
        read: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(self.db.prepare_cached(sql)?.query_map(params, read)?.collect::<Result<_, _>>()?)
    }

    pub(crate) fn values<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Vec<T>> {
        self.rows(sql, params, |row| row.get(0))
    }

    pub(crate) fn value<T: FromSql>(&self, sql: &str, params: impl Params) -> Result<Option<T>> {
        Ok(self.values(sql, params)?.pop())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        let small = self.folder.join(format!("{FILE}-wal")).metadata().is_ok_and(|log| log.len() < SMALL_LOG);
        let _ = self.db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, small);
    }
}

fn migrations(steps: &[&'static str]) -> Migrations<'static> {
    Migrations::new(steps.iter().map(|sql| M::up(sql)).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_migration_keeps_the_data_and_a_backup_and_older_programs_refuse_it() {
        let folder = tempfile::tempdir().unwrap();
        Store::open(folder.path()).unwrap().set_fact("kept", &7).unwrap();
        let newer = [MIGRATIONS, &["CREATE TABLE later (x)"]].concat();
        assert_eq!(Store::open_with(folder.path(), &newer).unwrap().fact("kept").unwrap(), Some(7));

        let backup = Connection::open(folder.path().join(format!("store-v{}.backup.db", MIGRATIONS.len()))).unwrap();
        let kept: String = backup.query_row("SELECT value FROM facts WHERE name = 'kept'", [], |r| r.get(0)).unwrap();
        assert_eq!(kept, "7");
        assert!(Store::open(folder.path()).err().unwrap().to_string().contains("newer nightloop"));
    }

    #[test]
    fn a_damaged_file_is_named_and_left_alone() {
        let folder = tempfile::tempdir().unwrap();
        let junk = "not a database ".repeat(100);
        std::fs::write(folder.path().join(FILE), &junk).unwrap();
        assert!(Store::open(folder.path()).err().unwrap().to_string().contains("is damaged"));
        assert_eq!(std::fs::read_to_string(folder.path().join(FILE)).unwrap(), junk);
    }
}
