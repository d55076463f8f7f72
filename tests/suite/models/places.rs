//! `Places`: its searches give what a list of the points gives, anywhere on the earth.

use std::collections::BTreeMap;

use fastrand::Rng;
use widerow::models::{Places, Point, Scope};
use widerow::{Db, ErrorKind, Result};

use super::real_data::csv_rows;
use super::trial::{self, Dice, Model, pick, step_by_call};
use crate::fixture::{Fixture, assert_refused};

fn at(latitude: f64, longitude: f64) -> Point {
    Point { latitude, longitude }
}

/// Often on or near a pole, the date line, or the corner of the largest boxes.
fn any_point(rng: &mut Rng) -> Point {
    let reach = pick(rng, &[0.0, 1e-7, 0.01, 3.0, 400.0]);
    let (latitude, longitude) =
        pick(rng, &[(90.0, 0.0), (-90.0, 10.0), (-17.0, 180.0), (65.0, -180.0), (0.0, 0.0)]);
    let [north, east] = [(); 2].map(|()| (rng.f64() - 0.5) * reach);
    let longitude: f64 =
        longitude + if f64::abs(latitude) == 90.0 { (rng.f64() - 0.5) * 360.0 } else { east };
    let wrapped =
        if longitude.abs() > 180.0 { longitude - 360.0 * longitude.signum() } else { longitude };
    at(f64::clamp(latitude + north, -90.0, 90.0), wrapped)
}

#[derive(Clone, Default)]
struct Points(BTreeMap<String, (Point, u32)>);

impl Points {
    fn ask(&self, view: &Places<u32, impl Scope>, centre: Point, rng: &mut Rng) -> Result<()> {
        let mut all = Vec::from_iter(
            self.0
                .iter()
                .map(|(id, &(point, value))| (centre.metres_to(point), &**id, point, value)),
        );
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        let k = pick(rng, &[0, 1, 10, 200]).min(all.len());
        // A place that lies exactly on the circle is within it.
        let radius = pick(rng, &[0.0, 5e3, 3e5, all.get(k).map_or(3e7, |place| place.0)]);
        let inside = all.partition_point(|place| place.0 <= radius);
        for (found, expected) in
            [(view.nearest(centre, k)?, k), (view.around(centre, radius)?, inside)]
        {
            let found =
                found.iter().map(|place| (place.metres, &*place.id, place.point, place.value));
            assert!(found.eq(all[..expected].iter().copied()), "{centre:?}, {k} or {radius} m");
        }
        Ok(())
    }

    fn put(&mut self, view: &Places<u32, impl Scope>, id: String, point: Point) -> Result<()> {
        let value = self.0.len() as u32;
        self.0.insert(id.clone(), (point, value));
        view.put(&id, point, value)
    }

    fn call(&mut self, view: &Places<u32, impl Scope>, Dice { rng, .. }: Dice<'_>) -> Result<()> {
        let (id, point) = (rng.u8(..120).to_string(), any_point(rng));
        match rng.u8(..10) {
            0..6 => self.put(view, id, point)?,
            6 => assert_eq!(self.0.remove(&id).is_some(), view.delete(&id)?),
            7 => assert_eq!(view.get(&id)?, self.0.get(&id).copied()),
            _ => self.ask(view, point, rng)?,
        }
        Ok(())
    }
}

impl Model for Points {
    type View = Places<u32>;

    fn open(db: &Db) -> Result<Self::View> {
        Places::open(db, "v")
    }

    step_by_call!();

    fn agrees(&self, view: &Self::View, _: &Db) -> bool {
        view.nearest(at(0.0, 0.0), usize::MAX).unwrap().len() == self.0.len()
            && self.0.iter().all(|(id, place)| view.get(id).unwrap() == Some(*place))
    }
}

#[test]
fn it_equals_a_list_of_points() {
    trial::run::<Points>(10);
}

#[test]
fn crowds_at_the_poles_and_on_the_date_line_are_searched_as_a_list_would_be() {
    let (fixture, mut points, rng) = (Fixture::new(), Points::default(), &mut Rng::with_seed(1));
    let places = Places::open(&fixture.db, "places").unwrap();
    (0..4_000).for_each(|id| points.put(&places, id.to_string(), any_point(rng)).unwrap());
    (0..300).for_each(|_| points.ask(&places, any_point(rng), rng).unwrap());
}

#[test]
fn real_zip_codes_are_searched_as_a_list_would_be() {
    let Some(rows) = csv_rows::<6>("zipcodes.csv") else { return };
    let (fixture, mut points, rng) = (Fixture::new(), Points::default(), &mut Rng::with_seed(1));
    let places = Places::open(&fixture.db, "places").unwrap();
    let point_of = |row: &[String; 6]| at(row[1].parse().unwrap(), row[2].parse().unwrap());
    rows.iter().for_each(|row| points.put(&places, row[0].clone(), point_of(row)).unwrap());
    assert_eq!(points.0.len(), 42_049);
    for round in 0..40 {
        let centre =
            if round < 30 { point_of(&rows[rng.usize(..rows.len())]) } else { any_point(rng) };
        points.ask(&places, centre, rng).unwrap();
    }
    // From the far side of the date line, the nearest is in the Aleutians.
    assert_eq!(places.nearest(at(52.0, 179.0), 1).unwrap()[0].id, "99546");
}

#[test]
fn distances_are_those_of_the_mean_sphere() {
    let degree = 111_195.08;
    let cases = [
        (at(0.0, 179.5), at(0.0, -179.5), degree),
        (at(89.5, 0.0), at(89.5, 180.0), degree),
        (at(90.0, 5.0), at(90.0, -70.0), 0.0),
        (at(0.0, 0.0), at(45.0, 45.0), 60.0 * degree),
        (at(10.0, 20.0), at(-10.0, -160.0), 180.0 * degree),
    ];
    cases
        .iter()
        .for_each(|(a, b, metres)| assert!((a.metres_to(*b) - metres).abs() < 0.1, "{a:?}"));
}

#[test]
fn points_off_the_earth_and_radii_that_are_none_are_refused() {
    let fixture = Fixture::new();
    let places: Places = Places::open(&fixture.db, "places").unwrap();
    for point in [at(-122.4, 37.8), at(0.0, 180.1), at(f64::NAN, 0.0)] {
        assert_refused(places.put("p", point, ()), ErrorKind::InvalidInput, "latitude");
        assert_refused(places.nearest(point, 1), ErrorKind::InvalidInput, "latitude");
    }
    for metres in [-1.0, f64::NAN] {
        assert_refused(places.around(at(0.0, 0.0), metres), ErrorKind::InvalidInput, "radius");
    }
}
