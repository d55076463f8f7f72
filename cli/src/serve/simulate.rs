//! `widerow serve --simulate`: a database on the simulated disk, whose power fails on request or at random.

use std::net::SocketAddr;
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::time::Duration;

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM, SIGUSR1};
use signal_hook::iterator::Signals;
use widerow::Options;
use widerow::server::Settings;
use widerow::sim::Machine;

use crate::{amounts, terminal};

/// With so little, a test's few thousand writes bring flushes and compactions for the crashes to strike.
pub const MEMORY_BUDGET: u64 = 4 << 20;

#[derive(clap::Args)]
pub struct Simulation {
    /// Decides what each power cut tears, and when it comes [default: a new one each time]
    #[arg(long, value_name = "S", conflicts_with_all = ["dir", "temp"])]
    seed: Option<u64>,
    /// Cut the power at random, on average after so long, such as 2s
    #[arg(long, value_name = "TIME", conflicts_with_all = ["dir", "temp"], value_parser = amounts::time)]
    crash_every: Option<Duration>,
}

impl Simulation {
    /// Returns at SIGINT or SIGTERM. The disk is in memory, so nothing is left of it.
    pub fn serve(
        &self,
        options: &Options,
        settings: &Settings,
        mut addresses: Vec<SocketAddr>,
    ) -> Result<()> {
        let mut signals = Signals::new([SIGINT, SIGTERM, SIGUSR1])?;
        let (sender, signalled) = channel();
        std::thread::Builder::new()
            .spawn(move || signals.forever().try_for_each(|signal| sender.send(signal)))?;
        let seed = self.seed.unwrap_or_else(|| fastrand::u64(..));
        let machine = Machine::new(seed);
        let mut rng = fastrand::Rng::with_seed(seed);
        tracing::info!(seed, "the disk is simulated, and SIGUSR1 cuts its power");
        loop {
            let db = machine.open_with_threads(options.clone())?;
            let server = settings.clone().serve(&db, addresses.as_slice())?;
            addresses = vec![server.address()];
            let line = terminal::print(format_args!("listening on {}", server.address()));
            // A script may read the first line and then close the pipe.
            if machine.crashes() == 0 {
                line?;
            }
            let uptime =
                self.crash_every.map_or(Duration::MAX, |mean| mean.mul_f64(0.5 + rng.f64()));
            match signalled.recv_timeout(uptime) {
                Ok(SIGUSR1) | Err(RecvTimeoutError::Timeout) => {
                    tracing::info!(crashes = machine.crashes() + 1, "the power fails");
                    // A process that has lost its power could not report that its disk fails.
                    terminal::without_log(|| {
                        machine.cut_power_under(server);
                        drop(db);
                    });
                }
                _ => return Ok(()),
            }
        }
    }
}
