//! Faults of real processes, threads, limits and file systems, and of the simulated disk in one exact
//! call. docs/durability.md says what must survive each.

mod journal;
mod kill;
mod limits;
#[cfg(feature = "sim")]
mod load;
pub mod process;
#[cfg(feature = "sim")]
mod simulated;
mod stress;

#[cfg(target_os = "linux")]
mod full_disk;
#[cfg(target_os = "linux")]
mod injected;
#[cfg(target_os = "linux")]
mod mount;
#[cfg(target_os = "linux")]
mod power_cut;
