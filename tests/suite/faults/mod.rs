//! Real processes, threads, limits and file systems. docs/durability.md says what each must survive.

mod journal;
mod kill;
mod limits;
#[cfg(feature = "sim")]
mod load;
mod process;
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
