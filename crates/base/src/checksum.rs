//! Tells large contents apart at the speed of memory: a CRC-32 of each piece. It notices accidents, not forgeries.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use rayon::prelude::*;

use crate::digest::Digest;

const PIECE_BYTES: usize = 1 << 20;
/// Reading a larger file would hold up every start.
const MOST_READ_BYTES: u64 = 256 << 20;
const SAMPLES: u64 = 16;

/// The sum of all that was added, however it was cut up.
#[derive(Default)]
pub struct Running {
    sums: Digest,
    piece: crc32fast::Hasher,
    in_piece: usize,
}

impl Running {
    /// Takes in its first bytes on every core.
    pub fn after(bytes: &[u8]) -> Self {
        let (pieces, mut running) = (bytes.par_chunks_exact(PIECE_BYTES), Self::default());
        let rest = pieces.remainder();
        let sums: Vec<_> = pieces.map(|piece| crc32fast::hash(piece).to_le_bytes()).collect();
        running.sums.add(sums.as_flattened());
        running.add(rest);
        running
    }

    pub fn add_all(&mut self, reader: impl Read) -> io::Result<()> {
        let mut reader = BufReader::with_capacity(1 << 16, reader);
        while let count @ 1.. = reader.fill_buf()?.len() {
            self.add(reader.buffer());
            reader.consume(count);
        }
        Ok(())
    }

    pub fn add(&mut self, mut bytes: &[u8]) {
        while !bytes.is_empty() {
            let (now, later) = bytes.split_at(bytes.len().min(PIECE_BYTES - self.in_piece));
            self.piece.update(now);
            (self.in_piece, bytes) = (self.in_piece + now.len(), later);
            if self.in_piece == PIECE_BYTES {
                self.end_piece();
            }
        }
    }

    pub fn finish(mut self) -> [u8; 32] {
        if self.in_piece > 0 {
            self.end_piece();
        }
        self.sums.bytes()
    }

    fn end_piece(&mut self) {
        self.sums.add(std::mem::take(&mut self.piece).finalize().to_le_bytes());
        self.in_piece = 0;
    }
}

/// Of a file's bytes. One of hundreds of megabytes is known by samples of them, and by its times.
pub fn of_file(path: &Path) -> io::Result<[u8; 32]> {
    let metadata = path.metadata()?;
    let mut digest = Digest::of(metadata.len().to_le_bytes());
    // Opening a pipe would wait for ever.
    if !metadata.is_file() {
        return Ok(digest.bytes());
    }
    let mut file = File::open(path)?;
    if metadata.len() > MOST_READ_BYTES {
        digest.add(times(&metadata));
        for sample in 0..SAMPLES {
            file.seek(SeekFrom::Start(metadata.len() / SAMPLES * sample))?;
            digest.add_all((&file).take(4096))?;
        }
        return Ok(digest.bytes());
    }
    let mut running = Running::default();
    running.add_all(file)?;
    digest.add(running.finish());
    Ok(digest.bytes())
}

/// Of a file, or of the names and bytes of all the files below a folder. What cannot be read counts as absent.
pub fn of_tree(root: &Path) -> [u8; 32] {
    let mut walk = ignore::WalkBuilder::new(root);
    let entries = walk.standard_filters(false).sort_by_file_name(Ord::cmp).build().flatten();
    let files: Vec<_> = entries.map(ignore::DirEntry::into_path).filter(|path| path.is_file()).collect();
    let sums: Vec<_> = files.par_iter().map(|file| of_file(file).ok()).collect();
    let mut digest = Digest::default();
    for (file, sum) in files.iter().zip(sums).filter_map(|(file, sum)| Some((file, sum?))) {
        digest.add_part(file.strip_prefix(root).unwrap_or(file).as_os_str().as_encoded_bytes());
        digest.add(sum);
    }
    digest.bytes()
}

/// A copy can keep the time of modification, but not that of the last change to the inode.
fn times(metadata: &Metadata) -> String {
    #[cfg(unix)]
    let changed = {
        use std::os::unix::fs::MetadataExt;
        (metadata.ctime(), metadata.ctime_nsec())
    };
    #[cfg(not(unix))]
    let changed = metadata.created().ok();
    format!("{:?} {changed:?}", metadata.modified().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_same_however_the_bytes_arrive_and_changes_with_any_of_them() {
        let mut bytes = vec![7; 2 * PIECE_BYTES + 5];
        for length in [0, 3, PIECE_BYTES, bytes.len()] {
            let mut running = Running::default();
            bytes[..length].chunks(700_001).for_each(|chunk| running.add(chunk));
            assert_eq!(running.finish(), Running::after(&bytes[..length]).finish());
        }
        for at in [0, PIECE_BYTES, bytes.len() - 1] {
            let before = Running::after(&bytes).finish();
            bytes[at] ^= 1;
            assert_ne!(Running::after(&bytes).finish(), before);
        }
    }
}
