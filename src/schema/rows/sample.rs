//! Makes up values of a serde type, by giving its `Deserialize` whatever it asks for.
//!
//! A type may refuse what it is given, as a date refuses "a". The attempt then begins again, with the next
//! choice in the place that was last asked about.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::hash::{BuildHasher, Hash};
use std::panic::{AssertUnwindSafe, catch_unwind};

use foldhash::fast::FixedState;
use serde::de::value::StrDeserializer;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess,
    VariantAccess, Visitor,
};

use super::Stop;

/// Below these, options and collections are empty, so that a type which contains itself ends.
pub(super) const FULL_LEVELS: u8 = 7;
const MAX_DEPTH: u8 = 16;
/// The values that all samples of a type may ask for. It bounds the time that an open takes.
const BUDGET: usize = 200_000;

const TEXTS: [&str; 12] = [
    "a",
    "00000000-0000-4000-8000-000000000001",
    "2001-02-03T04:05:06Z",
    "2001-02-03",
    "2001-02-03T04:05:06",
    "04:05:06",
    "1",
    "https://example.com/",
    "192.0.2.1",
    "192.0.2.1:1",
    "1.0.0",
    "a@example.com",
];

/// Which value to make.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Recipe<'a> {
    /// In so many levels from the top, options, collections and texts hold something, and numbers are not zero.
    pub full_levels: u8,
    /// Picks a variant of each enum.
    pub variant: usize,
    /// The names of a field of the row that is left out.
    pub without: &'a [&'static str],
}

/// What the type has asked for so far.
#[derive(Default)]
pub(super) struct Findings {
    /// The most that one enum has.
    pub variants: usize,
    /// The row's fields that hold an enum, or a value that takes whatever it finds. Without fields, "".
    pub with_enums: BTreeSet<&'static str>,
    /// A field with a `Some(None)` or a `Some(())` that MessagePack cannot tell from `None`.
    pub with_lost_some: Option<&'static str>,
}

#[derive(Default)]
pub(super) struct Samples {
    /// Whether the type's fields or entries are cells, and not the whole of it one.
    has_cells: bool,
    state: RefCell<State>,
}

#[derive(Default)]
struct State {
    findings: Findings,
    /// By place.
    choices: HashMap<u64, usize, FixedState>,
    /// The place that was last asked about, and how many choices it has.
    last: Option<(u64, usize)>,
    spent: usize,
    depth: u8,
}

impl Samples {
    pub fn new(has_cells: bool) -> Self {
        Self { has_cells, ..Self::default() }
    }

    /// `None` if the type takes none of the choices.
    pub fn make<T: DeserializeOwned>(&mut self, recipe: Recipe<'_>) -> Option<T> {
        loop {
            if let Some(value) = self.attempt(recipe) {
                return Some(value);
            }
            let state = self.state.get_mut();
            let (place, choices) = state.last.take().filter(|_| state.spent < BUDGET)?;
            let choice = state.choices.entry(place).or_default();
            *choice = (*choice + 1) % choices;
            if *choice == 0 {
                return None;
            }
        }
    }

    /// With the choices so far.
    pub fn attempt<T: DeserializeOwned>(&mut self, recipe: Recipe<'_>) -> Option<T> {
        let level = if self.has_cells { Level::Row } else { Level::Cell };
        let sampler = Sampler {
            state: &self.state,
            recipe,
            level,
            field: "",
            place: 0,
            depth: 0,
            options: 0,
        };
        // Code that trusts its input may panic on ours. It is then asked no more.
        let outcome = catch_unwind(AssertUnwindSafe(|| T::deserialize(sampler).ok()));
        outcome.inspect_err(|_| self.state.get_mut().spent = BUDGET).ok().flatten()
    }

    pub fn is_exhausted(&self) -> bool {
        self.state.borrow().spent >= BUDGET
    }

    pub fn variants(&self) -> usize {
        self.state.borrow().findings.variants
    }

    /// Of the deepest value so far.
    pub fn depth(&self) -> u8 {
        self.state.borrow().depth
    }

    pub fn into_findings(self) -> Findings {
        self.state.into_inner().findings
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Level {
    Row,
    Cell,
    Nested,
}

#[derive(Clone, Copy)]
struct Sampler<'a> {
    state: &'a RefCell<State>,
    recipe: Recipe<'a>,
    level: Level,
    /// The field of the row that this value lies in.
    field: &'static str,
    /// A hash of the way to this value.
    place: u64,
    depth: u8,
    /// How many options lie directly around it.
    options: u8,
}

impl Sampler<'_> {
    fn is_full(self) -> bool {
        self.depth < self.recipe.full_levels
    }

    fn deeper(self, step: impl Hash) -> Result<Self, Stop> {
        let spent = &mut self.state.borrow_mut().spent;
        *spent += 1;
        if self.depth == MAX_DEPTH || *spent >= BUDGET {
            return Err(Stop);
        }
        Ok(Self {
            place: FixedState::default().hash_one((self.place, step)),
            depth: self.depth + 1,
            ..self
        })
    }

    fn part(self, step: impl Hash) -> Result<Self, Stop> {
        let level = if self.level == Level::Row { Level::Cell } else { Level::Nested };
        Ok(Self { level, options: 0, ..self.deeper(step)? })
    }

    fn choose(self, among: usize) -> usize {
        let mut state = self.state.borrow_mut();
        let place = self.place ^ u64::from(self.is_full());
        state.last = Some((place, among));
        state.spent += 1;
        state.depth = state.depth.max(self.depth);
        state.choices.get(&place).map_or(0, |choice| choice % among)
    }

    /// An empty value takes the first of `choices`, and a full one the second.
    fn pick<T: Copy>(self, choices: &[T]) -> T {
        choices[(self.choose(choices.len()) + usize::from(self.is_full())) % choices.len()]
    }

