//! Requests from other processes to the live run, and its replies.

use anyhow::Result;
use serde::{Serialize, de::DeserializeOwned};

use crate::Store;

impl Store {
    pub fn send_request(&self, request: &impl Serialize) -> Result<u32> {
        self.insert("INSERT INTO requests (request) VALUES (?)", [serde_json::to_string(request)?])
    }

    /// The requests after number `seen`, in order.
    pub fn requests<T: DeserializeOwned>(&self, seen: u32) -> Result<Vec<(u32, T)>> {
        let sql = "SELECT id, request FROM requests WHERE id > ? AND reply IS NULL ORDER BY id";
        let rows: Vec<(u32, String)> = self.rows(sql, [seen], |row| row.try_into())?;
        rows.into_iter().map(|(id, json)| Ok((id, serde_json::from_str(&json)?))).collect()
    }

    pub fn has_request(&self, request: u32) -> Result<bool> {
        Ok(self.value::<u32>("SELECT 1 FROM requests WHERE id = ?", [request])?.is_some())
    }

    pub fn reply(&self, request: u32, reply: &Result<String, String>) -> Result<()> {
        self.execute("UPDATE requests SET reply = ? WHERE id = ?", (serde_json::to_string(reply)?, request)).map(drop)
    }

    pub fn reply_to(&self, request: u32) -> Result<Option<Result<String, String>>> {
        let json: Option<String> =
            self.value("SELECT reply FROM requests WHERE id = ? AND reply IS NOT NULL", [request])?;
        Ok(json.map(|json| serde_json::from_str(&json)).transpose()?)
    }

    /// Drops what was meant for a run that has gone.
    pub fn clear_requests(&self) -> Result<()> {
        self.execute("DELETE FROM requests", []).map(drop)
    }
}
