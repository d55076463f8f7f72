//! Names that are keywords or types, or that need quotes, in place of a history's plain ones.

use std::collections::HashMap;

use fastrand::Rng;

/// These will do for a table, whose name is of letters, digits and underscores.
const WORDS: &str = "ann blob cast clustering contains count custom default distinct e1 exists filtering \
    frozen full function if int json key keys like list map masked NaN null P1D partition select set \
    static table text token true ttl tuple type unset values varchar vector writetime 0 0x1 _ Mixed";
const MARKS: [&str; 12] =
    ["two words", "a\"b", "it's", "é", "a;b", "--", "/*", "$$", "a\nb", "a.b", "[applied]", "?"];

/// A name stands for the same odd one in every statement.
pub struct OddNames {
    rng: Rng,
    given: HashMap<String, &'static str>,
}

impl OddNames {
    pub fn new(seed: u64) -> Self {
        Self { rng: Rng::with_seed(seed), given: HashMap::new() }
    }

    pub fn apply(&mut self, statement: &str) -> String {
        let mut out = String::new();
        let mut is_in_string = false;
        let ends_a_word = |char: char| !char.is_alphanumeric() && char != '_';
        for piece in statement.split_inclusive(ends_a_word) {
            let word = piece.strip_suffix(ends_a_word).unwrap_or(piece);
            match self.odd(word).filter(|_| !is_in_string) {
                Some(odd) => {
                    out += &format!("\"{}\"{}", odd.replace('"', "\"\""), &piece[word.len()..])
                }
                None => out += piece,
            }
            is_in_string ^= piece.ends_with('\'');
        }
        out
    }

    /// `None` for a word that is no name, and once the odd names have run out.
    fn odd(&mut self, word: &str) -> Option<&'static str> {
        let stem = word.trim_end_matches(|char: char| char.is_ascii_digit());
        let marks = match (stem, stem == word) {
            ("t" | "v", true) => &[][..],
            ("a" | "b" | "pair", true) | ("p" | "c" | "s" | "r" | "n" | "extra", false) => &MARKS,
            _ => return None,
        };
        if !self.given.contains_key(word) {
            let all = WORDS.split(' ').chain(marks.iter().copied());
            let free =
                Vec::from_iter(all.filter(|odd| self.given.values().all(|taken| taken != odd)));
            self.given.insert(word.to_owned(), self.rng.choice(free)?);
        }
        Some(self.given[word])
    }
}
