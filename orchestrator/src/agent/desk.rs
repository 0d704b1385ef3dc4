//! How night agents reach the store: through the run, over loopback, with a pass that is limited to their
//! role and ends with their job. Confined commands cannot open the store itself for writing.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io::{Read, Write};
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use prompts::{FollowUp, Role};
use serde::{Deserialize, Serialize};
use store::knowledge::{Author, Cue, Moment, Ruling};
use store::queue::{Filed, Filing, Spec};
use store::{RunId, TaskId};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::Project;
use crate::git::Worktree;

/// Holds `token@host:port` in a night agent's environment.
pub const ADDRESS: &str = "NIGHTLOOP_DESK";
const MOST_BYTES: u64 = 64 << 10;
const PATIENCE: Duration = Duration::from_secs(5);
/// Decisions and tasks from one invocation.
const MOST_WRITES: u32 = 20;

#[derive(Debug, Serialize, Deserialize)]
pub enum Ask {
    /// With the file's path as the agent gave it.
    Context(Cue),
    Search(String),
    Decide(Ruling),
    File(FollowUp),
}

/// The agent's side.
pub fn ask(address: &str, ask: &Ask) -> Result<String> {
    let (token, socket) = address.split_once('@').context("the run's address is malformed")?;
    let mut stream = std::net::TcpStream::connect(socket).context("the run has ended")?;
    stream.set_read_timeout(Some(PATIENCE))?;
    stream.write_all(&serde_json::to_vec(&(token, ask))?)?;
    stream.shutdown(std::net::Shutdown::Write)?;
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply)?;
    serde_json::from_slice::<Result<String, String>>(&reply)?.map_err(|error| anyhow!(error))
}

struct Holder {
    role: Role,
    task: Option<TaskId>,
    run: Option<RunId>,
    worktree: PathBuf,
    session: Option<String>,
    writes: u32,
}

pub(crate) struct Desk {
    project: Rc<Project>,
    socket: SocketAddr,
    holders: RefCell<HashMap<String, Holder>>,
}

pub(crate) struct Pass<'a> {
    desk: &'a Desk,
    token: String,
}

impl Pass<'_> {
    pub fn address(&self) -> String {
        format!("{}@{}", self.token, self.desk.socket)
    }
}

impl Drop for Pass<'_> {
    fn drop(&mut self) {
        self.desk.holders.borrow_mut().remove(&self.token);
    }
}

impl Desk {
    pub fn port(&self) -> u16 {
        self.socket.port()
    }

    pub async fn open(project: Rc<Project>) -> Result<Rc<Self>> {
        let listener = TcpListener::bind("127.0.0.1:0").await.context("cannot listen on loopback")?;
        let desk = Rc::new(Self { project, socket: listener.local_addr()?, holders: RefCell::default() });
        let serving = Rc::downgrade(&desk);
        tokio::task::spawn_local(async move {
            while let (Ok((stream, _)), Some(desk)) = (listener.accept().await, serving.upgrade()) {
                tokio::task::spawn_local(tokio::time::timeout(PATIENCE, async move { desk.serve(stream).await }));
            }
        });
        Ok(desk)
    }

    pub fn admit(&self, role: Role, task: Option<TaskId>, run: Option<RunId>, worktree: &Worktree) -> Pass<'_> {
        let token = uuid::Uuid::new_v4().simple().to_string();
        let holder = Holder { role, task, run, worktree: worktree.path.clone(), session: None, writes: 0 };
        self.holders.borrow_mut().insert(token.clone(), holder);
        Pass { desk: self, token }
    }

    async fn serve(&self, mut stream: TcpStream) -> Result<()> {
        let mut request = Vec::new();
        (&mut stream).take(MOST_BYTES).read_to_end(&mut request).await?;
        let reply = self.answer(&request).map_err(|error| format!("{error:#}"));
        Ok(stream.write_all(&serde_json::to_vec(&reply)?).await?)
    }

    fn answer(&self, request: &[u8]) -> Result<String> {
        let (token, ask): (String, Ask) =
            serde_json::from_slice(request).context("the request is malformed, or over 64 KB")?;
        let (store, mut holders) = (&self.project.store, self.holders.borrow_mut());
        let holder = holders.get_mut(&token).context("this agent's job has ended")?;
        if matches!(ask, Ask::Decide(_) | Ask::File(_)) {
            holder.writes += 1;
            if holder.role != Role::Developer || holder.writes > MOST_WRITES {
                bail!("this agent may not record any more; put it in the report");
            }
        }
        match ask {
            Ask::Context(mut cue) => {
                if let Moment::Tool { file, .. } = &mut cue.moment {
                    *file = file.take().and_then(|file| {
                        Some(Path::new(&file).strip_prefix(&holder.worktree).ok()?.to_string_lossy().into())
                    });
                }
                holder.session = Some(cue.session.clone());
                store.context_for(&cue, None)
            }
            Ask::Search(query) => store.search(&query),
            Ask::Decide(ruling) => {
                let conversation =
                    holder.session.as_ref().map(|session| store.join_conversation(session)).transpose()?;
                Ok(format!("Recorded as {}.", store.decide(&ruling, Author { task: holder.task, conversation })?))
            }
            Ask::File(FollowUp { title, detail }) => {
                let spec = Spec { notes: detail, ..Spec::titled(title) };
                Ok(
                    match store.file_task(Filing::FollowUp, holder.run.context("no run is live")?, holder.task, spec)? {
                        Filed::New(id) => format!("Filed as {id}, for a later run."),
                        Filed::Merged(id) => format!("{id} already asks for that."),
                        Filed::Capped => "This task has filed all that it may.".into(),
                    },
                )
            }
        }
    }
}
