//! The tree against a `BTreeMap`, and what makes it a fair opponent. The fuzzer crashes it.

use std::collections::BTreeMap;
use std::ops::Bound;

use fastrand::Rng;
use tempfile::{TempDir, tempdir};

use super::head::{HEAD, PAGES};
use super::page::{Page, PageId};
use super::*;
use crate::error::ErrorKind;

type Entries = Vec<(Vec<u8>, Vec<u8>)>;

fn append(old: Option<&[u8]>, operand: &[u8]) -> Result<Vec<u8>> {
    Ok([old.unwrap_or_default(), operand].concat())
}

fn small() -> BTreeOptions {
    BTreeOptions::new().page_bytes(256).memory_budget(4096).log_bytes(256 << 10).merger(append)
}

fn open(options: BTreeOptions) -> (TempDir, BTree) {
    let directory = tempdir().unwrap();
    let tree = options.open(directory.path()).unwrap();
    (directory, tree)
}

fn drain(mut scan: BTreeScan<'_>) -> Result<Entries> {
    let mut entries = Vec::new();
    while let Some((key, value)) = scan.next_entry()? {
        entries.push((key.to_vec(), value.to_vec()));
    }
    Ok(entries)
}

fn key(rng: &mut Rng) -> Vec<u8> {
    let number = rng.u16(..3000);
    [&[b'k'; 60][..usize::from(number % 4) * 20], &number.to_be_bytes()].concat()
}

fn value(rng: &mut Rng) -> Vec<u8> {
    let longest = [0, 20, 20, 130, 900][rng.usize(..5)];
    (0..rng.usize(..=longest)).map(|_| rng.u8(..)).collect()
}

#[test]
fn it_agrees_with_a_map_as_it_grows_and_shrinks() {
    for seed in 0..4 {
        let (mut rng, (directory, mut tree)) = (Rng::with_seed(seed), open(small()));
        let (mut model, mut tallest) = (BTreeMap::<Vec<u8>, Vec<u8>>::new(), 0);
        for round in 0..16_000 {
            let (key, value, growing) = (key(&mut rng), value(&mut rng), round / 4000 % 2 == 0);
            let near = [&key[..key.len() - 1], &[key[key.len() - 1].saturating_add(40)]].concat();
            let range = (Bound::Excluded(&key[..]), Bound::Included(&near[..]));
            match rng.u8(..100) {
                0..60 if growing => {
                    tree.put(&key, &value).unwrap();
                    model.insert(key, value);
                }
                0..70 => {
                    tree.delete(&key).unwrap();
                    model.remove(&key);
                }
                70..72 if !growing => {
                    tree.delete_range(range).unwrap();
                    model.retain(|key, _| !range.contains(&&key[..]));
                }
                70..76 => {
                    tree.merge(&key, &value).unwrap();
                    model.entry(key).or_default().extend(value);
                }
                76..80 => {
                    let within = model.range::<[u8], _>(range);
                    let mut expected: Entries =
                        within.map(|(k, v)| (k.clone(), v.clone())).collect();
                    assert_eq!(drain(tree.scan(range).unwrap()).unwrap(), expected);
                    expected.reverse();
                    assert_eq!(drain(tree.scan_back(range).unwrap()).unwrap(), expected);
                }
                _ => assert_eq!(tree.get(&key).unwrap(), model.get(&key).map(Vec::as_slice)),
            }
            tallest = tallest.max(tree.tree.height());
        }
        assert!(tallest >= 4, "{tallest}");
        tree.close().unwrap();
        let mut tree = small().open(directory.path()).unwrap();
        let expected: Entries = model.into_iter().rev().collect();
        assert_eq!(drain(tree.scan_back(..).unwrap()).unwrap(), expected);

        tree.delete_range(..).unwrap();
        assert!(tree.tree.pager.space.live().iter().all(|&byte| byte == 0), "a page has leaked");
        assert_eq!((tree.stats().level_pages, tree.stats().overflow_pages), (vec![], 0));
    }
}

