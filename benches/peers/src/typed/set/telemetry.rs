//! Telemetry: numbers that differ little from one row of a host to the next.

use anyhow::Result;
use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::{Record, START};

const HOSTS: u64 = 4_000;
const PERIOD_MILLIS: i64 = 10_000;
const JITTER_MILLIS: i64 = 40;
/// Gauges are kept in hundredths, so that their two decimals stay exact as they wander.
const FULL_GAUGE: i32 = 10_000;
const GAUGE_STEP: i32 = 100;

const ROLES: [&str; 4] = ["web", "db", "cache", "api"];
const REGIONS: [&str; 4] = ["eu-west", "us-east", "us-west", "ap-south"];
const STATUSES: [&str; 3] = ["ok", "warn", "drain"];
const VERSIONS: [&str; 4] = ["1.8.2", "1.9.0", "1.9.1", "2.0.0"];

#[derive(Debug, PartialEq, Serialize, Deserialize)]
pub struct Reading {
    pub cpu: f64,
    pub memory: f64,
    pub disk: f64,
    pub load: f64,
    pub temperature: f64,
    pub latency: f64,
    pub bytes_sent: i64,
    pub errors: i64,
    pub status: String,
    pub version: String,
}

pub struct Host {
    gauges: [i32; 6],
    bytes_sent: i64,
    errors: i64,
    status: &'static str,
    version: &'static str,
}

impl Record for Reading {
    const SUMMED: &str = "cpu";

    type Source = Host;

    fn partitions(_: u64) -> u64 {
        HOSTS
    }

    fn source(host: u64, rng: &mut Rng) -> (String, Host) {
        let name = format!("{}-{host:04}.{}", pick(&ROLES, rng), pick(&REGIONS, rng));
        let host = Host {
            gauges: std::array::from_fn(|_| rng.i32(0..=FULL_GAUGE)),
            bytes_sent: rng.i64(0..1_000_000_000),
            errors: 0,
            status: STATUSES[0],
            version: pick(&VERSIONS, rng),
        };
        (name, host)
    }

    fn next(host: &mut Host, turn: i64, rng: &mut Rng) -> (i64, Self) {
        for gauge in &mut host.gauges {
            *gauge = (*gauge + rng.i32(-GAUGE_STEP..=GAUGE_STEP)).clamp(0, FULL_GAUGE);
        }
        host.bytes_sent += rng.i64(0..=50_000);
        host.errors += i64::from(rng.u32(..100) == 0);
        if rng.u32(..200) == 0 {
            host.status = pick(&STATUSES, rng);
        }
        if rng.u32(..1000) == 0 {
            host.version = pick(&VERSIONS, rng);
        }
        let [cpu, memory, disk, load, temperature, latency] =
            host.gauges.map(|hundredths| f64::from(hundredths) / 100.0);
        let reading = Self {
            cpu,
            memory,
            disk,
            load,
            temperature,
            latency,
            bytes_sent: host.bytes_sent,
            errors: host.errors,
            status: host.status.to_owned(),
            version: host.version.to_owned(),
        };
        (START + turn * PERIOD_MILLIS + rng.i64(0..=JITTER_MILLIS), reading)
    }

    fn summand(&self) -> f64 {
        self.cpu
    }

    fn summand_in(value: &[u8]) -> Result<f64> {
        Ok(postcard::take_from_bytes(value)?.0)
    }

    fn mark(&self) -> u64 {
        self.cpu.to_bits() ^ self.bytes_sent as u64 ^ self.status.len() as u64
    }
}

fn pick(labels: &[&'static str], rng: &mut Rng) -> &'static str {
    labels[rng.usize(..labels.len())]
}
