//! How far each unfinished task has come. The scheduler owns the shape; the store only keeps it.

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};

use crate::{Store, TaskId};

impl Store {
    pub fn progress<T: DeserializeOwned>(&self, task: TaskId) -> Result<Option<T>> {
        let json: Option<String> = self.value("SELECT progress FROM progress WHERE task = ?", [task])?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    pub fn all_progress<T: DeserializeOwned>(&self) -> Result<Vec<(TaskId, T)>> {
        let rows: Vec<(TaskId, String)> = self.rows("SELECT task, progress FROM progress", [], |row| row.try_into())?;
        rows.into_iter().map(|(task, json)| Ok((task, serde_json::from_str(&json)?))).collect()
    }

    pub fn save_progress(&self, task: TaskId, progress: &impl Serialize) -> Result<()> {
        let sql = "REPLACE INTO progress SELECT id, ?2 FROM tasks WHERE id = ?1";
        self.execute(sql, (task, serde_json::to_string(progress)?)).map(drop)
    }

    pub fn forget_progress(&self, task: TaskId) -> Result<()> {
        self.execute("DELETE FROM progress WHERE task = ?", [task]).map(drop)
    }
}
