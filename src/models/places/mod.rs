//! Points on the earth. The partition key is a geohash, each of whose characters picks one of 32 boxes
//! inside the box of those before it. So the places in any such box are one range of partitions.
//!
//! A search always opens the box that is nearest on the sphere, and splits it if it is crowded. It never
//! asks which boxes are neighbours, so the date line and the poles are no special cases.

mod sphere;

use std::collections::BTreeMap;
use std::sync::Arc;

use geohash::Coord;
use serde::{Deserialize, Serialize};
pub use sphere::Point;

use super::scope::view;
use super::{Scope, Storable, invalid, opening};
use crate::{Db, Reader, Result, Table};

const GEOHASH_ALPHABET: &str = "0123456789bcdefghjkmnpqrstuvwxyz";
/// The smallest boxes are a few centimetres wide.
const GEOHASH_CHARACTERS: usize = 12;
/// Reading so many places costs about as much as splitting their box.
const CROWD: usize = 48;
/// Rounding can put a point just outside its box.
const SLACK_METRES: f64 = 0.01;

/// Places under text ids, each with a [`Point`] and a value of type `V`.
///
/// A point out of range, or a radius that is negative or NaN, is refused as
/// [`InvalidInput`](crate::ErrorKind::InvalidInput).
///
/// ```
/// use widerow::models::{Places, Point};
/// # let directory = tempfile::tempdir()?;
/// # let db = widerow::Db::open(directory.path())?;
///
/// let ports: Places = Places::open(&db, "ports")?;
/// ports.put("Suva", Point { latitude: -18.13, longitude: 178.43 }, ())?;
/// ports.put("Apia", Point { latitude: -13.83, longitude: -171.76 }, ())?;
///
/// let ship = Point { latitude: -17.0, longitude: -179.5 };
/// assert_eq!(ports.nearest(ship, 1)?[0].id, "Suva");
/// assert_eq!(ports.around(ship, 1_000_000.0)?.len(), 2);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Places<V = (), S = Db> {
    tables: Arc<Tables<V>>,
    scope: S,
}

struct Tables<V> {
    places: Table<String, String, Located<V>>,
    geohashes: Table<String, (), String>,
}

view!(Places<V>, places);

#[derive(Serialize, Deserialize)]
struct Located<V> {
    latitude: f64,
    longitude: f64,
    value: V,
}

impl<V> Located<V> {
    fn into_parts(self) -> (Point, V) {
        (Point { latitude: self.latitude, longitude: self.longitude }, self.value)
    }
}

/// A place that a search has found.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Nearby<V> {
    /// Its id.
    pub id: String,
    /// Where it is.
    pub point: Point,
    /// Its distance from the centre of the search.
    pub metres: f64,
    /// Its value.
    pub value: V,
}

impl<V: Storable> Places<V> {
    /// Opens the view, and creates it if it is missing.
    pub fn open(db: &Db, name: &str) -> Result<Self> {
        let (places, [geohashes]) = opening::tables(db, name, ["ids"])?;
        let places = places.partition_key("geohash").clustering_key("id").open()?;
        let geohashes = geohashes.partition_key("id").open()?;
        Ok(Self { tables: Arc::new(Tables { places, geohashes }), scope: db.clone() })
    }
}

impl<V: Storable, S: Scope> Places<V, S> {
    /// Adds a place, or moves it and gives it a new value.
    pub fn put(&self, id: &str, point: Point, value: V) -> Result<()> {
        let (Tables { places, geohashes }, geohash) = (&*self.tables, geohash_of(point)?);
        let located = Located { latitude: point.latitude, longitude: point.longitude, value };
        self.scope.change(|transaction, batch| {
            if let Some(old) = transaction.read(geohashes)?.get(id, ())? {
                batch.delete(places, old, id)?;
            }
            batch.put(places, &geohash, id, &located)?;
            batch.put(geohashes, id, (), &geohash)
        })
    }

    /// Removes a place, and returns whether it was there.
    pub fn delete(&self, id: &str) -> Result<bool> {
        let Tables { places, geohashes } = &*self.tables;
        self.scope.change(|transaction, batch| {
            let Some(old) = transaction.read(geohashes)?.get(id, ())? else { return Ok(false) };
            batch.delete(places, old, id)?;
            batch.delete(geohashes, id, ()).map(|()| true)
        })
    }

