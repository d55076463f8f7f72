//! Types, and a few values of each: so few that writes meet and queries find them.

use std::fmt;

use fastrand::Rng;

use super::Draw;

pub const USER_TYPE: &str = "CREATE TYPE pair (a int, b text)";

#[rustfmt::skip]
const NATIVES: [(&str, &[&str]); 20] = [
    ("int", &["0", "1", "-1", "7", "2147483647"]),
    ("text", &["'a'", "'b'", "'ab'", "'é''s'", "''"]),
    ("bigint", &["0", "2", "-3", "4294967296", "-9223372036854775808"]),
    ("smallint", &["0", "3", "-2", "32767"]),
    ("tinyint", &["0", "1", "-128", "127"]),
    ("varint", &["0", "5", "-129", "340282366920938463463374607431768211457"]),
    ("float", &["0.0", "1.5", "-2.25", "1e10", "0.1"]),
    ("double", &["0.0", "2.5", "-0.0", "1e-7", "NaN", "-Infinity"]),
    ("decimal", &["0", "1.5", "-0.001", "12345678901234567890.5"]),
    ("ascii", &["'A'", "'a b'", "'z'"]),
    ("blob", &["0x00", "0xff", "0x0000", "0x00ff01", "0x"]),
    ("boolean", &["true", "false"]),
    ("date", &["'2024-02-29'", "'1969-12-31'", "'2024-03-01'"]),
    ("time", &["'00:00:00'", "'12:30:00.5'", "'23:59:59.999999999'"]),
    ("timestamp", &["'2024-02-29 10:15:00+0000'", "'2024-02-29T10:45:00.123Z'", "1709254800000", "86400000"]),
    ("uuid", &[
        "00000000-0000-4000-8000-000000000001", "ffffffff-0000-4000-8000-000000000000",
        "50554d6e-29bb-11e5-b345-feff819cdc9f", "00000000-29bc-11e5-0345-feff819cdc9f",
    ]),
    ("timeuuid", &[
        "50554d6e-29bb-11e5-b345-feff819cdc9f", "00000000-29bc-11e5-8000-000000000000",
        "50554d6e-29bb-11e5-b345-7eff819cdc9f",
    ]),
    ("inet", &["'127.0.0.1'", "'10.0.0.200'", "'::1'", "'2001:db8::ff'"]),
    ("vector<float, 2>", &["[1.0, 0.5]", "[-1.0, 2.0]", "[0.25, 3.0]"]),
    ("duration", &["1h", "-2d", "1mo3d", "90s"]),
];
const NUMBERS: [&str; 8] =
    ["int", "bigint", "smallint", "tinyint", "varint", "float", "double", "decimal"];

#[derive(Clone, PartialEq)]
pub enum Kind {
    Native(&'static str),
    List(Box<Kind>),
    Set(Box<Kind>),
    Map(Box<Kind>, Box<Kind>),
    Tuple(Box<Kind>, Box<Kind>),
    Pair,
    Frozen(Box<Kind>),
}

pub const INT: Kind = Kind::Native("int");
pub const BIGINT: Kind = Kind::Native("bigint");
pub const DECIMAL: Kind = Kind::Native("decimal");
pub const TEXT: Kind = Kind::Native("text");
pub const COUNTER: Kind = Kind::Native("counter");

impl Kind {
    /// One that has an order, and so may be in a key.
    pub fn ordered(rng: &mut Rng) -> Self {
        match rng.u8(..20) {
            0..8 => rng.pick(&[INT, TEXT]),
            8..18 => Self::Native(rng.pick(&NATIVES[..18]).0),
            18 => Self::Tuple(Self::ordered(rng).into(), Self::ordered(rng).into()),
            _ => Self::Frozen(Self::compound(rng).into()),
        }
    }

    fn compound(rng: &mut Rng) -> Self {
        match rng.u8(..7) {
            0 | 1 => Self::List(Self::ordered(rng).into()),
            2 | 3 => Self::Set(Self::ordered(rng).into()),
            4 | 5 => Self::Map(Self::ordered(rng).into(), Self::ordered(rng).into()),
            _ => Self::Pair,
        }
    }

