//! Extism's second address space, through which a guest and the host pass each other data.
//!
//! The guest reads and writes it one or eight bytes at a time, so those operations must be cheap. A
//! handle is the offset of a block's first byte, and the handle 0 stands for nothing.

use std::collections::{BTreeMap, BTreeSet};

/// Blocks start at multiples of this, and none starts at 0.
const ALIGNMENT: usize = 8;
/// What the host spends on keeping track of one block.
const BLOCK_OVERHEAD: usize = 64;
/// Memory is asked for in steps of this size, so that most allocations need not ask.
const PAGE_SIZE: usize = 64 << 10;

/// The address space of one call.
#[derive(Default)]
pub(super) struct Blocks {
    bytes: Vec<u8>,
    /// The length of each block in use, by its offset.
    live: BTreeMap<usize, usize>,
    /// The capacity and the offset of each freed block, so that the smallest that fits is found quickly.
    freed: BTreeSet<(usize, usize)>,
    /// The memory that has been granted for all of this.
    granted: usize,
}

impl Blocks {
    /// Reserves `len` bytes and gives their handle, or 0 if `may_grow_by` refuses the memory for them.
    pub(super) fn allocate(&mut self, len: u64, may_grow_by: impl FnOnce(usize) -> bool) -> u64 {
        if len == 0 {
            return 0;
        }
        // No limit allows a block this large, and a larger one could overflow the sums below.
        let len = to_index(len).min(usize::MAX / 4);
        let capacity = len.next_multiple_of(ALIGNMENT);
        let reusable = self.freed.range((capacity, 0)..).next().copied();
        let offset = match reusable {
            Some((_, offset)) => offset,
            None => self.bytes.len().max(ALIGNMENT),
        };
        let end = self.bytes.len().max(offset + capacity);

        let block_count = self.live.len() + self.freed.len() + 1;
        let needed = (end + block_count * BLOCK_OVERHEAD).next_multiple_of(PAGE_SIZE);
        if needed > self.granted {
            if !may_grow_by(needed - self.granted) {
                return 0;
            }
            self.granted = needed;
        }

        if let Some((free_capacity, _)) = reusable {
            self.freed.remove(&(free_capacity, offset));
            // A small block that is never freed must not use up a large one.
            if free_capacity > capacity {
                self.freed
                    .insert((free_capacity - capacity, offset + capacity));
            }
        }
        self.bytes.resize(end, 0);
        self.live.insert(offset, len);
        offset as u64
    }

    /// Frees a block. An unknown handle is ignored, since PDKs free what the host has already freed.
    pub(super) fn free(&mut self, handle: u64) {
        let offset = to_index(handle);
        if let Some(len) = self.live.remove(&offset) {
            self.freed.insert((len.next_multiple_of(ALIGNMENT), offset));
        }
    }

    /// Frees every block, and keeps the memory for new ones.
    pub(super) fn clear(&mut self) {
        self.bytes.clear();
        self.live.clear();
        self.freed.clear();
    }

    /// The memory that has been granted.
    pub(super) fn granted(&self) -> usize {
        self.granted
    }

    /// The length of a block, or 0 if `handle` is not that of a block in use.
    pub(super) fn len(&self, handle: u64) -> u64 {
        self.live
            .get(&to_index(handle))
            .map_or(0, |len| *len as u64)
    }

    /// The contents of a block. Those of the handle 0 are empty.
    pub(super) fn contents(&self, handle: u64) -> Option<&[u8]> {
        if handle == 0 {
            return Some(&[]);
        }
        let len = *self.live.get(&to_index(handle))?;
        self.read(handle, len as u64)
    }

    /// The `len` bytes at `offset`, if they all lie within the space.
    pub(super) fn read(&self, offset: u64, len: u64) -> Option<&[u8]> {
        self.bytes.get(to_index(offset)..)?.get(..to_index(len))
    }

    /// The `N` bytes at `offset`, or zeros if they do not lie within the space.
    pub(super) fn load<const N: usize>(&self, offset: u64) -> [u8; N] {
        let rest = self.bytes.get(to_index(offset)..).unwrap_or_default();
        rest.first_chunk().copied().unwrap_or([0; N])
    }

    /// Writes `bytes` at `offset`, or nothing if they would not lie within the space.
    pub(super) fn write(&mut self, offset: u64, bytes: &[u8]) {
        let rest = self.bytes.get_mut(to_index(offset)..).unwrap_or_default();
        if let Some(target) = rest.get_mut(..bytes.len()) {
            target.copy_from_slice(bytes);
        }
    }
}

/// A guest's number as an index. One that is too large for this machine is out of every range.
fn to_index(number: u64) -> usize {
    usize::try_from(number).unwrap_or(usize::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_keep_their_contents_whatever_is_allocated_and_freed_around_them() {
        let mut random = fastrand::Rng::with_seed(7);
        let mut blocks = Blocks::default();
        let mut expected: Vec<(u64, Vec<u8>)> = Vec::new();
        for _ in 0..5000 {
            if expected.len() > random.usize(..40) {
                let (handle, _) = expected.swap_remove(random.usize(..expected.len()));
                blocks.free(handle);
                blocks.free(handle);
                assert_eq!(blocks.contents(handle), None);
            } else {
                let contents = vec![random.u8(..); random.usize(1..300)];
                let handle = blocks.allocate(contents.len() as u64, |_| true);
                blocks.write(handle, &contents);
                expected.push((handle, contents));
            }
            for (handle, contents) in &expected {
                assert_eq!(blocks.contents(*handle), Some(&contents[..]));
            }
        }
        assert!(
            blocks.bytes.len() < 2500 * 150 / 2,
            "freed blocks are used again"
        );
    }

    #[test]
    fn nothing_outside_the_space_is_read_or_written() {
        let mut blocks = Blocks::default();
        let handle = blocks.allocate(8, |_| true);
        blocks.write(handle, b"contents");
        for offset in [handle + 1, handle + 8, u64::MAX - 3, u64::MAX] {
            blocks.write(offset, b"overflow");
            assert_eq!(blocks.load(offset), [0; 8]);
            assert_eq!(blocks.read(offset, 8), None);
        }
        assert_eq!(&blocks.load(handle), b"contents");
        assert_eq!(blocks.allocate(u64::MAX, |_| false), 0);
    }
}