    /// Where a place is, and its value.
    pub fn get(&self, id: &str) -> Result<Option<(Point, V)>> {
        let instant = self.scope.instant()?;
        let Some(geohash) = instant.read(&self.tables.geohashes)?.get(id, ())? else {
            return Ok(None);
        };
        Ok(instant.read(&self.tables.places)?.get(geohash, id)?.map(Located::into_parts))
    }

    /// All places within so many metres, nearest first. Equally near ones lie in the order of their ids.
    pub fn around(&self, centre: Point, metres: f64) -> Result<Vec<Nearby<V>>> {
        if metres.is_nan() || metres < 0.0 {
            return Err(invalid(format_args!("a radius cannot be {metres} metres")));
        }
        self.search(centre, metres, usize::MAX)
    }

    /// The `k` nearest places, in the order of [`around`](Self::around).
    pub fn nearest(&self, centre: Point, k: usize) -> Result<Vec<Nearby<V>>> {
        self.search(centre, f64::INFINITY, k)
    }

    fn search(&self, centre: Point, radius: f64, most: usize) -> Result<Vec<Nearby<V>>> {
        centre.check()?;
        let places = self.scope.read(&self.tables.places)?.snapshot()?;
        let mut search = Search { places, centre, radius, leads: BTreeMap::new() };
        search.open_box("")?;
        let mut found = Vec::new();
        while found.len() < most
            && let Some(((metres, lead), place)) = search.leads.pop_first()
        {
            match lead {
                Lead::Box(geohash) => search.open_box(&geohash)?,
                Lead::Place(id) => found.extend(place.map(|(point, value)| Nearby {
                    id,
                    point,
                    metres: f64::from_bits(metres),
                    value,
                })),
            }
        }
        Ok(found)
    }
}

/// At equal distances boxes come first, since they may hold places with lower ids.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Lead {
    Box(String),
    Place(String),
}

struct Search<V> {
    places: Reader<String, String, Located<V>>,
    centre: Point,
    radius: f64,
    /// Nearest first: the bits of a float that is not negative rise with it.
    leads: BTreeMap<(u64, Lead), Option<(Point, V)>>,
}

impl<V: Storable> Search<V> {
    fn open_box(&mut self, geohash: &str) -> Result<()> {
        // `~` sorts after the whole alphabet.
        let past_the_box = format!("{geohash}~");
        let rows = || self.places.partitions(geohash..past_the_box.as_str());
        let (mut probe, mut count) = (rows(), 0);
        while count < CROWD && probe.next_ref()?.is_some() {
            count += 1;
        }
        match count {
            0 => return Ok(()),
            CROWD if geohash.len() < GEOHASH_CHARACTERS => return self.split(geohash),
            _ => {}
        }
        for row in rows() {
            let (_, id, located) = row?;
            let (point, value) = located.into_parts();
            self.add(self.centre.metres_to(point), Lead::Place(id), Some((point, value)));
        }
        Ok(())
    }

    fn split(&mut self, geohash: &str) -> Result<()> {
        for character in GEOHASH_ALPHABET.chars() {
            let mut inner = String::with_capacity(GEOHASH_CHARACTERS);
            inner.extend(geohash.chars().chain([character]));
            let bounds = geohash::decode_bbox(&inner).map_err(invalid)?;
            let [south_west, north_east] = [bounds.min(), bounds.max()]
                .map(|corner| Point { latitude: corner.y, longitude: corner.x });
            let metres = self.centre.metres_to_box(south_west, north_east);
            self.add((metres - SLACK_METRES).max(0.0), Lead::Box(inner), None);
        }
        Ok(())
    }

    fn add(&mut self, metres: f64, lead: Lead, place: Option<(Point, V)>) {
        if metres <= self.radius {
            self.leads.insert((metres.to_bits(), lead), place);
        }
    }
}

fn geohash_of(point: Point) -> Result<String> {
    point.check()?;
    // The crate wraps the upper limits around, which would put the North Pole at the South Pole.
    const INSIDE: f64 = 1e-9;
    let (x, y) = (
        point.longitude.clamp(INSIDE - 180.0, 180.0 - INSIDE),
        point.latitude.clamp(INSIDE - 90.0, 90.0 - INSIDE),
    );
    geohash::encode(Coord { x, y }, GEOHASH_CHARACTERS).map_err(invalid)
}
