//! `widerow serve`: the database, for Cassandra's drivers and cqlsh.

mod scrape;
mod simulate;

use std::fs::Permissions;
use std::net::{SocketAddr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tracing::level_filters::LevelFilter;
use widerow::server::Settings;
use widerow::{Durability, ErrorKind, Options};

use crate::{amounts, database, encoding, terminal, user};

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("database").required(true))]
pub struct Arguments {
    /// The database's directory
    #[arg(group = "database")]
    dir: Option<PathBuf>,
    /// Serve an empty database that vanishes on exit
    #[arg(long, group = "database")]
    temp: bool,
    /// Serve an empty database on a simulated disk, whose power fails at SIGUSR1. It then recovers
    #[arg(long, group = "database", conflicts_with = "metrics")]
    simulate: bool,
    /// Port 0 takes a free one. The first line of output names the address
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:9042")]
    listen: String,
    /// Acknowledge a write only once it would survive a power cut
    #[arg(long)]
    sync: bool,
    /// The memory for memtables and caches, such as 1GiB [default: 256MiB, or 4MiB with --simulate]
    #[arg(long, value_name = "SIZE", value_parser = amounts::size)]
    memory: Option<u64>,
    /// The data center that the node says it is in [default: datacenter1]
    #[arg(long, value_name = "NAME")]
    data_center: Option<String>,
    /// Serve the statistics to Prometheus, at /metrics. It asks for no password
    #[arg(long, value_name = "HOST:PORT")]
    metrics: Option<String>,
    /// What goes to standard error: off, error, warn, info or debug
    #[arg(long, value_name = "LEVEL", default_value = "info")]
    pub log: LevelFilter,
    #[command(flatten, next_help_heading = "With --simulate")]
    simulation: simulate::Simulation,
    #[command(flatten, next_help_heading = "Access")]
    access: Access,
    #[command(flatten, next_help_heading = "Limits")]
    limits: Limits,
}

#[derive(clap::Args)]
struct Access {
    /// Clients log in as a user of this file, which `widerow user` writes
    #[arg(long, value_name = "FILE")]
    users: Option<PathBuf>,
    /// Allow an address beyond loopback that has no password
    #[arg(long)]
    open_to_anyone: bool,
    /// Allow --users beyond loopback without TLS
    #[arg(long, requires = "users")]
    passwords_in_the_clear: bool,
    /// Clients use TLS, and are shown this PEM certificate or chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_certificate: Option<PathBuf>,
    /// The certificate's private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_certificate")]
    tls_key: Option<PathBuf>,
}

#[derive(clap::Args)]
struct Limits {
    /// The clients that may be connected at once [default: 1024]
    #[arg(long, value_name = "N")]
    max_connections: Option<usize>,
    /// The largest request [default: 16MiB]
    #[arg(long, value_name = "SIZE", value_parser = amounts::size)]
    max_request: Option<u64>,
    /// What all connections together may hold of large requests and unread answers [default: 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = amounts::size)]
    max_buffered: Option<u64>,
    /// The scans, aggregates and schema changes that a connection may have waiting [default: 4096]
    #[arg(long, value_name = "N")]
    max_in_flight: Option<usize>,
    /// Close a connection that asks or reads nothing for so long [default: 10m]
    #[arg(long, value_name = "TIME", value_parser = amounts::time)]
    idle_timeout: Option<Duration>,
}

impl Arguments {
    fn settings(&self) -> Result<Settings> {
        let Self { access, limits, .. } = self;
        let mut settings = Settings::new()
            .open_to_anyone(access.open_to_anyone)
            .passwords_in_the_clear(access.passwords_in_the_clear);
        if let Some(file) = &access.users {
            settings = settings.users(user::read(file)?);
        }
        if let (Some(chain), Some(key)) = (&access.tls_certificate, &access.tls_key) {
            settings = (settings.tls(&encoding::read_file(chain)?, &encoding::read_file(key)?))
                .with_context(|| format!("{} and {}", chain.display(), key.display()))?;
        }
        if let Some(name) = &self.data_center {
            settings = settings.data_center(name);
        }
        if let Some(count) = limits.max_connections {
            settings = settings.max_connections(count);
        }
        if let Some(bytes) = limits.max_request {
            settings = settings.max_request_bytes(bytes.try_into()?);
        }
        if let Some(bytes) = limits.max_buffered {
            settings = settings.max_buffered_bytes(bytes.try_into()?);
        }
        if let Some(count) = limits.max_in_flight {
            settings = settings.max_in_flight(count);
        }
        if let Some(time) = limits.idle_timeout {
            settings = settings.idle_timeout(time);
        }
        Ok(settings)
    }