/// The share of the leaves' bytes that is cells, after puts of these keys.
fn fill_after(keys: impl Iterator<Item = u64>) -> f64 {
    let (_directory, mut tree) = open(BTreeOptions::new());
    let count = keys.map(|key| tree.put(&key.to_be_bytes(), &[7; 88]).unwrap()).count();
    count as f64 * 100.0 / (tree.stats().level_pages[0] * 4096) as f64
}

#[test]
fn keys_in_order_fill_their_pages_and_random_ones_two_thirds() {
    let mut rng = Rng::with_seed(1);
    let random = fill_after((0..40_000).map(|_| rng.u64(..)));
    assert!((0.65..0.73).contains(&random), "{random}");
    assert!(fill_after(0..40_000) > 0.97);
    assert!(fill_after((0..40_000).rev()) > 0.97);
    let series = |at: u64| (at % 20) << 32 | (at / 20);
    assert!(fill_after((0..40_000).map(series)) > 0.93);
    assert!(fill_after((0..40_000).rev().map(series)) > 0.93);
}

#[test]
fn separators_are_short_however_long_the_keys() {
    let (_directory, mut tree) = open(BTreeOptions::new());
    for number in 0..2000_u16 {
        tree.put(&[&number.to_be_bytes()[..], &[0; 500]].concat(), b"").unwrap();
    }
    assert_eq!(tree.stats().level_pages, [250, 1]);
}

#[test]
fn sparse_pages_merge_and_free_ones_are_used_again() {
    let (_directory, mut tree) = open(BTreeOptions::new());
    let mut sizes = Vec::new();
    for round in 0..6_u32 {
        let keys = || (0..10_000_u32).map(|key| (round << 16 | key).to_be_bytes());
        keys().for_each(|key| tree.put(&key, &[7; 92]).unwrap());
        let full = tree.stats().level_pages[0];
        tree.checkpoint().unwrap();
        keys().filter(|key| key[3] % 16 != 0).for_each(|key| tree.delete(&key).unwrap());
        assert!(tree.stats().level_pages[0] < full / 6);
        tree.delete_range(..).unwrap();
        tree.checkpoint().unwrap();
        sizes.push(tree.stats().disk_bytes / 4096);
    }
    assert!(sizes.iter().all(|&size| size == sizes[0]), "{sizes:?}");
}

#[test]
fn the_counters_match_the_files_and_keep_the_bounds() {
    let (directory, mut tree) = open(BTreeOptions::new().memory_budget(1 << 20));
    let on_disk = || -> u64 {
        directory
            .path()
            .read_dir()
            .unwrap()
            .map(|file| file.unwrap().metadata().unwrap().len())
            .sum()
    };
    for key in (0..20_000_u32).map(|key| key.wrapping_mul(0x9e37_79b9)) {
        tree.put(&key.to_be_bytes(), &[7; 96]).unwrap();
        assert!(tree.log_disk_bytes() <= 512 << 10);
    }
    tree.put(b"long", &[7; 8200]).unwrap();
    assert_eq!(tree.stats().disk_bytes, on_disk());
    tree.checkpoint().unwrap();
    tree.get(&[0; 4]).unwrap();
    tree.get(b"long").unwrap();

    let stats = tree.stats();
    assert_eq!((stats.disk_bytes, tree.log_disk_bytes()), (on_disk(), 0));
    assert!(stats.peak_disk_bytes > stats.disk_bytes && tree.tree.pager.cache_bytes() <= 1 << 20);
    assert_eq!((stats.user_bytes, stats.overflow_pages), (2_008_204, 2));
    assert_eq!(stats.log_bytes, stats.user_bytes + 20_001 * 22);
    assert!(stats.eviction_bytes > 0 && stats.checkpoints == 5, "{stats:?}");
    let reads = stats.reads;
    assert_eq!((reads.blocks, reads.bytes_touched, reads.bytes_returned), (4, 4 * 4096, 8304));
}

#[test]
fn a_page_that_stays_cached_is_written_once_for_each_checkpoint() {
    let (_directory, mut tree) = open(BTreeOptions::new());
    (0..10_000_u32).for_each(|key| tree.put(&key.to_be_bytes(), &[7; 92]).unwrap());
    tree.checkpoint().unwrap();
    let before = tree.stats();
    (0..1000).for_each(|_| tree.put(&[0; 4], &[8; 92]).unwrap());
    tree.checkpoint().unwrap();
    let written = tree.stats().checkpoint_bytes - before.checkpoint_bytes;
    assert_eq!(written, before.level_pages.len() as u64 * 4096);
}

