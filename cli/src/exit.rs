//! The exit statuses, by which a script tells damage from a command that could not run.

use std::fmt;
use std::process::ExitCode;

use widerow::ErrorKind;

const COULD_NOT_RUN: u8 = 1;
const DAMAGED: u8 = 3;
const DATA_LOST: u8 = 4;

/// What a command has found, though it has run to its end.
#[derive(Debug)]
pub enum Finding {
    Damage(String),
    Loss(String),
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Damage(message) | Self::Loss(message)) = self;
        f.write_str(message)
    }
}

impl std::error::Error for Finding {}

pub fn status_of(error: &anyhow::Error) -> ExitCode {
    ExitCode::from(match (error.downcast_ref(), error.downcast_ref().map(widerow::Error::kind)) {
        (Some(Finding::Loss(_)), _) => DATA_LOST,
        (Some(Finding::Damage(_)), _) | (_, Some(ErrorKind::Corruption)) => DAMAGED,
        _ => COULD_NOT_RUN,
    })
}