    /// The page names every table, and has no password even if the server has.
    fn metrics_socket(&self) -> Result<Option<TcpListener>> {
        let Some(address) = &self.metrics else { return Ok(None) };
        let without_users = Settings::new().open_to_anyone(self.access.open_to_anyone);
        let socket = TcpListener::bind(&*resolve(&without_users, address, "--open-to-anyone")?);
        socket.map(Some).with_context(|| format!("cannot listen on {address}"))
    }

    fn options(&self) -> Result<Options> {
        let durability = if self.sync { Durability::Sync } else { Durability::Process };
        let options = database::options().durability(durability);
        Ok(match self.memory.or(self.simulate.then_some(simulate::MEMORY_BUDGET)) {
            Some(bytes) => options.memory_budget(bytes.try_into()?),
            None => options,
        })
    }
}

pub fn run(arguments: &Arguments) -> Result<()> {
    let settings = arguments.settings()?;
    let remedy = match arguments.access.users {
        Some(_) => "--tls-certificate FILE and --tls-key FILE, or --passwords-in-the-clear",
        None => "--users FILE, or --open-to-anyone",
    };
    let addresses = resolve(&settings, &arguments.listen, remedy)?;
    let metrics = arguments.metrics_socket().context("--metrics")?;
    allow_many_files();
    if arguments.simulate {
        return arguments.simulation.serve(&arguments.options()?, &settings, addresses);
    }
    // A hang-up is left to `nohup`, unless there is a directory to remove.
    let stops = [SIGINT, SIGTERM].into_iter().chain(arguments.temp.then_some(SIGHUP));
    let signals = Signals::new(stops)?;

    let temporary;
    let dir = match &arguments.dir {
        Some(dir) => dir.as_path(),
        None => {
            // Other users share the directory of temporary files.
            let private = Permissions::from_mode(0o700);
            temporary =
                tempfile::Builder::new().prefix("widerow-").permissions(private).tempdir()?;
            temporary.path()
        }
    };
    let to_remove = arguments.temp.then(|| dir.to_owned());
    database::close_after(arguments.options()?.open(dir)?, |db| {
        let server = settings.serve(db, addresses.as_slice())?;
        terminal::print(format_args!("listening on {}", server.address()))?;
        if let Some(socket) = metrics {
            terminal::print(format_args!("metrics at http://{}/metrics", socket.local_addr()?))?;
            scrape::start(socket, db)?;
        }
        await_signal(signals, to_remove)?;
        server.stop();
        Ok(())
    })?;
    tracing::info!("closed the database");
    Ok(())
}

/// `remedy` names the options that would allow an address beyond loopback.
fn resolve(settings: &Settings, address: &str, remedy: &str) -> Result<Vec<SocketAddr>> {
    settings.resolve(address).map_err(|error| match error.kind() {
        ErrorKind::Unauthorized => anyhow!("{error}: give {remedy}"),
        _ => error.into(),
    })
}

/// Returns at the first. A second ends the program at once, which loses nothing that was acknowledged.
fn await_signal(mut signals: Signals, to_remove: Option<PathBuf>) -> Result<()> {
    signals.forever().next();
    std::thread::Builder::new().spawn(move || {
        let second = signals.forever().next();
        // Nothing more can be done if either fails.
        let _ = to_remove.map(std::fs::remove_dir_all);
        let _ = second.map(signal_hook::low_level::emulate_default_handler);
    })?;
    Ok(())
}

/// The usual soft limit of 1,024 is kept low only for programs that call `select`.
fn allow_many_files() {
    let Rlimit { maximum, .. } = getrlimit(Resource::Nofile);
    // If this is refused, the server takes fewer connections and says so.
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}