    pub fn any(rng: &mut Rng) -> Self {
        match rng.u8(..20) {
            0..12 => Self::ordered(rng),
            12 => Self::Native(rng.pick(&NATIVES[18..]).0),
            _ => Self::compound(rng),
        }
    }

    pub fn number(rng: &mut Rng) -> Self {
        Self::Native(rng.pick(&NUMBERS))
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Self::Native(name) if NUMBERS.contains(name))
    }

    pub fn is_thawed(&self) -> bool {
        matches!(self, Self::List(_) | Self::Set(_) | Self::Map(..) | Self::Pair)
    }

    pub fn thawed(&self) -> &Self {
        if let Self::Frozen(inner) = self { inner } else { self }
    }

    pub fn literal(&self, rng: &mut Rng) -> String {
        let items = |rng: &mut Rng, item: &dyn Fn(&mut Rng) -> String| {
            (0..rng.pick(&[0, 1, 1, 2, 2, 3])).map(|_| item(rng)).collect::<Vec<_>>().join(", ")
        };
        let part = |rng: &mut Rng, of: &Self| {
            if rng.percent(10) { "null".to_owned() } else { of.literal(rng) }
        };
        match self {
            Self::Native(name) => {
                let (_, values) =
                    NATIVES.iter().find(|(known, _)| known == name).unwrap_or(&NATIVES[0]);
                // The first two are the likeliest.
                let among = if rng.percent(50) { 2 } else { values.len() };
                rng.pick(&values[..among]).to_owned()
            }
            Self::List(of) => format!("[{}]", items(rng, &|rng| of.literal(rng))),
            Self::Set(of) => format!("{{{}}}", items(rng, &|rng| of.literal(rng))),
            // Of a key that is there twice, Cassandra keeps either value.
            Self::Map(key, value) => {
                let same = value.literal(rng);
                format!("{{{}}}", items(rng, &|rng| format!("{}: {same}", key.literal(rng))))
            }
            Self::Tuple(first, second) => {
                format!("({}, {})", first.literal(rng), part(rng, second))
            }
            Self::Pair => format!("{{a: {}, b: {}}}", part(rng, &INT), part(rng, &TEXT)),
            Self::Frozen(inner) => inner.literal(rng),
        }
    }

    /// A value as `INSERT JSON` takes it, for the types that are simple to spell so.
    pub fn json(&self, rng: &mut Rng) -> Option<String> {
        Some(match self.thawed() {
            Self::Native(_) => match self.literal(rng) {
                quoted if quoted.starts_with('\'') => {
                    format!("\"{}\"", &quoted[1..quoted.len() - 1])
                }
                // Cassandra takes a number for a timestamp only if it is too large for an int.
                small if small == "86400000" => format!("\"{small}\""),
                plain if plain.starts_with('[') || plain.parse::<i64>().is_ok() => plain,
                other => format!("\"{other}\""),
            },
            Self::List(of) | Self::Set(of) => format!("[{}, {}]", of.json(rng)?, of.json(rng)?),
            Self::Map(key, value) if **key == TEXT => {
                format!("{{{}: {}}}", key.json(rng)?, value.json(rng)?)
            }
            Self::Tuple(first, second) => format!("[{}, {}]", first.json(rng)?, second.json(rng)?),
            Self::Pair => format!("{{\"b\": {}, \"a\": {}}}", TEXT.json(rng)?, INT.json(rng)?),
            _ => return None,
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Native(name) => f.write_str(name),
            Self::List(of) => write!(f, "list<{of}>"),
            Self::Set(of) => write!(f, "set<{of}>"),
            Self::Map(key, value) => write!(f, "map<{key}, {value}>"),
            Self::Tuple(first, second) => write!(f, "tuple<{first}, {second}>"),
            Self::Pair => f.write_str("pair"),
            Self::Frozen(inner) => write!(f, "frozen<{inner}>"),
        }
    }
}
