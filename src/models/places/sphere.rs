//! Points and distances on the earth, taken as a sphere.

use super::invalid;
use crate::Result;

/// The mean radius. Distances on the real earth differ by up to 0.6%.
const EARTH_METRES: f64 = 6_371_008.8;

/// A place on the earth, in degrees.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Point {
    /// From -90 in the south to 90 in the north.
    pub latitude: f64,
    /// From -180 in the west to 180 in the east.
    pub longitude: f64,
}

impl Point {
    /// The distance along a great circle.
    pub fn metres_to(self, other: Self) -> f64 {
        // Unlike the haversine formula, this one stays exact for opposite points.
        let (sin_own, cos_own) = self.latitude.to_radians().sin_cos();
        let (sin_other, cos_other) = other.latitude.to_radians().sin_cos();
        let (sin_apart, cos_apart) = (other.longitude - self.longitude).to_radians().sin_cos();
        let east = cos_other * sin_apart;
        let north = cos_own * sin_other - sin_own * cos_other * cos_apart;
        let up = sin_own * sin_other + cos_own * cos_other * cos_apart;
        EARTH_METRES * (east * east + north * north).sqrt().atan2(up)
    }

    /// The distance to the nearest point of a box that does not cross the date line.
    pub(super) fn metres_to_box(self, south_west: Self, north_east: Self) -> f64 {
        let (south, north) = (south_west.latitude, north_east.latitude);
        let (west, east) = (south_west.longitude, north_east.longitude);
        if (west..=east).contains(&self.longitude) {
            let apart = self.latitude - self.latitude.clamp(south, north);
            return EARTH_METRES * apart.abs().to_radians();
        }
        // Not by their cosines, which are all 1 within some centimetres.
        let apart = |side: f64| 180.0 - (180.0 - (side - self.longitude).abs()).abs();
        let longitude = if apart(west) < apart(east) { west } else { east };
        let cos_apart = apart(longitude).to_radians().cos();
        let to = |latitude| self.metres_to(Self { latitude, longitude });
        if cos_apart <= 0.0 {
            // On the far half of the earth, a meridian is nearest at one of its ends.
            return to(south).min(to(north));
        }
        let (sin_own, cos_own) = self.latitude.to_radians().sin_cos();
        to(sin_own.atan2(cos_own * cos_apart).to_degrees().clamp(south, north))
    }

    pub(super) fn check(self) -> Result<()> {
        let Self { latitude, longitude } = self;
        if latitude.abs() <= 90.0 && longitude.abs() <= 180.0 {
            return Ok(());
        }
        Err(invalid(format_args!(
            "latitude {latitude} and longitude {longitude} are not within ±90 and ±180 degrees"
        )))
    }
}
