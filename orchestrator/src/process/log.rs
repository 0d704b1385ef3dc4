//! Logs of bounded size: the start is written as it comes, and the end is added when the job is over.

use std::collections::VecDeque;
use std::fs::File;
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

use anyhow::Result;

const HEAD_BYTES: usize = 1 << 20;
const TAIL_BYTES: usize = 128 << 10;
const MOST_BYTES: u64 = 500 << 20;
const KEPT: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Log {
    file: File,
    written: usize,
    tail: VecDeque<u8>,
}

impl Log {
    pub fn create(path: &Path) -> Result<Self> {
        std::fs::create_dir_all(path.parent().unwrap_or(path))?;
        Ok(Self { file: File::create(path)?, written: 0, tail: VecDeque::new() })
    }

    /// A log that cannot be written is no reason to stop the work.
    pub fn write(&mut self, text: &str) {
        self.written += text.len();
        if self.written <= HEAD_BYTES {
            let _ = self.file.write_all(text.as_bytes());
        } else {
            self.tail.extend(text.bytes());
            self.tail.drain(..self.tail.len().saturating_sub(TAIL_BYTES));
        }
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        if !self.tail.is_empty() {
            let _ = write!(
                self.file,
                "\n[… cut; the end follows …]\n{}",
                String::from_utf8_lossy(self.tail.make_contiguous())
            );
        }
    }
}

/// Removes the logs that are older than a month, and the oldest beyond 500 MB. Returns how many.
pub fn prune_logs(state: &Path) -> usize {
    let entries = state.join("logs").read_dir().into_iter().flatten().flatten();
    let mut logs: Vec<_> = entries.filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
    logs.sort_by_key(|(about, _)| std::cmp::Reverse(about.modified().ok()));
    let mut total = 0;
    logs.retain(|(about, _)| {
        total += about.len().max(4096);
        total > MOST_BYTES || about.modified().is_ok_and(|time| time + KEPT < SystemTime::now())
    });
    logs.iter().filter(|(_, path)| std::fs::remove_file(path).is_ok()).count()
}