    /// For a value that MessagePack may write as nil. A cell can be absent too, and so tells one more apart.
    fn note_nil(self) {
        if self.options > u8::from(self.level == Level::Cell) {
            self.state.borrow_mut().findings.with_lost_some = Some(self.field);
        }
    }

    fn note_enum(self, variants: usize) {
        let findings = &mut self.state.borrow_mut().findings;
        findings.variants = findings.variants.max(variants);
        findings.with_enums.insert(self.field);
    }
}

macro_rules! numbers {
    ($($method:ident => $visit:ident,)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
            visitor.$visit(self.pick(&[0_u8, 1, 100]) as _)
        }
    )*};
}

impl<'de> Deserializer<'de> for Sampler<'_> {
    type Error = Stop;

    numbers! {
        deserialize_i8 => visit_i8, deserialize_i16 => visit_i16, deserialize_i32 => visit_i32,
        deserialize_i64 => visit_i64, deserialize_i128 => visit_i128,
        deserialize_u8 => visit_u8, deserialize_u16 => visit_u16, deserialize_u32 => visit_u32,
        deserialize_u64 => visit_u64, deserialize_u128 => visit_u128,
        deserialize_f32 => visit_f32, deserialize_f64 => visit_f64,
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.note_enum(0);
        match self.choose(5) {
            0 => visitor.visit_u64(1),
            1 => visitor.visit_str("a"),
            2 => visitor.visit_bool(true),
            3 => visitor.visit_seq(Items { within: self, left: 0 }),
            _ => visitor.visit_map(Items { within: self, left: 0 }),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_bool(self.pick(&[false, true]))
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        let choice = self.choose(TEXTS.len() + 1) + usize::from(self.is_full());
        visitor.visit_str(choice.checked_sub(1).and_then(|at| TEXTS.get(at)).unwrap_or(&""))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_str(visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_char('a')
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_bytes(&[1; 32][..self.pick(&[0, 1, 16, 32])])
    }

    fn deserialize_byte_buf<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_bytes(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.note_nil();
        match self.is_full() {
            true => visitor.visit_some(Self { options: self.options + 1, ..self.deeper(())? }),
            false => visitor.visit_none(),
        }
    }

    fn deserialize_unit<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.note_nil();
        visitor.visit_unit()
    }

    fn deserialize_unit_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_unit()
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_newtype_struct(self.deeper(())?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        self.deserialize_tuple(self.pick(&[0, 1]), visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_seq(Items { within: self, left: len })
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        len: usize,
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.deserialize_tuple(len, visitor)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Stop> {
        visitor.visit_map(Items { within: self, left: self.pick(&[0, 1]) })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        visitor.visit_map(Fields { within: self, names: names.iter(), current: "" })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.note_enum(variants.len());
        let first = if self.depth < FULL_LEVELS { self.recipe.variant } else { 0 };
        // Too deep a value must change the choice of an enum further up.
        self.deeper(())?.deeper(())?;
        let at =
            (first + self.choose(variants.len().max(1))).checked_rem(variants.len()).ok_or(Stop)?;
        visitor.visit_enum(Variant { name: variants[at], value: self.part(at)? })
    }

    serde::forward_to_deserialize_any! { identifier ignored_any }
}

/// Of a sequence or a map.
struct Items<'a> {
    within: Sampler<'a>,
    left: usize,
}

impl<'de> SeqAccess<'de> for Items<'_> {
    type Error = Stop;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        let Some(left) = self.left.checked_sub(1) else { return Ok(None) };
        self.left = left;
        seed.deserialize(self.within.part(left)?).map(Some)
    }
}

impl<'de> MapAccess<'de> for Items<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        self.next_element_seed(seed)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self.within.part("value")?)
    }
}

struct Fields<'a> {
    within: Sampler<'a>,
    names: std::slice::Iter<'static, &'static str>,
    current: &'static str,
}

impl<'de> MapAccess<'de> for Fields<'_> {
    type Error = Stop;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Stop> {
        let Sampler { level, recipe, .. } = self.within;
        for &name in
            self.names.by_ref().filter(|name| level != Level::Row || !recipe.without.contains(name))
        {
            // An alias is refused as a duplicate, and its second choice is to stay out.
            if self.within.part((name, "key"))?.choose(2) == 0 {
                self.current = name;
                return seed.deserialize(StrDeserializer::new(name)).map(Some);
            }
        }
        Ok(None)
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Stop> {
        let field = if self.within.level == Level::Row { self.current } else { self.within.field };
        // A value that is refused must not get its field left out.
        self.within.state.borrow_mut().last = None;
        seed.deserialize(Sampler { field, ..self.within.part(self.current)? })
    }
}

struct Variant<'a> {
    name: &'static str,
    value: Sampler<'a>,
}

impl<'de> EnumAccess<'de> for Variant<'_> {
    type Error = Stop;
    type Variant = Self;

    fn variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<(S::Value, Self), Stop> {
        Ok((seed.deserialize(StrDeserializer::new(self.name))?, self))
    }
}

impl<'de> VariantAccess<'de> for Variant<'_> {
    type Error = Stop;

    fn unit_variant(self) -> Result<(), Stop> {
        Ok(())
    }

    fn newtype_variant_seed<S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Stop> {
        seed.deserialize(self.value)
    }

    fn tuple_variant<V: Visitor<'de>>(self, len: usize, visitor: V) -> Result<V::Value, Stop> {
        self.value.deserialize_tuple(len, visitor)
    }

    fn struct_variant<V: Visitor<'de>>(
        self,
        names: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Stop> {
        self.value.deserialize_struct("", names, visitor)
    }
}
