//! What each worktree is connected to, and how commands are kept from the user's servers on this machine.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use recipe::Recipe;
use tokio::task::JoinHandle;

use crate::git::Worktree;
use crate::process::confine;
use crate::process::network::{Entrance, Exit, Network};
use crate::settings::{Confinement, NetworkMode};
use crate::work::{Use, Workshop};

#[derive(Default)]
pub struct Networks {
    /// By the worktree's number.
    pub places: RefCell<BTreeMap<u32, Place>>,
    /// The port on which agents reach the run.
    pub desk_port: Cell<Option<u16>>,
    /// While this is set, commands reach no other machine.
    pub is_cut_off: Rc<Cell<bool>>,
    /// The kinds of server that did not start in the preflight, each with the reason.
    pub broken_services: RefCell<BTreeMap<&'static str, String>>,
    /// Held for reading by gates that run side by side, and for writing by one that needs a port to itself.
    pub gate_turns: tokio::sync::RwLock<()>,
    /// Held while the data that servers start from is made.
    pub creating_data: tokio::sync::Mutex<()>,
    can_be_private: OnceCell<bool>,
}

/// What commands in one worktree are connected to.
#[derive(Default)]
pub struct Place {
    network: Option<(Vec<Exit>, Network)>,
    /// For each server, the port on which tests expect it and the one that it has on this machine's own network.
    pub relocated: BTreeMap<u16, u16>,
    /// The variables that lead to the servers.
    pub variables: BTreeMap<String, String>,
    /// The folders in which the set-up runs, and which may therefore have a virtualenv.
    pub folders: BTreeSet<String>,
    /// The servers' own folders.
    pub data: Vec<PathBuf>,
    pub servers: Vec<JoinHandle<()>>,
}

impl Workshop {
    /// Whether commands are kept from the user's servers.
    pub fn guards_ports(&self) -> bool {
        self.settings.confine.mode != Confinement::Off && !self.settings.confine.allow_database
    }

    /// Whether each worktree has a network of its own. Many machines forbid that, and the only way to know is to try.
    pub fn has_private_networks(&self) -> bool {
        let is_wanted = self.guards_ports() && self.settings.confine.network == NetworkMode::Private;
        is_wanted && *self.networks.can_be_private.get_or_init(|| Network::open(&[], Rc::default()).is_ok())
    }

    pub fn refuse_unguarded_databases(&self, recipe: &Recipe) -> Result<()> {
        let is_guarded = self.has_private_networks() || (self.guards_ports() && confine::can_close_ports());
        if is_guarded || self.settings.confine.allow_database {
            Ok(())
        } else {
            self.reach.refuse_databases(&recipe.services)
        }
    }

    /// The private network of `worktree`, made if need be. `None` where commands share the user's.
    pub(crate) fn entrance(&self, worktree: &Worktree, purpose: Use) -> Result<Option<Entrance>> {
        if !self.has_private_networks() {
            return Ok(None);
        }
        let mut places = self.networks.places.borrow_mut();
        let place = places.entry(worktree.number).or_default();
        let desk = self.networks.desk_port.get().filter(|_| purpose == Use::Agent).map(|port| (port, port));
        let mut exits: Vec<Exit> =
            place.relocated.clone().into_iter().chain(desk).map(|(from, to)| Exit::Local(from, to)).collect();
        let taken: Vec<u16> = exits.iter().map(|exit| exit.port()).collect();
        exits.extend(self.reach.exits.iter().filter(|exit| !taken.contains(&exit.port())));
        if place.network.as_ref().is_none_or(|(old, _)| *old != exits) {
            place.network = Some((exits.clone(), Network::open(&exits, self.networks.is_cut_off.clone())?));
        }
        Ok(place.network.as_ref().map(|(_, network)| network.entrance()))
    }
}
