//! The inputs of the decoders' fuzz targets.

use crate::ErrorKind;
use crate::sim::Format;

const FORMATS: [Format; 4] = [Format::Log, Format::SsTable, Format::Manifest, Format::Row];

#[test]
fn every_sample_is_valid() {
    for format in FORMATS {
        let samples = format.samples().unwrap();
        assert!(!samples.is_empty());
        for sample in samples {
            let errors = format.feed(&sample);
            assert!(errors.is_empty(), "{format:?}: {errors:?}");
        }
    }
}

#[test]
fn mutated_samples_get_past_the_checksums_and_are_refused_in_good_order() {
    let mut rng = fastrand::Rng::with_seed(1);
    for format in FORMATS {
        let (samples, mut errors) = (format.samples().unwrap(), Vec::new());
        for _ in 0..300 {
            let mut bytes = rng.choice(&samples).unwrap().clone();
            let at = rng.usize(..bytes.len());
            bytes[at] = [0, 0xff, rng.u8(..)][rng.usize(..3)];
            errors.extend(format.feed(&bytes).pop());
        }
        let is_refusal = |kind| !matches!(kind, ErrorKind::Internal | ErrorKind::Io);
        assert!(errors.iter().all(|error| is_refusal(error.kind())), "{format:?}: {errors:?}");
        let stopped = errors.iter().filter(|error| error.to_string().contains("checksum")).count();
        assert!(errors.len() > 20 && stopped < errors.len() / 2, "{format:?}: {errors:?}");
    }
}
