//! One mechanism for all agent-written code: Landlock on Linux, `sandbox-exec` on macOS.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::environment::MODEL_AND_CLOUD;
use super::network::{self, Entrance, PrivateTmp};
use crate::project::home;
use crate::settings::{Confinement, Settings};

pub const FLAG: &str = "--confine";
/// Under this name the program confines its arguments. Claude Code can start MCP servers only through a
/// shell prefix that is one word, so it is given a link with this name.
pub const ALIAS: &str = "nightloop-confine";
/// Holds the [`Policy`], because Claude Code passes its shell prefix nothing but the command.
pub const POLICY: &str = "NIGHTLOOP_POLICY";

/// The user and group as which a server runs, if it refuses to run as root.
pub const NOBODY: u32 = 65_534;

const SECRETS: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".oci",
    ".netrc",
    ".pgpass",
    ".pypirc",
    ".git-credentials",
    ".vault-token",
    ".config/gcloud",
    ".config/gh",
    ".config/hub",
    ".config/glab-cli",
    ".config/doctl",
    ".config/git/credentials",
    ".docker/config.json",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".terraform.d/credentials.tfrc.json",
    ".claude/.credentials.json",
    ".claude.json",
];
#[cfg(target_os = "linux")]
const DEVICES: &[&str] = &["/dev/null", "/dev/zero", "/dev/full", "/dev/tty", "/dev/shm", "/dev/ptmx", "/dev/pts"];

#[derive(Debug, Serialize, Deserialize)]
pub struct Policy {
    pub enforced: bool,
    pub write: Vec<PathBuf>,
    pub hide: Vec<PathBuf>,
    /// Variables that the settings give on purpose.
    pub keep: Vec<String>,
    /// Variables that lead into the worktree, such as its path. Set any earlier, they would have an unconfined program
    /// run what an agent has put there.
    pub variables: BTreeMap<String, String>,
    /// The private network to join.
    pub network: Option<Entrance>,
    /// It needs such a network's namespaces.
    pub tmp: Option<PrivateTmp>,
    /// Without one, the TCP ports that cannot be connected to, on any machine.
    pub closed_ports: Vec<u16>,
    /// The Unix sockets that cannot be connected to.
    pub sockets: Vec<PathBuf>,
    pub drops_root: bool,
}

fn expand(path: impl AsRef<str>) -> PathBuf {
    home().join(path.as_ref().trim_start_matches("~/"))
}

/// Whether this machine can keep a command from a port without a private network.
pub fn can_close_ports() -> bool {
    #[cfg(target_os = "linux")]
    {
        use landlock::{AccessNet, CompatLevel, Compatible, Ruleset, RulesetAttr};
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessNet::ConnectTcp).is_ok()
    }
    #[cfg(not(target_os = "linux"))]
    true
}

impl Policy {
    pub fn new(settings: &Settings, own: impl IntoIterator<Item = PathBuf>) -> Self {
        let readable: Vec<PathBuf> = settings.confine.read.iter().map(expand).collect();
        let login = std::env::var_os("CLAUDE_CONFIG_DIR").map(|folder| PathBuf::from(folder).join(".credentials.json"));
        let secrets =
            SECRETS.iter().map(|secret| home().join(secret)).chain(login).filter(|secret| !readable.contains(secret));
        Self {
            enforced: settings.confine.mode != Confinement::Off,
            write: own.into_iter().chain(settings.confine.write.iter().map(expand)).collect(),
            hide: secrets.chain(settings.confine.hide.iter().map(expand)).collect(),
            keep: settings.env.keys().cloned().collect(),
            variables: BTreeMap::new(),
            network: None,
            tmp: None,
            closed_ports: Vec::new(),
            sockets: Vec::new(),
            drops_root: false,
        }
    }

    /// Hides `paths` too, less those in which the settings name something to read.
    pub fn hide_unless_allowed(&mut self, settings: &Settings, paths: &[PathBuf]) {
        let readable: Vec<PathBuf> = settings.confine.read.iter().map(expand).collect();
        let is_allowed =
            |path: &&PathBuf| readable.iter().any(|named| named.starts_with(path) || path.starts_with(named));
        self.hide.extend(paths.iter().filter(|path| !is_allowed(path)).cloned());
    }

    fn resolved(paths: &[PathBuf]) -> Vec<PathBuf> {
        paths.iter().filter_map(|path| path.canonicalize().ok()).collect()
    }

    /// The Seatbelt profile. Paths go in as JSON strings, whose escapes it shares.
    fn seatbelt(&self) -> String {
        let subpaths = |paths: &[PathBuf]| {
            Self::resolved(paths)
                .iter()
                .map(|path| format!(" (subpath {})", serde_json::json!(path.to_string_lossy())))
                .collect::<String>()
        };
        let ports = self.closed_ports.iter().map(|port| format!(" (remote tcp \"*:{port}\")"));
        let socket = |path: &PathBuf| {
            format!(" (remote unix-socket (path-literal {}))", serde_json::json!(path.to_string_lossy()))
        };
        let servers: String = ports.chain(Self::resolved(&self.sockets).iter().map(socket)).collect();
        let network = if servers.is_empty() { servers } else { format!(" (deny network-outbound{servers})") };
        format!(
            "(version 1) (allow default) (deny file-write*) (allow file-write* (subpath \"/dev\"){}) \
             (deny file-read-data (literal \"/nonexistent\"){}) (deny mach-lookup (global-name \"com.apple.SecurityServer\")){network}",
            subpaths(&self.write),
            subpaths(&self.hide),
        )
    }