#[test]
fn what_cannot_work_is_refused_and_harms_nothing() {
    let kind = |result: Result<BTree>| result.err().map(|error| error.kind());
    let (directory, mut tree) = open(BTreeOptions::new());
    assert_eq!(tree.put(&[1; 1025], b"").unwrap_err().kind(), ErrorKind::TooLarge);
    assert_eq!(tree.merge(b"key", b"").unwrap_err().kind(), ErrorKind::InvalidInput);
    tree.put(&[1; 1024], b"").unwrap();
    assert_eq!(kind(small().open(directory.path())), Some(ErrorKind::InUse));
    assert_eq!(
        kind(small().page_bytes(1000).open(directory.path())),
        Some(ErrorKind::InvalidInput)
    );

    let database = tempdir().unwrap();
    drop(crate::Db::open(database.path()).unwrap());
    assert_eq!(kind(small().open(database.path())), Some(ErrorKind::NotADatabase));
}

#[test]
fn damage_is_not_sent_to_the_repair_of_databases() {
    let harms: [fn(&mut Vec<u8>); 2] = [Vec::clear, |bytes| bytes.fill(1)];
    for (name, harm) in [HEAD, PAGES].into_iter().flat_map(|name| harms.map(|harm| (name, harm))) {
        let (directory, mut tree) = open(small());
        tree.put(b"key", b"value").unwrap();
        tree.close().unwrap();
        let path = directory.path().join(name.to_string());
        let mut bytes = std::fs::read(&path).unwrap();
        harm(&mut bytes);
        std::fs::write(path, bytes).unwrap();
        let read = small().open(directory.path()).and_then(|mut tree| tree.get(b"key").map(drop));
        let error = read.unwrap_err().to_string();
        assert!(error.ends_with(REMEDY) && !error.contains("widerow repair"), "{error}");
    }
}

/// Checksums stop rot, so this puts the right ones on wrong bytes.
#[test]
fn no_bytes_in_a_page_or_the_head_cause_a_panic() {
    let (mut rng, (directory, mut tree)) = (Rng::with_seed(1), open(small()));
    (0..60).for_each(|_| tree.put(&key(&mut rng), &value(&mut rng)).unwrap());
    tree.close().unwrap();
    let read = |name: crate::vfs::FileName| std::fs::read(directory.path().join(name.to_string()));
    let (head, pages, mut refused) = (read(HEAD).unwrap(), read(PAGES).unwrap(), 0);
    for seed in 0..1500 {
        let (mut head, mut pages) = (head.clone(), pages.clone());
        if seed % 8 == 0 {
            let (body, crc) = head.split_last_chunk_mut().unwrap();
            body[rng.usize(8..body.len())] = rng.u8(..);
            *crc = crc32fast::hash(body).to_le_bytes();
        }
        let id = rng.usize(..pages.len() / 256);
        let mut page = Page(pages[id * 256..][..256].into());
        let reach = [24, 256][rng.usize(..2)];
        page.0[rng.usize(4..reach)] = rng.u8(..) >> rng.u8(..8);
        page.seal(PageId(id as u32));
        pages[id * 256..][..256].copy_from_slice(&page.0);

        let mut exercise = || -> Result<()> {
            let (vfs, path) = (crate::sim::Disk::new(0).mount(false), "/tree".as_ref());
            let directory = Directory::existing(vfs.clone(), path)?;
            directory.create(HEAD)?.write_at(0, &head)?;
            directory.create(PAGES)?.write_at(0, &pages)?;
            let mut tree = BTreeOptions { sync_interval: None, ..small() }.open_on(vfs, path)?;
            (0..20).try_for_each(|_| tree.put(&key(&mut rng), &value(&mut rng)))?;
            drain(tree.scan_back(..)?)?;
            tree.delete_range(..)
        };
        if let Err(error) = exercise() {
            assert_eq!(error.kind(), ErrorKind::Corruption, "{error}");
            refused += 1;
        }
    }
    assert!(refused > 100, "{refused}");
}
