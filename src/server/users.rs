//! Who may connect.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;
use std::sync::OnceLock;

use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use argon2::{Algorithm, Argon2, Params};
use parking_lot::Mutex;

use crate::error::{Error, ErrorKind, Result};

const MAX_NAME_BYTES: usize = 256;
const MAX_PASSWORD_BYTES: usize = 1024;

/// Names, each with the Argon2id hash of a password. Every user may do everything.
///
/// As text it is a line of `name:hash` for each. Blank lines and those that start with `#` are passed
/// over.
///
/// ```
/// let mut users = widerow::server::Users::default();
/// users.set("ada", "correct horse")?;
///
/// let stored = users.to_string();
/// assert!(stored.starts_with("ada:$argon2id$"));
/// let users: widerow::server::Users = stored.parse()?;
/// # Ok::<(), widerow::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Users(BTreeMap<String, PasswordHash>);

fn check_name(name: &str) -> Result<()> {
    let is_plain = !name.contains(|c: char| c == ':' || c.is_control() || c.is_whitespace());
    match is_plain && !name.starts_with('#') && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        true => Ok(()),
        false => Err(Error::invalid(format_args!(
            "a user's name has 1 to {MAX_NAME_BYTES} bytes, no space or colon, and no # at its start"
        ))),
    }
}

impl Users {
    /// Adds a user, or changes the password of one.
    ///
    /// # Errors
    ///
    /// [`InvalidInput`](ErrorKind::InvalidInput) unless the name has 1 to 256 bytes, no space or colon
    /// and no `#` at its start, and the password 1 to 1,024 bytes and no NUL.
    pub fn set(&mut self, name: &str, password: &str) -> Result<()> {
        check_name(name)?;
        if !(1..=MAX_PASSWORD_BYTES).contains(&password.len()) || password.contains('\0') {
            let rule = format_args!("a password has 1 to {MAX_PASSWORD_BYTES} bytes, and no NUL");
            return Err(Error::invalid(rule));
        }
        let hash = Argon2::default().hash_password(password.as_bytes()).map_err(|cause| {
            Error::new(ErrorKind::Internal, format_args!("cannot hash the password: {cause}"))
        })?;
        self.0.insert(name.to_owned(), hash);
        Ok(())
    }

    /// Removes a user, and returns whether there was one.
    pub fn remove(&mut self, name: &str) -> bool {
        self.0.remove(name).is_some()
    }

    /// An error never repeats the line, which may hold a password by mistake.
    fn add_line(&mut self, line: &str) -> Result<()> {
        let is_argon = |hash: &PasswordHash| {
            Algorithm::try_from(hash.algorithm.as_str()).is_ok()
                && Params::try_from(hash).is_ok()
                && hash.hash.is_some()
        };
        let parts = line.split_once(':').and_then(|(name, hash)| {
            Some((name.trim(), PasswordHash::new(hash.trim()).ok().filter(is_argon)?))
        });
        let (name, hash) = parts.ok_or_else(|| {
            Error::invalid("expected a name, a colon and an Argon2 hash, as `widerow user` writes")
        })?;
        check_name(name)?;
        match self.0.insert(name.to_owned(), hash) {
            Some(_) => Err(Error::invalid(format_args!("{name} is there twice"))),
            None => Ok(()),
        }
    }
}

impl FromStr for Users {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut users = Self::default();
        for (number, line) in (1..).zip(text.lines().map(str::trim)) {
            if !line.is_empty() && !line.starts_with('#') {
                users
                    .add_line(line)
                    .map_err(|error| error.within(format_args!("line {number}")))?;
            }
        }
        Ok(users)
    }
}

impl fmt::Display for Users {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, hash)| writeln!(f, "{name}:{hash}"))
    }
}

impl fmt::Debug for Users {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.0.keys()).finish()
    }
}

/// Checks logins.
pub(super) struct Authenticator {
    /// Each user's slow hash, and a quick one that is kept in memory once the password has been seen.
    /// A pool of connections then pays for the slow one once.
    users: BTreeMap<String, (PasswordHash, OnceLock<PasswordHash>)>,
    /// A slow hash takes 19 MiB and a core, so there is one at a time.
    hashing: Mutex<()>,
}

impl Authenticator {
    pub fn new(Users(users): Users) -> Result<Self> {
        if users.is_empty() {
            return Err(Error::invalid("there are no users, so nobody could connect"));
        }
        let users = users.into_iter().map(|(name, hash)| (name, (hash, OnceLock::new())));
        Ok(Self { users: users.collect(), hashing: Mutex::default() })
    }

    /// The user whom a SASL PLAIN token proves the client to be.
    pub fn admit(&self, token: &[u8]) -> Option<&str> {
        let [_, name, password] = token.split(|&byte| byte == 0).collect::<Vec<_>>()[..] else {
            return None;
        };
        let known = str::from_utf8(name).ok().and_then(|name| self.users.get_key_value(name));
        // An unknown name takes as long as a wrong password.
        let (name, (slow, quick)) = known.or(self.users.first_key_value())?;
        let fits = |hash: &PasswordHash| {
            Argon2::default().verify_password(password, hash).is_ok() && known.is_some()
        };
        if quick.get().is_some_and(fits) {
            return Some(name);
        }
        let _turn = self.hashing.lock();
        // Another connection may have made the quick hash meanwhile.
        if !(quick.get().is_some_and(fits) || fits(slow)) {
            return None;
        }
        let least = Params::new(Params::MIN_M_COST, Params::MIN_T_COST, Params::MIN_P_COST, None);
        if let Some(hash) =
            least.ok().and_then(|least| Argon2::from(least).hash_password(password).ok())
        {
            quick.get_or_init(|| hash);
        }
        Some(name)
    }
}
