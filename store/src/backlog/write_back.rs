//! Ticks finished tasks in the user's own copy of a backlog, changing no other byte.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::Backlog;
use super::item::{State, Tick};
use crate::queue::{Status, Task};
use crate::{Store, TaskId, text};

impl Store {
    /// Ticks the items of a backlog, as it stands now, whose tasks are done and `wanted`.
    pub fn write_back(&self, mut backlog: Backlog, wanted: impl Fn(&Task) -> Result<bool>) -> Result<Vec<TaskId>> {
        let mut edits: BTreeMap<PathBuf, Vec<(Range<usize>, &str)>> = BTreeMap::new();
        let mut ticked = Vec::new();
        for (task, item) in self.tasks_of_items(&mut backlog)?.into_iter().zip(backlog.items) {
            let (Some(task), Some(tick)) = (task, item.tick) else { continue };
            if task.status != Status::Done
                || item.state == State::Done
                || !task.spec.covers(&item.spec)
                || !wanted(&task)?
            {
                continue;
            }
            match tick {
                Tick::Replace { file, range, with } => edits.entry(file).or_default().push((range, with)),
                Tick::Rename { from, to } => std::fs::rename(from, to)?,
            }
            ticked.push(task.id);
        }
        edits.into_iter().try_for_each(|(file, edits)| rewrite(&file, edits))?;
        ticked.iter().try_for_each(|id| self.expect_tick(*id))?;
        Ok(ticked)
    }
}

fn rewrite(file: &Path, mut edits: Vec<(Range<usize>, &str)>) -> Result<()> {
    let bytes = std::fs::read(file)?;
    let mut content = text::decode(&bytes, file.display())?;
    edits.sort_by_key(|(range, _)| std::cmp::Reverse(range.start));
    for (range, with) in edits {
        content.replace_range(range, with);
    }
    // encoding_rs does not write UTF-16.
    let (encoding, mark) = encoding_rs::Encoding::for_bom(&bytes).unwrap_or((encoding_rs::UTF_8, 0));
    let mut new = bytes[..mark].to_vec();
    match encoding.name() {
        "UTF-16LE" => new.extend(content.encode_utf16().flat_map(u16::to_le_bytes)),
        "UTF-16BE" => new.extend(content.encode_utf16().flat_map(u16::to_be_bytes)),
        _ => new.extend(content.bytes()),
    }
    // Replaced in one step, so that a full disk cannot cost the user their uncommitted edits.
    let mut draft = tempfile::NamedTempFile::new_in(file.parent().unwrap_or(Path::new(".")))?;
    draft.write_all(&new)?;
    draft.as_file().set_permissions(file.metadata()?.permissions())?;
    draft.persist(file)?;
    Ok(())
}
