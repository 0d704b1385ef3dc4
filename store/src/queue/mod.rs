//! The tasks: what they are, how they are found, and every way in which they change.

mod change;
mod filing;
mod find;
mod notes;
mod task;

pub use change::Edit;
pub use filing::{Filed, Filing};
pub use find::{Filter, Selection};
pub use notes::{Note, NoteKind};
pub use task::{Condition, Guess, Origin, Priority, Profile, Spec, Status, Task};