    #[cfg(target_os = "linux")]
    fn restrict(&self) -> Result<()> {
        use landlock::{
            ABI, AccessFs, AccessNet, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr, RulesetCreatedAttr,
            RulesetError, path_beneath_rules,
        };

        let write = AccessFs::from_write(ABI::V3) | AccessFs::ReadFile;
        // Without the second version, a rename between folders would always fail.
        let ruleset =
            Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::Refer)?;
        let mut ruleset = ruleset.set_compatibility(CompatLevel::BestEffort).handle_access(write)?;
        let (closes_ports, closes_sockets) =
            (!self.closed_ports.is_empty(), self.network.is_none() && !self.sockets.is_empty());
        if closes_ports {
            ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
        }
        if closes_sockets {
            ruleset = ruleset.handle_access(AccessFs::ResolveUnix)?;
        }
        let writable = self.write.iter().cloned().chain(DEVICES.iter().map(PathBuf::from));
        let readable = all_but(&Self::resolved(&self.hide), "/".into());
        let mut ruleset = ruleset
            .create()?
            .add_rules(path_beneath_rules(writable, write))?
            .add_rules(path_beneath_rules(readable, AccessFs::ReadFile))?;
        if closes_ports {
            let open = (1..=u16::MAX).filter(|port| !self.closed_ports.contains(port));
            ruleset =
                ruleset.add_rules(open.map(|port| Ok::<_, RulesetError>(NetPort::new(port, AccessNet::ConnectTcp))))?;
        }
        if closes_sockets {
            let others = all_but(&Self::resolved(&self.sockets), "/".into());
            ruleset = ruleset.add_rules(path_beneath_rules(others, AccessFs::ResolveUnix))?;
        }
        ruleset.restrict_self()?;
        Ok(())
    }

    #[cfg(not(target_os = "linux"))]
    fn restrict(&self) -> Result<()> {
        anyhow::bail!("only Linux has it")
    }
}

/// Landlock can only allow, so a secret is hidden by allowing everything beside it.
#[cfg(target_os = "linux")]
fn all_but(hidden: &[PathBuf], path: PathBuf) -> Vec<PathBuf> {
    if hidden.contains(&path) || path.is_symlink() {
        return Vec::new();
    }
    if !hidden.iter().any(|secret| secret.starts_with(&path)) {
        return vec![path];
    }
    // `/home` often cannot be listed, and the way to the secret is then the only known way on.
    let on_the_way =
        hidden.iter().filter_map(|secret| Some(path.join(secret.strip_prefix(&path).ok()?.iter().next()?)));
    let listed = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let children: std::collections::BTreeSet<PathBuf> = listed.chain(on_the_way).collect();
    children.into_iter().flat_map(|child| all_but(hidden, child)).collect()
}

/// The command that runs a line of shell under the policy in its environment.
pub fn shell(line: &str) -> Vec<OsString> {
    [super::program().as_os_str(), FLAG.as_ref(), "sh".as_ref(), "-c".as_ref(), line.as_ref()].map(Into::into).into()
}

/// Becomes the command, confined. One argument is a line for the shell that Claude Code would have used.
pub fn run(arguments: &[OsString]) -> Result<i32> {
    let policy = std::env::var(POLICY).with_context(|| format!("{FLAG} is for nightloop's own use"))?;
    let mut policy: Policy = serde_json::from_str(&policy)?;
    let mut words = arguments.to_vec();
    if words.len() == 1 {
        let shells = ["CLAUDE_CODE_SHELL", "SHELL"].into_iter().filter_map(|name| std::env::var(name).ok());
        let shell = shells.into_iter().find(|shell| shell.ends_with("bash") || shell.ends_with("zsh"));
        words.splice(0..0, [shell.unwrap_or("bash".into()).into(), "-c".into()]);
    }
    if let Some(entrance) = &policy.network {
        network::join(entrance, &policy.sockets, policy.tmp.as_ref())
            .context("the worktree's network cannot be joined")?;
        policy.write.extend(policy.tmp.is_some().then(|| "/tmp".into()));
    }
    if policy.enforced && cfg!(target_os = "macos") {
        words.splice(0..0, ["/usr/bin/sandbox-exec".into(), "-p".into(), policy.seatbelt().into()]);
    } else if policy.enforced {
        policy.restrict().context("Landlock is not available")?;
    }
    let (program, rest) = words.split_first().context("there is no command")?;
    let mut command = Command::new(program);
    command.envs(&policy.variables);
    if policy.drops_root && rustix::process::geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY);
    }
    for name in MODEL_AND_CLOUD.iter().filter(|name| !policy.keep.iter().any(|kept| kept == *name)) {
        command.env_remove(name);
    }
    Err(command.args(rest).exec()).with_context(|| format!("cannot run {}", program.display()))
}
